"""Whether p-values mean what they say."""

import numpy as np
import polars as pl
import pytest

from densor.anomaly.calibration.curve import Curve
from densor.schemas.layout import OMITTED
from tests.anomaly.orders import quick_fit


@pytest.mark.parametrize("alpha", [0.01, 0.05, 0.5])
def test_clean_records_are_flagged_at_alpha(orders_model, new_orders, alpha):
    error = (alpha * (1 - alpha) * (1 / 4000 + 1 / new_orders.height)) ** 0.5
    assert orders_model.score(new_orders, alpha)["anomaly"].mean() == pytest.approx(alpha, abs=3 * error)


@pytest.mark.parametrize("alpha", [0.01, 0.05])
@pytest.mark.parametrize(("same_half", "factor"), [(False, 1.5), (True, 1.5)])
def test_records_with_half_their_columns_are_flagged_near_alpha(
    orders_model, new_orders, alpha, same_half, factor
):
    """The errors of single masks average out over many, so one fixed mask is held to a wider bound."""
    cells = orders_model.parse(new_orders)
    half = np.broadcast_to(np.arange(len(cells))[:, None] % 2 == 1, cells.shape)
    omitted = half if same_half else np.random.default_rng(0).permuted(half, axis=0)
    p_value = orders_model.score_cells(np.where(omitted, OMITTED, cells)).p_value
    assert alpha / factor < (p_value <= alpha).mean() < alpha * factor


@pytest.mark.parametrize("rows", [400, 4000], ids=["cross-fitted", "held out"])
def test_ties_count_against_flagging(rows):
    grid = pl.DataFrame({"a": list("xxyy"), "b": list("pqpq")})
    shares = np.array([0.5, 0.25, 0.15, 0.1])
    p_value = quick_fit(grid[np.repeat(range(4), (shares * rows).astype(int))], steps=30).score(grid)[
        "p_value"
    ]
    for p in p_value:
        assert shares[p_value.to_numpy() <= p].sum() <= p + 0.05
    assert p_value.min() > 0.05


@pytest.mark.parametrize("seed", range(20))
def test_the_curve_rises_and_never_undercuts_the_conformal_p_value(seed):
    rng = np.random.default_rng(seed)
    normal = rng.exponential(size=rng.integers(5, 3000)).round(rng.integers(4))
    curve = Curve.of_ranks(normal, most_knots=512)
    scores = np.sort(np.r_[normal, rng.uniform(-1, normal.max(), 200)])
    conformal = (1 + (normal >= scores[:, None]).sum(axis=1)) / (1 + len(normal))
    # Thinning may cost the gap between two kept ranks, which is under 2%.
    assert (10 ** -curve(scores) >= 0.98 * conformal).all()
    assert (np.diff(curve(scores)) >= 0).all()
    assert (np.diff(curve(normal.max() + np.array([0, 1, 1e3, 1e9]))) > 0).all()
