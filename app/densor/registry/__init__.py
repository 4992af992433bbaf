"""Immutable model versions in a folder or a bucket, and the aliases that point at them."""
