"""Wire formats in and out. Nothing else knows a status or a header."""
