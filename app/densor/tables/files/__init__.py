"""File formats, one module each. Use them through `tables.reading` and `tables.writing`."""
