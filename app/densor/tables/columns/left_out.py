"""Columns that a model accepts and ignores. Samples fill them with stand-ins."""

from typing import Literal

import polars as pl

from densor.schemas.frozen import Frozen
from densor.tables.columns.base import DType, polars_dtype
from densor.tables.stand_ins.base import Dice
from densor.tables.stand_ins.choice import AnyStandIn
from densor.tables.stand_ins.names import Name

_EMPTINESS = 1 << 20


class LeftOut(Frozen):
    name: str
    kind: Literal["id", "text", "personal", "ignored"]
    reason: str
    dtype: DType = ("String",)
    stand_in: AnyStandIn | None = None
    """Without one, samples lack the column."""
    empty_share: float = 0.0

    @property
    def takes(self) -> None:
        return None

    def make(self, dice: Dice) -> pl.Series:
        assert self.stand_in is not None
        own = dice.named(self.name)
        values = self.stand_in.make(dice if isinstance(self.stand_in, Name) else own)
        values = values.cast(polars_dtype(self.dtype), strict=False).alias(self.name)
        return (
            values.scatter((own.uniform(_EMPTINESS) < self.empty_share).nonzero()[0], None)
            if self.empty_share
            else values
        )
