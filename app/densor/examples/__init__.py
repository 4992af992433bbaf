"""The tables of the demo and the manual. README.md beside this file gives the credit."""

from pathlib import Path

PENGUINS = Path(__file__).with_name("penguins.csv")
