"""The step of `densor impute`."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from densor.batch.totals import Totals
from densor.model import Model
from densor.schemas.layout import Cells
from densor.tables.filling import filled_frame


@dataclass(frozen=True)
class FillCells:
    seed: int | None = None

    def __call__(
        self, model: Model, batch: pl.DataFrame, cells: Cells, first_row: int
    ) -> tuple[pl.DataFrame, Totals]:
        after = model.impute_cells(cells, self.seed, first_row)
        filled = int((np.isnan(cells) & np.isfinite(after)).sum())
        return filled_frame(model.table, batch, cells, after), Totals(batch.height, filled=filled)
