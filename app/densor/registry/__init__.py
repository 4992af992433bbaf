"""Immutable model versions on disk, and the aliases that point at them."""
