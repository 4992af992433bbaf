"""What `scan` makes of a table: every row's scores, and a queue of the most unusual."""

from typing import Any

import numpy as np
import polars as pl

from densor.anomaly.queue import candidate_count, review_queue
from densor.batch.scoring import SCORES, reasons_for
from densor.model import Model


def review(model: Model, frame: pl.DataFrame, top: int, alpha: float, history: Any = None) -> pl.DataFrame:
    """The scores, with `rank` and `look_alikes` for the queue's rows, and `reasons` for those and for
    anomalies."""
    cells = model.parse(frame, history)
    scores = model.scores_of(cells, alpha)
    risk = scores["risk"].to_numpy()
    riskiest = np.argsort(-risk, kind="stable")[: candidate_count(len(cells))]
    entries = review_queue(model.detector, cells[:, riskiest], risk[riskiest], top)
    rows, nothing = (
        [riskiest[entry.row] for entry in entries],
        pl.repeat(None, frame.height, dtype=pl.Int64, eager=True),
    )
    rank = nothing.clone().scatter(rows, range(1, len(rows) + 1))
    return scores.select(name for name in SCORES if name in scores).with_columns(
        rank=rank,
        look_alikes=nothing.scatter(rows, [entry.look_alikes for entry in entries]),
        reasons=reasons_for(model, frame, cells, scores["anomaly"] | rank.is_not_null()),
    )


def beside(frame: pl.DataFrame, scores: pl.DataFrame) -> pl.DataFrame:
    """If the table has one of the scores' names, they all get a prefix."""
    while set(frame.columns) & set(scores.columns):
        scores = scores.select(pl.all().name.prefix("densor_"))
    return frame.hstack(scores)
