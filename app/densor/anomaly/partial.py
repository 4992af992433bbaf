"""P-values for records with columns omitted."""

import numpy as np
from pydantic import BaseModel

from densor.anomaly.calibration import NOVELTY, Calibration
from densor.anomaly.curve import StoredFloats
from densor.schemas.layout import Floats, Mask

RIDGE = 1.0
ROWS_PER_WEIGHT = 50
SMALLEST_SCALE = 0.2
"""As a share of the average over all masks."""


class PartialCalibration(BaseModel):
    """Calibration rows are not stored, so they cannot be scored again for each mask. Instead, each signal's
    location and scale are linear in the mask, and one calibration serves what is left of every mask.
    """

    stretches: list[int]
    """The variables at which a new weight starts. In a wide table neighbours share one."""
    location: StoredFloats
    scale: StoredFloats
    smallest_scale: StoredFloats
    calibration: Calibration

    @classmethod
    def fit(cls, signals: Floats, present: Mask, extremity_weight: float) -> "PartialCalibration":
        variables, rows = present.shape
        stretches = list(range(0, variables, variables * ROWS_PER_WEIGHT // rows + 1))
        design = _design(present, stretches)
        solver = np.linalg.solve(design @ design.T + RIDGE * np.eye(len(design)), design).T
        # Capped, so that a few wild rows do not decide the fit.
        capped = np.minimum(signals, np.quantile(signals, 0.995, axis=1, keepdims=True))
        location = capped @ solver
        excess = np.maximum(capped - location @ design, 0)
        scale, smallest = excess @ solver, SMALLEST_SCALE * excess.mean(axis=1, keepdims=True) + 1e-3
        # Novelty is mostly zero, and shifting it by mask would rank those zeros.
        location[NOVELTY], scale[NOVELTY], smallest[NOVELTY] = 0, 0, 1
        calibration = Calibration.fit(_standard(signals, design, location, scale, smallest), extremity_weight)
        return cls(
            stretches=stretches,
            location=location,
            scale=scale,
            smallest_scale=smallest,
            calibration=calibration,
        )

    def risk(self, signals: Floats, present: Mask) -> Floats:
        design = _design(present, self.stretches)
        return self.calibration.risk(
            _standard(signals, design, self.location, self.scale, self.smallest_scale)
        )


def _standard(signals: Floats, design: Floats, location: Floats, scale: Floats, smallest: Floats) -> Floats:
    return (signals - location @ design) / np.maximum(scale @ design, smallest)


def _design(present: Mask, stretches: list[int]) -> Floats:
    counts = np.add.reduceat(present.astype(float), stretches)
    total = counts.sum(axis=0) + 1
    return np.vstack([counts, np.ones_like(total), np.sqrt(total), np.log(total)])
