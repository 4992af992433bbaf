"""What is particular to each network. tests/density/test_contract.py has what they all promise."""

import itertools
import pickle

import numpy as np
import pytest
import torch
from scipy import special, stats

import densor
from densor.density import families
from densor.density.ensemble import orders
from densor.engine.runner import Runner
from densor.queries.programs import Programs
from densor.schemas.layout import Axis, Variable
from densor.schemas.options import Architecture

CLASSES = (2, 3, 2, 4)
LABELS = tuple(Variable(column, count) for column, count in enumerate(CLASSES))
EVERY_ROW = torch.tensor(list(itertools.product(*map(range, CLASSES)))).T.int()


def random_density(family, layout, **sizes):
    torch.manual_seed(0)
    density = (
        families.build(family, layout, Architecture(width=8, **sizes)).double().eval().requires_grad_(False)
    )
    for parameter in density.parameters():
        parameter += 0.4 * torch.randn_like(parameter)
    return density


def no_numbers(state):
    return [torch.zeros(0, state.shape[1], dtype=torch.float64)] * 4


def terms(density, state, *masks):
    return density(state, *no_numbers(state), *masks)


def in_order(density, order, given=()):
    """log p of every row's other variables in this order, with a whole pass for each."""
    one_hot, total = density.features.one_hot(EVERY_ROW), 0
    seen = torch.zeros(EVERY_ROW.shape)
    seen[list(given)] = 1
    for variable in (v for v in order if v not in given):
        network, features = density.network, density.features.only(one_hot, seen)
        outputs = network.predict(features) if network.any_order else network(features, None)
        logits = outputs.split(CLASSES)[variable]
        total = total + logits.log_softmax(0).gather(0, EVERY_ROW[variable, None].long())[0]
        seen[variable] = 1
    return total.numpy()


@pytest.mark.parametrize("family", ["nade", "rnade"])
def test_running_sums_give_the_papers_formula(family):
    density = random_density(family, LABELS)
    network, x = density.network, density.features.one_hot(EVERY_ROW)
    found = network(x, None)
    for variable, (start, stop) in enumerate(itertools.pairwise(network.input_edges)):
        total = network.hidden_bias + network.embed[:, :start] @ x[:start]
        hidden = (
            total.sigmoid() - 0.5 if family == "nade" else (network.log_scale[variable].exp() * total).relu()
        )
        expected = network.output_bias[start:stop] + network.read_out[start:stop] @ hidden
        np.testing.assert_allclose(found[start:stop], expected, atol=1e-12)


@pytest.mark.parametrize(("depth", "skip"), [(1, True), (3, False)])
@pytest.mark.parametrize("given", [(), (2,)])
def test_an_ensemble_is_the_mean_of_its_orders(depth, skip, given):
    density = random_density("orderless", LABELS, orders=5, depth=depth, skip=skip)
    members = [in_order(density, order, given) for order in density.network.orders]
    mask = torch.zeros(EVERY_ROW.shape, dtype=torch.float64)
    mask[list(given)] = 1
    found = (terms(density, EVERY_ROW, mask, 1 - mask) * (1 - mask)).sum(0)
    np.testing.assert_allclose(found, special.logsumexp(members, 0) - np.log(5), atol=1e-10)
    assert np.ptp(members, axis=0).max() > 0.1


def test_the_order_agnostic_loss_is_unbiased():
    density = random_density("orderless", LABELS).train()
    expected = np.mean([in_order(density, order)[7] for order in itertools.permutations(range(4))])
    state = EVERY_ROW[:, 7:8].repeat(1, 40_000)
    estimates = density.objective(state, *no_numbers(state)).numpy()
    assert abs(estimates.mean() - expected) < 4 * stats.sem(estimates)


def test_a_compiled_ensemble_draws_from_its_own_density():
    density = random_density("orderless", LABELS, orders=3)
    expected = terms(density, EVERY_ROW).sum(0).exp().numpy()
    programs, rows = Programs(density, Runner()), 60_000
    empty = np.zeros((0, rows), np.float32)
    uniforms = np.random.default_rng(0).random((programs.uniforms, rows), np.float32)
    everything = np.ones((sum(CLASSES), 1), np.float32)
    state, _, _ = programs.sampler(uniforms, everything, everything, empty, empty)
    counts = np.bincount(np.ravel_multi_index(state, CLASSES), minlength=len(expected))
    assert stats.chisquare(counts, rows * expected).pvalue > 0.001
    [compiled] = programs.terms(EVERY_ROW.numpy(), *[empty[:, : len(expected)]] * 3)
    np.testing.assert_allclose(compiled.sum(0), np.log(expected), atol=1e-4)


