"""Risk for records with columns omitted.

Held-out rows are not stored, so each pattern of omitted columns is calibrated on the model's own records,
from a fixed seed. As in Besag and Clifford's sequential Monte Carlo p-values (1991), only as many are scored
as a record needs: a few show that it is ordinary. The result is the same whatever was asked before.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from densor.anomaly.calibration.curve import Curve
from densor.anomaly.calibration.scores import Combination
from densor.anomaly.scorer import Named, Scorer, joined
from densor.engine.program import Array
from densor.queries.sample import own_records
from densor.schemas.cancellation import checkpoint
from densor.schemas.layout import OMITTED, Cells, Floats, Mask

STAGES = (128, 512, 2048, 8192)
"""How many records are scored, in all, by each stage. The last has 82 above a p-value of 0.01."""
WIDE_CELLS = 1 << 21
"""A table with more than this in the last stage stops a stage earlier."""
EXCEEDANCES = 32
"""A stage answers if so many of its records score at least as high, which leaves an error of 18%."""
KNOTS = 96
STEP_CELLS = 1 << 16
"""The work between two checkpoints."""
CACHED_STAGES = 2048
"""Of all patterns together. A first stage takes 3 to 7 KB, and all four of a pattern 100 KB."""


class _Reference(NamedTuple):
    cells: Cells
    medians: Floats
    """Of each signal, with nothing omitted."""


class _Pattern(NamedTuple):
    shifts: Floats
    """They move each signal's median to that of complete records, so that all signals keep their say."""
    combination: Combination
    scores: Floats
    curve: Curve
    """Its last knot is the highest score that the stages so far can answer for."""


class PatternCalibration:
    def __init__(self, scorer: Scorer, combination: Combination) -> None:
        self.scorer, self.combination = scorer, combination
        columns = len(scorer.likelihood.table.columns)
        self.stages = STAGES if STAGES[-1] * columns <= WIDE_CELLS else STAGES[:-1]
        self._step_rows = max(STEP_CELLS // columns, 1)
        self._reference: _Reference | None = None
        self._pattern = lru_cache(CACHED_STAGES)(self._calibrated)

    def reference(self) -> _Reference:
        if self._reference is None:
            checkpoint(math.inf)
            likelihood = self.scorer.likelihood
            cells = own_records(likelihood, self.stages[-1], seed=0)
            signals = self.scorer.of_partial(likelihood.table.encode(cells[:, : STAGES[0]]))
            self._reference = _Reference(cells, np.median(list(signals.values()), axis=1))
        return self._reference

    def risk(self, signals: Named, omitted: Mask) -> Floats:
        """`signals` are `of_partial`, and `omitted` is (columns, rows)."""
        values, risk = np.array(list(signals.values())), np.empty(omitted.shape[1])
        rows_of: dict[bytes, list[int]] = {}
        for row, mask in enumerate(omitted.T):
            rows_of.setdefault(mask.tobytes(), []).append(row)
        for key, rows in rows_of.items():
            checkpoint()
            pattern = self._pattern(key, 0)
            scores = pattern.combination(dict(zip(signals, values[:, rows] + pattern.shifts, strict=True)))
            for stage in range(1, len(self.stages)):
                if scores.max() <= pattern.curve.x[-1]:
                    break
                pattern = self._pattern(key, stage)
            risk[rows] = pattern.curve(scores)
        return risk

    def _calibrated(self, key: bytes, stage: int) -> _Pattern:
        """`key` is the bytes of a mask of omitted columns."""
        checkpoint(math.inf)
        known = self._pattern(key, stage - 1) if stage else None
        done, count = len(known.scores) if known else 0, self.stages[stage]
        signals = joined(list(self._signals(np.frombuffer(key, bool), done, count)))
        values: Array = np.array(list(signals.values()))
        shifts = known.shifts if known else (self.reference().medians - np.median(values, axis=1))[:, None]
        signals = dict(zip(signals, values + shifts, strict=True))
        combination = known.combination if known else self.combination.balanced_on(signals)
        scores = np.concatenate([known.scores if known else [], combination(signals)])
        curve = Curve.of_ranks(scores, KNOTS)
        kept = curve.y <= (np.inf if count == self.stages[-1] else np.log10(count / EXCEEDANCES))
        x, y = curve.x[kept], curve.y[kept]
        if known:
            # What earlier stages answered stands.
            new = x > known.curve.x[-1]
            x, y = np.r_[known.curve.x, x[new]], np.maximum.accumulate(np.r_[known.curve.y, y[new]])
        return _Pattern(shifts, combination, scores, Curve(x=x, y=y))

    def _signals(self, omitted: Mask, start: int, stop: int) -> Iterator[Named]:
        cells, table = self.reference().cells[:, :stop], self.scorer.likelihood.table
        for first in range(start, stop, self._step_rows):
            checkpoint()
            part = np.where(omitted[:, None], OMITTED, cells[:, first : first + self._step_rows])
            yield self.scorer.of_partial(table.encode(part))
