"""What `scan` makes of a table: every row's scores, and a queue of the most unusual."""

from typing import Any

import numpy as np
import polars as pl

from densor.anomaly.calibration.curve import TIE
from densor.anomaly.queue import candidate_count, review_queue
from densor.batch.scoring import SCORES, reasons_for
from densor.model import Model
from densor.schemas.layout import Mask
from densor.tables.labelling import ANOMALY, Labelling, is_normal


def review(model: Model, frame: pl.DataFrame, top: int, alpha: float, history: Any = None) -> pl.DataFrame:
    """The scores of the rows that `model` was fitted to, with `rank` and `look_alikes` for the queue's rows,
    and `reasons` for those and for anomalies. A row that is labelled already needs no review."""
    cells, is_labelled = model.parse(frame, history), labelled_rows(model, frame)
    is_learned = is_normal(frame, model.card.options.normal) & ~is_labelled
    scores = _ranked_among(model.scores_of(cells, alpha), is_learned, alpha)
    risk, unlabelled = scores["risk"].to_numpy(), np.flatnonzero(~is_labelled)
    riskiest = unlabelled[np.argsort(-risk[unlabelled], kind="stable")[: candidate_count(len(cells))]]
    entries = review_queue(model.detector, cells[:, riskiest], risk[riskiest], top)
    rows = [riskiest[entry.row] for entry in entries]
    nothing = pl.repeat(None, frame.height, dtype=pl.Int64, eager=True)
    rank = nothing.clone().scatter(rows, range(1, len(rows) + 1))
    return scores.select(name for name in SCORES if name in scores).with_columns(
        rank=rank,
        look_alikes=nothing.scatter(rows, [entry.look_alikes for entry in entries]),
        reasons=reasons_for(model, frame, cells, scores["anomaly"] | rank.is_not_null()),
    )


def labelled_rows(model: Model, frame: pl.DataFrame) -> Mask:
    """The known anomalies that the model learned from."""
    options = model.card.options
    if not options.label:
        return np.zeros(frame.height, bool)
    return np.equal(Labelling.parse(options.label, options.normal, frame.columns).verdicts(frame), ANOMALY)


def _ranked_among(scores: pl.DataFrame, is_learned: Mask, alpha: float) -> pl.DataFrame:
    """A model finds the rows that it learned more normal than new ones. With them all at hand, a row's
    p-value need be no more than the share of them that look at least as unusual."""
    risk = scores["risk"].to_numpy()
    learned = np.sort(risk[is_learned])
    at_least = len(learned) - learned.searchsorted(risk - TIE) + ~is_learned
    share = at_least / (len(learned) + ~is_learned)
    p_value = np.minimum(scores["p_value"].to_numpy(), share)
    return scores.with_columns(
        p_value=p_value, risk=np.maximum(risk, np.log10(1 / share)), anomaly=p_value <= alpha
    )


def beside(frame: pl.DataFrame, scores: pl.DataFrame) -> pl.DataFrame:
    """If the table has one of the scores' names, they all get a prefix."""
    while set(frame.columns) & set(scores.columns):
        scores = scores.select(pl.all().name.prefix("densor_"))
    return frame.hstack(scores)