def test_orders_keep_a_column_together_and_the_calendar_last():
    layout = (Variable(0, 2), Variable(1, 8), Variable(1, 2), Variable(2, 2), Variable(1, 2, calendar=True))
    found = orders(layout, 20)
    assert found[0] == [0, 1, 2, 3, 4]
    assert len({tuple(order) for order in found}) == 6
    assert all(order[-1] == 4 and order.index(2) == order.index(1) + 1 for order in found)


@pytest.mark.parametrize("shape", [(5, 6, 1), (3, 2, 3), (1, 1, 1)])
def test_convolutions_are_causal_and_unroll_to_the_same_outputs(shape):
    layout = tuple(Variable(i, 1, Axis(), place=place) for i, place in enumerate(np.ndindex(shape)))
    network = random_density("nits-conv", layout, knots=0, monotone=(2,)).network
    features = torch.randn(2 * len(layout), 3, dtype=torch.float64, requires_grad=True)
    outputs = network(features, None).chunk(len(layout))
    unrolling = network.unroll(None)
    _, step = next(unrolling)
    for variable, expected in enumerate(outputs):
        if variable:
            _, step = unrolling.send(features[2 * variable - 2 : 2 * variable])
        torch.testing.assert_close(step.expand_as(expected), expected)
        [gradient] = torch.autograd.grad(expected.sum(), features, retain_graph=True)
        assert not gradient[2 * variable :].any()
        if any(layout[variable].place[1:]):
            assert gradient[2 * variable - 2 : 2 * variable].all()


def assert_unrolls_to_the_same_outputs(network, given=None):
    features = torch.randn(network.input_edges[-1], 3, dtype=torch.float64)
    expected, unrolling = network(features, given), network.unroll(given)
    steps = [next(unrolling)]
    steps += [unrolling.send(features[a:b]) for a, b in itertools.pairwise(network.input_edges[:-1])]
    torch.testing.assert_close(torch.cat([step.expand(-1, 3) for _, step in steps]), expected.expand(-1, 3))
    torch.testing.assert_close(network.train()(features, given), expected)


def mixed_layout(variables):
    return tuple(Variable(i, 1 + i % 3, Axis() if i % 3 < 2 else None) for i in range(variables))


@pytest.mark.parametrize("variables", [1, 2, 5, 40, 130])
@pytest.mark.parametrize("skip", [False, True])
def test_a_masked_network_gives_the_same_outputs_in_any_steps(variables, skip):
    """Of 130 variables, whole spans have no hidden unit of their own."""
    network = random_density("made", mixed_layout(variables), components=1, skip=skip).network
    assert_unrolls_to_the_same_outputs(network)
    assert_unrolls_to_the_same_outputs(network.eval(), torch.randn(network.input_edges[-1], 3).double())


def test_innovations_unroll_to_the_same_outputs_and_stay_causal():
    density = random_density("nits", mixed_layout(7), monotone=(2,), innovations=True)
    density.start_from(torch.zeros(7, 50, dtype=torch.int32), torch.randn(5, 50).double().cumsum(0))
    network = density.network
    assert_unrolls_to_the_same_outputs(network)
    features = torch.randn(network.input_edges[-1], 1, dtype=torch.float64)
    for variable in range(7):
        changed = features.clone()
        changed[network.input_edges[variable] :] += 1
        rows = slice(network.output_edges[variable + 1])
        assert torch.equal(network(changed, None)[rows], network(features, None)[rows])


def test_innovations_start_from_least_squares():
    layout = tuple(Variable(i, 1, Axis()) for i in range(4))
    density = families.build("made", layout, Architecture(width=8, innovations=True)).eval()
    rng = np.random.default_rng(0)
    values = 0.3 * rng.normal(size=(4, 4)) @ rng.normal(size=(4, 4000)) + rng.normal(size=(4, 1))
    centre, state = torch.tensor(values).float(), torch.zeros(4, 4000, dtype=torch.int32)
    density.start_from(state, centre)
    found = density(state, centre, centre * 0, centre * 0, centre[:0]).sum(0).mean().item()
    assert found == pytest.approx(-stats.multivariate_normal(cov=np.cov(values)).entropy(), abs=0.1)


def test_a_model_with_innovations_follows_a_tight_link_and_survives_pickling():
    rng = np.random.default_rng(0)
    first = rng.normal(size=600)
    rows = np.c_[first, first + 0.01 * rng.normal(size=600)]
    recipe = {"architecture": {"innovations": True, "width": 16}, "schedule": {"steps": 30}}
    model = densor.fit(rows[:500], valid=rows[500:], recipe=recipe)
    drawn = model.sample(500, seed=0, frame="numpy")
    assert np.median(abs(drawn[:, 1] - drawn[:, 0])) < 0.03
    np.testing.assert_allclose(pickle.loads(pickle.dumps(model)).log_prob(rows), model.log_prob(rows), 1e-5)
