import numpy as np
import pytest

from densor.queries import sample
from densor.queries.constraints import from_conditions
from densor.schemas.conditions import Conditions
from densor.schemas.errors import InputError
from tests.small_models import assert_follows, enumerate_given, likelihood_of

COLOUR, COUNT, FLAG = range(3)


def draw(likelihood, n, **conditions):
    return sample.draw(from_conditions(likelihood, Conditions(**conditions)), [sample.Part(n, seed=1)])[0]


def is_red(likelihood, cells):
    return cells[COLOUR] == likelihood.table.parse_value(COLOUR, "red")


@pytest.mark.parametrize("family", ["made", "orderless", "rnade"])
@pytest.mark.parametrize(
    ("conditions", "fixed", "weight"),
    [
        ({"given": {"flag": True}}, {FLAG: 1}, lambda model, cells: 1),
        ({"given": {"count": None}}, {COUNT: np.nan}, lambda model, cells: 1),
        (
            {"given": {"count": {"min": 3, "max": 9}, "flag": False}},
            {FLAG: 0},
            lambda model, cells: (cells[COUNT] >= 3) & (cells[COUNT] <= 9),
        ),
        (
            {"given": {"count": {"in": [-14, 0, 4, 5, 16, None]}, "colour": {"in": ["red", None]}}},
            {},
            lambda model, cells: (
                (np.isin(cells[COUNT], [-14, 0, 4, 5, 16]) | np.isnan(cells[COUNT]))
                & (is_red(model, cells) | np.isnan(cells[COLOUR]))
            ),
        ),
        (
            {"given": {"count": {"min": -40}}, "rules": [{"left": {"count": 2}, "op": "<=", "right": 3}]},
            {},
            lambda model, cells: (cells[COUNT] >= -40) & (cells[COUNT] <= 1),
        ),
        (
            {
                "given": {"count": {"min": -40}},
                "rules": [{"left": "count", "op": ">", "right": 2, "weight": 1.5}],
            },
            {},
            lambda model, cells: (cells[COUNT] >= -40) * np.where(cells[COUNT] > 2, 1, np.exp(-1.5)),
        ),
    ],
    ids=["value", "null", "range", "sets", "hard rule", "soft rule"],
)
def test_conditional_samples_match_enumeration(family, conditions, fixed, weight):
    likelihood = likelihood_of(family, with_real=False)
    cells, probabilities = enumerate_given(likelihood, fixed)
    probabilities = probabilities * weight(likelihood, cells)
    draws = draw(likelihood, 6000, restrict=False, **conditions)
    assert draws.cells.shape[1] == 6000
    assert draws.exact or draws.effective_sample_size >= 4 * 6000
    assert_follows(draws.cells, cells, probabilities / probabilities.sum())


def test_restricted_samples_follow_the_density_within_the_trained_range():
    likelihood = likelihood_of("made", with_real=False)
    column = likelihood.table.columns[COUNT]
    cells, probabilities = enumerate_given(likelihood, {})
    probabilities[(cells[COUNT] < column.low) | (cells[COUNT] > column.high)] = 0
    draws = draw(likelihood, 8000)
    assert draws.exact
    assert_follows(draws.cells, cells, probabilities / probabilities.sum())


def test_single_records_follow_the_density_too():
    likelihood = likelihood_of("made", with_real=False)
    cells, probabilities = enumerate_given(likelihood, {})
    probabilities *= cells[COUNT] >= 1
    constraints = from_conditions(likelihood, Conditions(given={"count": {"min": 1}}, restrict=False))
    outcomes = sample.draw(constraints, [sample.Part(1, seed) for seed in range(1500)])
    assert_follows(np.hstack([draws.cells for draws in outcomes]), cells, probabilities / probabilities.sum())


def test_a_fixed_start_is_exact_for_a_network_with_one_order_and_a_fixed_end_is_not():
    likelihood = likelihood_of("rnade")
    assert draw(likelihood, 50, given={"colour": "red"}).exact
    assert not draw(likelihood, 50, given={"size": 0.5}).exact


def test_a_rare_range_is_not_padded_with_repeats():
    sizes = draw(likelihood_of("made"), 500, given={"size": {"min": 9}}, restrict=False).cells[3]
    assert sizes.min() >= 9
    assert len(set(sizes)) >= 499


def test_a_part_is_the_same_whatever_is_drawn_beside_it(penguins_model):
    conditions = Conditions(given={"body_mass_g": {"min": 5000}})
    parts = [sample.Part(n, seed) for seed, n in enumerate([1, 40, 3, 700, 90, 1, 17])]
    for part, together in zip(parts, penguins_model.draw(conditions, parts), strict=True):
        np.testing.assert_array_equal(together.cells, penguins_model.draw(conditions, [part])[0].cells)


def test_rules_that_nothing_satisfies_are_refused():
    rules = [{"left": "count", "op": "<", "right": 0}, {"left": "count", "op": ">", "right": 0}]
    outcome = draw(likelihood_of("made", with_real=False), 5, given={"count": {"min": -5}}, rules=rules)
    assert isinstance(outcome, InputError)
    assert "impossible" in outcome.msg


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"species": "Emperor"}, "not among the labels"),
        ({"species": None}, "no such value"),
        ({"body_mass_g": {"min": 1e6}}, "trained range"),
        ({"body_mass_g": "heavy"}, "expected a number"),
        ({"body_mas_g": 4000}, "did you mean 'body_mass_g'"),
    ],
)
def test_a_bad_condition_is_refused_with_its_column_and_cause(penguins_model, given, cause):
    with pytest.raises(InputError, match=cause) as caught:
        penguins_model.sample(3, given=given)
    assert caught.value.loc == ("given", *given)
