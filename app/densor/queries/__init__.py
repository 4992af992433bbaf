"""Scores, conditionals and samples, each written once for every family."""
