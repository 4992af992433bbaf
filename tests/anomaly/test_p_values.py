"""Whether p-values mean what they say."""

from itertools import count
from unittest import mock

import numpy as np
import polars as pl
import pytest

from densor.anomaly import Detector
from densor.anomaly.calibration import patterns
from densor.anomaly.calibration.curve import Curve
from densor.schemas.cancellation import CancelledError, cancellable
from densor.schemas.layout import OMITTED
from tests.anomaly.orders import quick_fit


@pytest.mark.parametrize("alpha", [0.01, 0.05, 0.5])
def test_clean_records_are_flagged_at_alpha(orders_model, new_orders, alpha):
    error = (alpha * (1 - alpha) * (1 / 4000 + 1 / new_orders.height)) ** 0.5
    assert orders_model.score(new_orders, alpha)["anomaly"].mean() == pytest.approx(alpha, abs=3 * error)


@pytest.mark.parametrize("alpha", [0.01, 0.05])
@pytest.mark.parametrize("same_half", [False, True])
def test_records_with_half_their_columns_are_flagged_near_alpha(orders_model, new_orders, alpha, same_half):
    cells = orders_model.parse(new_orders)
    half = np.broadcast_to(np.arange(len(cells))[:, None] % 2 == 1, cells.shape)
    omitted = half if same_half else np.random.default_rng(0).permuted(half, axis=0)
    p_value = orders_model.score_cells(np.where(omitted, OMITTED, cells)).p_value
    assert alpha / 1.5 < (p_value <= alpha).mean() < alpha * 1.5


def test_no_single_column_kept_or_omitted_is_flagged_too_often(orders_model, new_orders):
    for name in new_orders.columns:
        for records in (new_orders.select(name), new_orders.drop(name)):
            assert orders_model.score(records, alpha=0.01)["anomaly"].mean() < 0.02, records.columns


def fresh(model):
    return Detector.restore(model.likelihood, *model.detector.dump())


def risks(detector, cells):
    encoded = detector.likelihood.table.encode(cells)
    return detector.assess(cells, encoded, detector.likelihood.terms(encoded)).risk


def test_a_partial_records_risk_does_not_depend_on_what_came_before(orders_model, new_orders):
    cells = orders_model.parse(new_orders.drop("height", "country"))
    together = risks(fresh(orders_model), cells)
    rising = np.argsort(together)[np.r_[0:5900:300, 5900:6000:9]]
    one_by_one = fresh(orders_model)
    alone = [risks(one_by_one, cells[:, [row]])[0] for row in rising]
    np.testing.assert_allclose(alone, together[rising], atol=1e-3)


def test_new_patterns_cost_little_and_their_memory_is_bounded(orders_model, new_orders, monkeypatch):
    monkeypatch.setattr(patterns, "CACHED_STAGES", 64)
    detector, cells = fresh(orders_model), orders_model.parse(new_orders[:300])
    omitted = (np.arange(1, 301) >> np.arange(len(cells))[:, None]) % 2 == 1
    detector.warm()
    with mock.patch.object(detector.scorer, "of_partial", wraps=detector.scorer.of_partial) as scoring:
        risks(detector, np.where(omitted, OMITTED, cells))
    assert sum(call.args[0].state.shape[1] for call in scoring.call_args_list) < 300 * 1000
    assert 0 < detector._patterns._pattern.cache_info().currsize < 100


def test_calibration_stops_when_cancelled_and_keeps_nothing_half_made(orders_model, usual):
    cells = orders_model.parse([{"age": 140, "sex": usual["sex"]}])
    detector, checks = fresh(orders_model), count()
    detector.warm()
    with cancellable(lambda: next(checks) > 12), pytest.raises(CancelledError):
        risks(detector, cells)
    assert risks(detector, cells) == pytest.approx(orders_model.score_cells(cells).risk, abs=1e-3)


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
def test_the_curve_rises_and_never_undercuts_the_ranks_p_value(seed):
    rng = np.random.default_rng(seed)
    normal = rng.exponential(size=rng.integers(5, 3000)).round(rng.integers(4))
    curve = Curve.of_ranks(normal, most_knots=512)
    scores = np.sort(np.r_[normal, rng.uniform(-1, normal.max(), 200)])
    ranked = (1 + (normal >= scores[:, None]).sum(axis=1)) / (1 + len(normal))
    # Thinning may cost the gap between two kept ranks, which is under 2%.
    assert (10 ** -curve(scores) >= 0.98 * ranked).all()
    assert (np.diff(curve(scores)) >= 0).all()
    assert (np.diff(curve(normal.max() + np.array([0, 1, 1e3, 1e9]))) > 0).all()
