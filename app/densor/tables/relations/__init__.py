"""What holds between a record's columns: values computed from others, and invariants."""
