"""Heads turn a network's outputs into a distribution over one variable."""
