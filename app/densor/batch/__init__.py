"""Scores and samples files larger than memory, on this machine or on a Dask cluster."""
