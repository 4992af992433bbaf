"""Columns that a model accepts and ignores."""

import uuid
from typing import Literal

import numpy as np
import polars as pl

from densor.schemas.frozen import Frozen
from densor.tables.columns.base import DType, polars_dtype


class LeftOut(Frozen):
    name: str
    kind: Literal["id", "text", "ignored"]
    reason: str
    dtype: DType = ("String",)
    first_id: int = 1
    """For integer IDs, a round number past those of training."""
    is_uuid: bool = False

    @property
    def takes(self) -> None:
        return None

    def fresh_ids(self, rows: int, first_row: int, rng: np.random.Generator) -> pl.Series:
        if self.is_uuid:
            noise = rng.bytes(16 * rows)
            ids = [str(uuid.UUID(bytes=noise[at : at + 16], version=4)) for at in range(0, len(noise), 16)]
            return pl.Series(self.name, ids, pl.String)
        numbers = pl.Series(self.name, np.arange(rows) + (self.first_id + first_row))
        if self.dtype == ("String",):
            return ("synthetic-" + numbers.cast(pl.String)).alias(self.name)
        return numbers.cast(polars_dtype(self.dtype))
