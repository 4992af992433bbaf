import numpy as np
import pytest

from densor.queries.completion import Partial
from densor.queries.conditional import answer
from densor.queries.marginals import log_marginal
from densor.queries.typical import typical_values
from densor.schemas.conditions import Question
from tests.small_models import TABLE_FAMILIES, enumerate_given, every_row, likelihood_of

REST = {"colour": "red", "flag": True, "size": 0.5}
LEVELS = [0.03, 0.2, 0.41, 0.5, 0.77, 0.97]


def ask(likelihood, record, **question):
    return answer(likelihood, likelihood.table.parse([record]), Question(**question))[0]


def column_given(likelihood, column, record):
    """A column's cells and their probabilities, from the joint summed over the record's other omitted
    columns."""
    table = likelihood.table
    fixed = {table.index(name): table.parse_value(table.index(name), v) for name, v in record.items()}
    others = [index for index in range(len(table.columns)) if index != column and index not in fixed]
    cells, measure = every_row(
        table, [column, *others], fixed, points=2001 if not table.columns[column].step else 61
    )
    joint = np.exp(likelihood.log_prob(cells)) * measure
    values, places = np.unique(cells[column], return_inverse=True)
    return values, np.bincount(places, joint) / joint.sum()


@pytest.mark.parametrize("family", TABLE_FAMILIES)
def test_a_stepped_number_with_point_masses_matches_its_scores(family):
    likelihood = likelihood_of(family)
    values, probabilities = column_given(likelihood, 1, REST)
    result = ask(
        likelihood,
        REST | {"count": 3},
        targets=["count"],
        quantiles=LEVELS,
        event={"count": {"in": [0, 7, 8, None]}},
    )
    summary, column = result["targets"]["count"], likelihood.table.columns[1]
    assert result["exact"]
    assert result["log_prob"] == pytest.approx(np.log(probabilities[values == 3][0]), abs=1e-5)
    inside = np.isin(values, [0, 7, 8]) | np.isnan(values)
    assert result["probability"] == pytest.approx(probabilities[inside].sum(), abs=1e-4)
    assert summary["null"] == pytest.approx(probabilities[-1], abs=1e-5)
    values, shares = values[:-1], probabilities[:-1] / (1 - probabilities[-1])
    assert summary["cdf"] == pytest.approx(shares[values <= 3].sum(), abs=1e-3)
    assert summary["mean"] == pytest.approx(shares @ values.clip(column.low, column.high), abs=0.01)
    assert list(summary["quantiles"].values()) == values[shares.cumsum().searchsorted(LEVELS)].tolist()


@pytest.mark.parametrize("family", ["made", "nits", "orderless"])
def test_a_real_number_matches_quadrature(family):
    likelihood = likelihood_of(family)
    rest = {"colour": "red", "count": 2, "flag": True}
    values, probabilities = column_given(likelihood, 3, rest)
    summary = ask(likelihood, rest, targets=["size"], quantiles=LEVELS)["targets"]["size"]
    column = likelihood.table.columns[3]
    assert "cdf" not in summary
    assert summary["mean"] == pytest.approx(probabilities @ values.clip(column.low, column.high), abs=0.005)
    below = np.interp(list(summary["quantiles"].values()), values, probabilities.cumsum() - probabilities / 2)
    np.testing.assert_allclose(below, LEVELS, atol=0.0005)


@pytest.mark.parametrize("family", TABLE_FAMILIES)
def test_importance_sampling_matches_enumeration_and_repeats_itself(family):
    likelihood = likelihood_of(family, with_real=False)
    cells, probabilities = enumerate_given(likelihood, {2: 1})
    question = {"targets": ["colour", "count"], "event": {"count": {"min": 2}}}
    result = ask(likelihood, {"flag": True}, **question)
    assert result == ask(likelihood, {"flag": True}, **question)
    assert not result["exact"]
    assert result["effective_sample_size"] > 100
    for label, share in result["targets"]["colour"]["probabilities"].items():
        exact = probabilities[cells[0] == likelihood.table.parse_value(0, label)].sum()
        assert share == pytest.approx(exact, abs=0.05)
    assert result["targets"]["count"]["null"] == pytest.approx(
        probabilities[np.isnan(cells[1])].sum(), abs=0.04
    )
    assert result["probability"] == pytest.approx(probabilities[cells[1] >= 2].sum(), abs=0.04)
    marginal = log_marginal(likelihood, Partial.of(likelihood, likelihood.table.parse([{"flag": True}])))[0]
    assert np.exp(marginal[0]) == pytest.approx(np.exp(likelihood.log_prob(cells)).sum(), abs=0.01)


def test_an_event_on_two_columns_matches_enumeration():
    likelihood = likelihood_of("made", with_real=False)
    cells, probabilities = enumerate_given(likelihood, {})
    result = ask(likelihood, {}, event={"count": {"max": 1}, "flag": True})
    assert result["probability"] == pytest.approx(
        probabilities[(cells[1] <= 1) & (cells[2] == 1)].sum(), abs=0.01
    )


@pytest.mark.parametrize("family", ["made", "rnade"])
def test_records_get_the_same_answers_together_as_alone(family):
    likelihood = likelihood_of(family)
    records = [
        {"size": 1.0},
        {"colour": "red"},
        {},
        {"colour": None, "count": 4},
        {"flag": False, "count": 0},
    ]
    together = answer(likelihood, likelihood.table.parse(records), Question(targets=["count"]))
    for record, result in zip(records, together, strict=True):
        alone = ask(likelihood, record, targets=["count"])
        assert result.keys() == alone.keys()
        assert result["targets"]["count"]["quantiles"] == alone["targets"]["count"]["quantiles"]
        assert result["targets"]["count"]["mean"] == pytest.approx(alone["targets"]["count"]["mean"])


def test_labels_and_null_sum_to_one_and_the_likeliest_is_typical(penguins_model):
    cells = penguins_model.parse([{"island": "Biscoe", "flipper_length_mm": 225}])
    [result] = penguins_model.condition_cells(cells, Question(targets=["species", "sex"]))
    for summary in result["targets"].values():
        assert sum(summary["probabilities"].values()) + summary["null"] == pytest.approx(1)
    assert "log_prob" not in result
    assert (
        penguins_model.table.to_value(0, typical_values(penguins_model.likelihood, cells, 0)[0]) == "Gentoo"
    )


def test_a_tail_that_no_draw_reaches_still_has_its_probability():
    likelihood, rest = likelihood_of("made"), {"size": 0.5}
    values, probabilities = column_given(likelihood, 1, rest)
    values, shares = values[:-1], probabilities[:-1] / (1 - probabilities[-1])
    far = values[shares.cumsum() < 2e-4][-1]
    result = ask(likelihood, rest | {"count": far}, targets=["count"])
    assert not result["exact"]
    assert result["targets"]["count"]["cdf"] == pytest.approx(shares[values <= far].sum(), rel=0.3)


def test_far_past_its_trained_range_a_number_changes_nothing_for_the_other_columns(penguins_model):
    likelihood, table = penguins_model.likelihood, penguins_model.table
    records = [{"bill_length_mm": length, "body_mass_g": 4000} for length in (50, 70, 90)]
    [variable] = table.variables_of(table.index("body_mass_g"))
    within, far, further = likelihood.terms(table.encode(table.parse(records)))[variable]
    assert far == pytest.approx(further) and far != pytest.approx(within)
