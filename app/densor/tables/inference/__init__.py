"""Works out a table's columns from its rows."""

from densor.tables.inference.table import infer_table, load_table

__all__ = ["infer_table", "load_table"]
