"""What every family must do. It is checked in float64, against enumeration and quadrature."""

import numpy as np
import pytest
import torch

from densor.queries import sample
from densor.queries.constraints import from_conditions
from densor.schemas.conditions import Conditions
from tests.small_models import (
    FAMILIES,
    RELATED,
    TABLE_FAMILIES,
    assert_follows,
    enumerate_given,
    every_row,
    likelihood_of,
    summed,
)


def draw(likelihood, n):
    constraints = from_conditions(likelihood, Conditions(restrict=False))
    [draws] = sample.draw(constraints, [sample.Part(n, seed=0)])
    assert draws.exact
    return draws.cells


@pytest.mark.parametrize("family", FAMILIES)
def test_the_joint_sums_to_one(family):
    _, probabilities = enumerate_joint(likelihood_of(family))
    assert probabilities.sum() == pytest.approx(1, abs=1e-3)


def enumerate_joint(likelihood):
    cells, measure = every_row(likelihood.table, range(len(likelihood.table.columns)))
    return cells, np.exp(likelihood.log_prob(cells)) * measure


@pytest.mark.parametrize("family", TABLE_FAMILIES)
@pytest.mark.parametrize("columns", [[0], [0, 1], [2], [0, 2], [3]])
def test_marginals_sum_to_one(family, columns):
    likelihood = likelihood_of(family)
    cells, measure = every_row(likelihood.table, columns)
    assert (np.exp(likelihood.log_prob(cells)) * measure).sum() == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("family", TABLE_FAMILIES)
@pytest.mark.parametrize(
    ("targets", "fixed"), [([1], {0: 1}), ([0], {3: 0.5}), ([0, 2], {1: np.nan}), ([3], {0: 2, 1: 0, 2: 1})]
)
def test_conditionals_sum_to_one(family, targets, fixed):
    likelihood = likelihood_of(family)
    cells, measure = every_row(likelihood.table, targets, fixed)
    given, target = np.zeros((2, *cells.shape), bool)
    given[list(fixed)], target[targets] = True, True
    log_prob, sizes = likelihood.conditional(likelihood.table.encode(cells), given, target)
    assert (np.exp(log_prob) * measure).sum() == pytest.approx(1, abs=1e-3 if sizes is None else 0.02)


def test_the_rest_of_an_image_sums_to_one_given_its_start():
    likelihood = likelihood_of("nits-conv")
    cells, _ = every_row(likelihood.table, [1], {0: 21})
    assert np.exp(likelihood.terms(likelihood.table.encode(cells))[1]).sum() == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("family", FAMILIES)
def test_an_output_sees_every_earlier_variable_and_no_other(family):
    density = likelihood_of(family).density.double()
    network = density.network
    features = torch.randn(network.input_edges[-1], 8, dtype=torch.float64, requires_grad=True)
    outputs = network(features, torch.randn_like(features) if network.any_order else None)
    for variable in range(network.variables):
        own = outputs[network.output_edges[variable] : network.output_edges[variable + 1]]
        [gradient] = torch.autograd.grad(own.square().sum(), features, retain_graph=True)
        seen = [bool(part.any()) for part in gradient.split(density.features.sizes)]
        assert seen == [other < variable for other in range(network.variables)]


@pytest.mark.parametrize("family", FAMILIES)
def test_unrestricted_samples_follow_the_density(family):
    likelihood = likelihood_of(family, with_real=False)
    assert_follows(draw(likelihood, 30_000), *enumerate_given(likelihood, {}))


@pytest.mark.parametrize("family", TABLE_FAMILIES)
def test_samples_of_a_real_column_follow_the_density(family):
    likelihood = likelihood_of(family)
    cells, probabilities = enumerate_joint(likelihood)
    drawn = draw(likelihood, 30_000)
    for shape in (np.tanh, np.cos, lambda x: np.sin(2 * x)):
        for colour in range(3):
            exact = probabilities @ (shape(cells[3]) * (cells[0] == colour))
            assert (shape(drawn[3]) * (drawn[0] == colour)).mean() == pytest.approx(exact, abs=0.012)


@pytest.mark.parametrize("family", TABLE_FAMILIES)
def test_with_relations_the_joint_sums_to_one_and_samples_follow_it(family):
    likelihood = likelihood_of(family, RELATED)
    cells, probabilities = enumerate_joint(likelihood)
    assert probabilities.sum() == pytest.approx(1, abs=1e-3)
    holds = ~likelihood.table.relations[0].broken(likelihood.table.columns, cells)
    assert 0.5 < probabilities[holds].sum() < 0.95
    drawn = draw(likelihood, 30_000)
    assert_follows(drawn[:3], *summed(cells[:3], probabilities))


@pytest.mark.parametrize("columns", [[0], [0, 1], [4], [0, 1, 2]])
def test_a_result_without_its_inputs_is_an_ordinary_column(columns):
    likelihood = likelihood_of("made", RELATED)
    cells, measure = every_row(likelihood.table, columns)
    assert (np.exp(likelihood.log_prob(cells)) * measure).sum() == pytest.approx(1, abs=1e-3)
