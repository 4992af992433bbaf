"""The step of `densor score`."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from densor.batch.totals import Totals
from densor.model import Model
from densor.schemas.errors import InputError
from densor.schemas.layout import Cells
from densor.tables.names import Names

_SCORES = ("log_prob", "p_value", "risk", "anomaly", "probability")
_EXPLANATIONS = ("unseen", "reasons")


@dataclass(frozen=True)
class AddScores:
    alpha: float = 0.01
    explain: bool = False
    prefix: str = ""

    def __call__(self, model: Model, batch: pl.DataFrame, cells: Cells) -> tuple[pl.DataFrame, Totals]:
        model.check_scorable(cells)
        scores = model.score_cells(cells)
        frame = scores.frame(self.alpha)
        if self.explain:
            frame = frame.with_columns(self._reasons(model, batch, cells, frame["anomaly"]))
        names = [name for name in _SCORES + _EXPLANATIONS * self.explain if name in frame]
        added = frame.select(pl.col(names).name.prefix(self.prefix))
        if taken := [name for name in added.columns if name in batch]:
            raise InputError(f"the data already has a column {taken[0]!r}; pass --prefix, such as densor_")
        unseen = Counter(dict(zip(scores.names, scores.unseen.sum(1).tolist(), strict=False)))
        return batch.hstack(added), Totals(batch.height, int(frame["anomaly"].sum()), unseen)

    def _reasons(self, model: Model, batch: pl.DataFrame, cells: Cells, flagged: pl.Series) -> pl.Series:
        """For flagged rows only: reasons cost a pass per column, and a normal row has none to give."""
        rows = np.flatnonzero(flagged.to_numpy())
        find = Names(model.table.names).find
        columns = {find(name): name for name in batch.columns} | {name: name for name in batch.columns}

        def sent(row: int, name: str) -> Any:
            return batch[int(rows[row]), columns[name]] if name in columns else None

        reasons = model.score_cells(cells[:, rows], True, sent).frame(self.alpha)["reasons"]
        return reasons.gather((flagged.cum_sum().cast(pl.Int64) - 1).set(~flagged, None))
