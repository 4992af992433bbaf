"""Finds the few columns that another one is an exact linear function of in most rows."""

import numpy as np

from densor.schemas.layout import Floats

_ROUNDS, _PATIENT_ROUNDS = 5, 30
_PROMISING, _NEGLIGIBLE = 0.1, 0.5


def sparse_weights(features: Floats, target: Floats) -> Floats | None:
    """The weights of least absolute deviations, which a minority of rows cannot move. None if they fit badly.

    `features` is (count, rows). It reweights least squares by the last residuals, and zeroes weights that
    do nothing.
    """
    scales = np.array([_scale(values) for values in features])
    spread = _scale(target)
    design = np.vstack(
        [(features - np.median(features, axis=1, keepdims=True)) / scales[:, None], np.ones(len(target))]
    )
    wanted = (target - np.median(target)) / spread
    # Rows far out would otherwise decide the first rounds.
    weights = damping = 1 / (1 + abs(design).max(axis=0) + abs(wanted))
    typical = np.inf
    for round in range(_PATIENT_ROUNDS):
        weighted = design * weights
        gram = weighted @ design.T
        solution = np.linalg.solve(gram + np.diag(1e-11 * gram.diagonal() + 1e-30), weighted @ wanted)
        residuals = abs(wanted - solution @ design)
        last, typical = typical, np.median(residuals)
        if round >= _ROUNDS and typical > _PROMISING:
            return None
        if round >= _ROUNDS and typical > 0.98 * last:
            break
        weights = damping / np.maximum(residuals, 1e-9 + 0.1 * typical)
    found = solution[:-1]
    is_needed = abs(found) > max(_NEGLIGIBLE * typical, 1e-7)
    return np.asarray(found * is_needed * spread / scales)


def _scale(values: Floats) -> float:
    """The usual distance from the median, among the values that are not on it."""
    distances = abs(values - np.median(values))
    return float(np.median(distances[distances > 0])) if distances.any() else 1.0
