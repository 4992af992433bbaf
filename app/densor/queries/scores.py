"""How likely and how unusual some records are, as arrays, as a frame and as JSON.

`schemas.api.Score` names the fields, and both forms follow it.
"""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import compress, repeat
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl

from densor.schemas.api import Score
from densor.schemas.layout import Floats, Mask

Reasons = list[list[dict[str, Any]]]

_Row: Callable[..., msgspec.Struct] = msgspec.defstruct(
    "Score",
    [(name, Any, None) for name in Score.model_fields],
    omit_defaults=True,
    gc=False,
)
"""It takes a tenth of pydantic's time to write."""

_REASON = {
    "column": pl.String,
    "value": pl.String,
    "expected": pl.String,
    "surprise": pl.Float64,
    "text": pl.String,
}


class Scores(NamedTuple):
    names: Sequence[str]
    """The columns that the masks run along. `unseen` stops short of the entities."""
    log_prob: Floats
    p_value: Floats
    risk: Floats
    probability: Floats | None
    unseen: Mask
    missing: Mask
    effective_sample_size: Floats | None
    """Infinite where a row is exact, and None if all are."""
    reasons: Reasons | None

    def frame(self, alpha: float) -> pl.DataFrame:
        """A row for each record. As in JSON, a field that no record has is left out."""
        sizes = self.effective_sample_size
        exact = np.ones(len(self.risk), bool) if sizes is None else np.isinf(sizes)
        columns = {
            "log_prob": self.log_prob,
            "p_value": self.p_value,
            "risk": self.risk,
            "anomaly": self.p_value <= alpha,
            "probability": self.probability,
            "unseen": _marked_series(self.names, self.unseen),
            "missing": _marked_series(self.names, self.missing),
            "exact": exact,
            "effective_sample_size": None if exact.all() else pl.Series(sizes).replace(np.inf, None),
            "reasons": None if self.reasons is None else _reason_series(self.reasons),
        }
        return pl.DataFrame({name: columns[name] for name in Score.model_fields if columns[name] is not None})

    def rows(self, alpha: float) -> list[msgspec.Struct]:
        """The same, ready for a JSON encoder, which leaves out the fields that a record lacks."""
        sizes = None if self.effective_sample_size is None else self.effective_sample_size.tolist()
        return list(
            map(
                _Row,
                self.log_prob.tolist(),
                self.p_value.tolist(),
                self.risk.tolist(),
                (self.p_value <= alpha).tolist(),
                repeat(None) if self.probability is None else self.probability.tolist(),
                _marked_lists(self.names, self.unseen),
                _marked_lists(self.names, self.missing),
                repeat(True) if sizes is None else [size == np.inf for size in sizes],
                repeat(None) if sizes is None else [None if size == np.inf else size for size in sizes],
                self.reasons or repeat(None),
            )
        )


def _patterns(names: Sequence[str], marks: Mask) -> tuple[list[list[str]], np.ndarray[Any, Any]]:
    """Lists of marked names, and each row's place among them. Rows share a few, so each is built once."""
    index = np.zeros(marks.shape[1], np.uint32)
    if not np.count_nonzero(marks):
        return [[]], index
    marked = np.flatnonzero(marks.any(0))
    packed = np.ascontiguousarray(np.packbits(marks[:, marked], axis=0).T)
    _, firsts, which = np.unique(packed.view(f"V{packed.shape[1]}"), return_index=True, return_inverse=True)
    index[marked] = which.ravel() + 1
    return [[], *(list(compress(names, row)) for row in marks[:, marked[firsts]].T.tolist())], index


def _marked_series(names: Sequence[str], marks: Mask) -> pl.Series:
    lists, index = _patterns(names, marks)
    if len(lists) == 1:  # Building a list column takes as long as scoring a record.
        return _nothing_marked().new_from_index(0, len(index))
    return pl.Series(lists, dtype=pl.List(pl.String)).gather(index)


@cache
def _nothing_marked() -> pl.Series:
    return pl.Series([[]], dtype=pl.List(pl.String))


def _marked_lists(names: Sequence[str], marks: Mask) -> list[list[str]]:
    lists, index = _patterns(names, marks)
    return lists * len(index) if len(lists) == 1 else [lists[place] for place in index.tolist()]


def _reason_series(reasons: Reasons) -> pl.Series:
    """Columns differ in type, so a frame holds their values as text."""
    rows = [
        [r | {key: None if r[key] is None else str(r[key]) for key in ("value", "expected")} for r in row]
        for row in reasons
    ]
    return pl.Series(rows, dtype=pl.List(pl.Struct(_REASON)))
