"""Unknown inputs of a known result, against enumeration of the joint."""

from datetime import datetime, timedelta
from functools import cache

import numpy as np
import polars as pl
import pytest

import densor
from densor.queries import sample
from densor.queries.completion import Partial
from densor.queries.conditional import answer
from densor.queries.constraints import from_conditions
from densor.queries.marginals import log_marginal
from densor.schemas.conditions import Conditions, Question
from tests.small_models import RELATED, assert_follows, enumerate_given, every_row, likelihood_of, summed

TOTAL, FIRST, SECOND, SHOP, COAST = range(5)


@cache
def joint(family):
    likelihood = likelihood_of(family, RELATED)
    return likelihood, *enumerate_given(likelihood, {})


@pytest.mark.parametrize("family", ["made", "rnade"])
@pytest.mark.parametrize(
    "record", [{"total": 3}, {"total": 2, "second": 1}, {"coast": True}, {"total": 4, "coast": False}]
)
def test_the_probability_of_a_result_alone(family, record):
    likelihood, cells, probabilities = joint(family)
    known = likelihood.table.parse([record])
    truth = probabilities[((cells == known) | np.isinf(known)).all(axis=0)].sum()
    [estimate], _ = log_marginal(likelihood, Partial.of(likelihood, known))
    assert np.exp(estimate) == pytest.approx(truth, rel=0.06)


@pytest.mark.parametrize("target", [TOTAL, FIRST])
def test_the_last_unknown_is_exact(target):
    likelihood, *_ = joint("made")
    record = {"total": 3, "first": 1, "second": 2, "shop": "west", "coast": True}
    name, known = likelihood.table.names[target], likelihood.table.parse([record])
    cells, _ = every_row(likelihood.table, [target], {i: known[i, 0] for i in range(5) if i != target})
    shares = np.exp(likelihood.log_prob(cells))
    [result] = answer(likelihood, known, Question(targets=[name]))
    assert result["exact"]
    assert np.exp(result["log_prob"]) == pytest.approx(
        shares[cells[target] == record[name]][0] / shares.sum(), abs=1e-3
    )


@pytest.mark.parametrize("family", ["made", "rnade"])
@pytest.mark.parametrize(
    ("conditions", "holds"),
    [
        ({"given": {"total": 5}}, lambda cells: cells[TOTAL] == 5),
        ({"given": {"total": {"min": 4, "max": 6}}}, lambda cells: (cells[TOTAL] >= 4) & (cells[TOTAL] <= 6)),
        (
            {
                "given": {"first": {"min": -9}},
                "rules": [{"left": "total", "op": "==", "right": [{"columns": ["first", "second"]}]}],
            },
            lambda cells: (cells[FIRST] >= -9) & (cells[TOTAL] == cells[FIRST] * cells[SECOND]),
        ),
    ],
    ids=["a total", "a range of totals", "an equation"],
)
def test_conditional_samples(family, conditions, holds):
    likelihood, cells, probabilities = joint(family)
    constraints = from_conditions(likelihood, Conditions(restrict=False, **conditions))
    [draws] = sample.draw(constraints, [sample.Part(600, seed=0)])
    assert holds(draws.cells).all()
    probabilities = probabilities * holds(cells)
    assert draws.exact or draws.effective_sample_size >= 4 * 600
    assert_follows(draws.cells[SECOND:], *summed(cells[SECOND:], probabilities / probabilities.sum()))


def test_a_rule_never_favours_empty_cells():
    likelihood, cells, probabilities = joint("made")

    def draw(rule, n):
        conditions = Conditions(rules=[rule], restrict=False)
        return sample.draw(from_conditions(likelihood, conditions), [sample.Part(n, seed=0)])[0]

    usual = probabilities[np.isnan(cells[FIRST])].sum()
    for op in ">", "==":
        drawn = draw({"left": "first", "op": op, "right": {"second": 2}}, 4000).cells
        assert np.isnan(drawn[FIRST]).mean() == pytest.approx(usual, rel=0.25)
    assert "impossible" in draw({"left": "first", "op": "<", "right": "first"}, 5).msg


@pytest.fixture(scope="module")
def stays():
    """Bookings of one month for any later day, and a payment shortly after each arrival."""
    rng = np.random.default_rng(0)

    def after(times, low, high):
        return times + pl.Series(rng.integers(low, high, 3000) * 1000).cast(pl.Duration("ms"))

    booked = after(pl.Series([datetime(2024, 1, 1)] * 3000), 0, 31 * 86_400)
    arrived = after(booked, 86_400, 200 * 86_400)
    frame = pl.DataFrame({"paid": after(arrived, 600, 7200), "booked": booked, "arrived": arrived})
    model = densor.fit(frame, recipe={"schedule": {"steps": 300}})
    return model, model.sample(100_000, seed=0, restrict=False)


def test_each_time_is_measured_from_its_best_predictor(stays):
    model, _ = stays
    early = {"booked": "2024-01-10 10:00", "arrived": "2024-05-03 12:00", "paid": "2024-04-26 13:00"}
    assert model.score(early)["p_value"][0] < 1e-3
    assert model.score(early | {"paid": "2024-05-03 13:00"})["p_value"][0] > 0.01


@pytest.mark.parametrize("known", ["arrived", "paid"])
def test_every_query_about_a_chain_of_times_agrees_with_the_samples(stays, known):
    model, drawn = stays
    when = datetime(2024, 5, 15, 12)
    near = drawn.filter((pl.col(known) - when).abs() < timedelta(days=2))
    answer = model.conditional({known: str(when)}, targets=["booked"], quantiles=[0.5])
    given = model.sample(500, seed=0, given={known: str(when)}, restrict=False)
    for median in datetime.fromisoformat(answer["booked.q0.5"][0]), given["booked"].median():
        assert abs(median - near["booked"].median()) < timedelta(days=2.5)
    assert (given["paid"] - given["arrived"]).dt.total_seconds().median() == pytest.approx(3900, rel=0.15)

    scores = model.score([{known: str(when + timedelta(hours=hours))} for hours in range(-48, 48, 5)])
    assert not scores["exact"].any()
    per_second = near.height / drawn.height / timedelta(days=4).total_seconds()
    assert np.exp(scores["log_prob"].to_numpy()).mean() == pytest.approx(per_second, rel=0.25)
