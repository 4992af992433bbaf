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

SCORES = ("log_prob", "p_value", "risk", "anomaly", "probability")
_EXPLANATIONS = ("unseen", "reasons")


@dataclass(frozen=True)
class AddScores:
    alpha: float = 0.01
    explain: bool = False
    prefix: str = ""

    def __call__(
        self, model: Model, batch: pl.DataFrame, cells: Cells, _: int
    ) -> tuple[pl.DataFrame, Totals]:
        model.check_scorable(cells)
        scores = model.score_cells(cells)
        frame = scores.frame(self.alpha)
        if self.explain:
            frame = frame.with_columns(reasons_for(model, batch, cells, frame["anomaly"]))
        names = [name for name in SCORES + _EXPLANATIONS * self.explain if name in frame]
        added = frame.select(pl.col(names).name.prefix(self.prefix))
        if taken := [name for name in added.columns if name in batch]:
            raise InputError(f"the data already has a column {taken[0]!r}; pass --prefix, such as densor_")
        unseen = Counter(dict(zip(scores.names, scores.unseen.sum(1).tolist(), strict=False)))
        return batch.hstack(added), Totals(batch.height, int(frame["anomaly"].sum()), unseen)


def reasons_for(model: Model, batch: pl.DataFrame, cells: Cells, chosen: pl.Series) -> pl.Series:
    """For some rows only: reasons cost several passes, and a normal row has none to give."""
    rows = np.flatnonzero(chosen.to_numpy())
    places = {model.table.names[index]: at for at, index in model.table.places_of(batch.columns).items()}

    def sent(row: int, name: str) -> Any:
        return batch[int(rows[row]), places[name]] if name in places else None

    reasons = model.scores_of(cells[:, rows], explain=True, sent=sent)["reasons"]
    return reasons.gather((chosen.cum_sum().cast(pl.Int64) - 1).set(~chosen, None))
