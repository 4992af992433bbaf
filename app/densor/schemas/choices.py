"""Closed sets of names. They stand apart from the options so that `densor --help` loads no pydantic."""

from typing import Literal

Family = Literal["made", "nits", "orderless", "nade", "rnade", "nits-conv"]
Device = Literal["auto", "cpu", "cuda"]
