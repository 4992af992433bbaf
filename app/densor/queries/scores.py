"""How likely and how unusual some records are."""

from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from densor.schemas.layout import Floats, Mask


class Scores(NamedTuple):
    log_prob: Floats
    p_value: Floats
    risk: Floats
    unseen: Mask
    """(columns, rows)"""
    missing: Mask
    """(columns, rows)"""
    effective_sample_size: Floats | None
    """Infinite where a row is exact, and None if all are."""
    reasons: list[list[dict[str, Any]]] | None

    @property
    def exact(self) -> Mask:
        sizes = self.effective_sample_size
        return np.ones(len(self.log_prob), bool) if sizes is None else np.isinf(sizes)

    def frame(self, names: Sequence[str], alpha: float) -> pl.DataFrame:
        """A row for each record. `names` are the table's column names."""
        columns = [
            pl.Series("log_prob", self.log_prob),
            pl.Series("p_value", self.p_value),
            pl.Series("risk", self.risk),
            pl.Series("anomaly", self.p_value <= alpha),
            _names_marked("unseen", names, self.unseen),
            _names_marked("missing", names, self.missing),
        ]
        if self.reasons is not None:
            columns.append(_reasons(self.reasons))
        return pl.DataFrame(columns)


def _names_marked(title: str, names: Sequence[str], marks: Mask) -> pl.Series:
    """Each row's marked names. Rows share a few patterns, so each pattern's list is built once."""
    marked = np.flatnonzero(marks.any(0))
    patterns, which = np.unique(np.packbits(marks[:, marked], axis=0), axis=1, return_inverse=True)
    lists = [list(compress(names, np.unpackbits(bits))) for bits in patterns.T]
    index = np.zeros(marks.shape[1], np.uint32)
    index[marked] = which.ravel() + 1
    return pl.Series(title, [[], *lists], pl.List(pl.String)).gather(index)


def _reasons(reasons: list[list[dict[str, Any]]]) -> pl.Series:
    """Columns differ in type, so a frame holds their values as text."""
    fields = {"column": pl.String, "value": pl.String, "expected": pl.String, "surprise": pl.Float64}
    rows = [
        [r | {key: None if r[key] is None else str(r[key]) for key in ("value", "expected")} for r in row]
        for row in reasons
    ]
    return pl.Series("reasons", rows, pl.List(pl.Struct(fields)))
