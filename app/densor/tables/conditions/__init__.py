"""What a caller may ask of drawn records: regions of one column, and rules between columns."""
