"""How one source spells empty cells, numbers and dates."""
