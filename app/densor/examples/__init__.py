"""The table that the demo trains on. README.md beside it gives the credit."""

from pathlib import Path

PENGUINS = Path(__file__).with_name("penguins.csv")
