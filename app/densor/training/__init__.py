"""Fitting, recipes and evaluation."""
