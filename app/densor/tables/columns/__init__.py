"""The sorts of column: how each reads a value, and which variables stand for it."""
