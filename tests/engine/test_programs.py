"""Each compiled backend is held to plain torch in float64."""

import numpy as np
import pytest
import torch

from densor.engine.runner import Runner
from densor.queries import programs
from densor.queries.proposal import Proposal
from densor.schemas.cancellation import CancelledError, cancellable, within
from densor.schemas.layout import OMITTED
from tests.markers import needs_gpu
from tests.small_models import FAMILIES, every_row, likelihood_of


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def runner(request):
    return Runner(torch.device(request.param))


def some_rows(table, count):
    cells, _ = every_row(table, range(len(table.columns)))
    return cells[:, np.random.default_rng(0).integers(cells.shape[1], size=count)]


@pytest.mark.parametrize("family", FAMILIES)
def test_scores_match_float64(family, runner):
    reference, compiled = likelihood_of(family), likelihood_of(family, runner=runner)
    cells = some_rows(reference.table, 40_000 if runner.device.type == "cuda" else 1500)
    cells[-1, :3] = 1e6, 1e300, OMITTED
    expected = reference.log_prob(cells)
    assert np.isfinite(expected).all()
    for rows in (0, 1, 7, len(expected)):
        np.testing.assert_allclose(compiled.log_prob(cells[:, :rows]), expected[:rows], rtol=2e-5, atol=1e-3)


@pytest.mark.parametrize("family", ["made", "orderless"])
def test_conditional_scores_match_float64(family, runner):
    reference, compiled = likelihood_of(family), likelihood_of(family, runner=runner)
    encoded = reference.table.encode(some_rows(reference.table, 300))
    given = np.random.default_rng(0).random(encoded.unseen.shape) < 0.5
    np.testing.assert_allclose(compiled.terms(encoded, given), reference.terms(encoded, given), 2e-5, 1e-3)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("longest", [0, 1000], ids=["long", "compiled whole"])
def test_draws_match_float64(family, longest, runner, monkeypatch):
    monkeypatch.setattr(programs, "LONGEST_COMPILED_SAMPLER", longest)
    drawn = []
    for likelihood in likelihood_of(family), likelihood_of.__wrapped__(family, runner=runner):
        table = likelihood.table
        limits = {
            v: limit for region in table.trained_regions().values() for v, limit in region.limits.items()
        }
        proposal = Proposal(likelihood.programs, limits)
        drawn.append(proposal.draw(np.random.default_rng(0).random((proposal.uniforms, 2500), np.float32)))
    # Rounding can tip a draw over the edge of a class or a step, and then the rest of its row differs.
    agree = np.all(
        [np.isclose(a, b, atol=2e-3).reshape(-1, 2500).all(0) for a, b in zip(*drawn, strict=True)], 0
    )
    assert agree.mean() > 0.995


def test_a_damaged_graph_cache_is_rebuilt(tmp_path, monkeypatch):
    monkeypatch.setenv("DENSOR_CACHE_DIR", str(tmp_path))
    module, inputs = torch.nn.Sequential(torch.nn.LeakyReLU(0.5)), np.array([[-2, 3]], np.float32)

    def run(module):
        return Runner(cached=True).compile(module, [inputs])(inputs)[0].tolist()

    assert run(module) == [[-1, 3]]
    [graph] = tmp_path.rglob("*.graph")
    whole = graph.read_bytes()
    graph.write_bytes(whole[:-5])
    assert run(module) == [[-1, 3]]
    assert graph.read_bytes() == whole
    assert run(torch.nn.Sequential(torch.nn.LeakyReLU(0.25))) == [[-0.5, 3]]


class Counting(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.calls = 0

    def forward(self, x):
        self.calls += 1
        return -x


@pytest.mark.parametrize("compiled", [False, True])
def test_a_program_stops_between_blocks(compiled):
    program = Runner(compiled=compiled).compile(Counting(), [np.zeros((1, 2), np.float32)], block=4)
    answers = iter([False] * 3 + [True])

    with cancellable(lambda: next(answers)), pytest.raises(CancelledError):
        program(np.zeros((1, 1000), np.float32))


def test_a_program_does_not_begin_what_may_outlast_the_time_limit():
    module, rows = Counting(), np.zeros((1, 2), np.float32)
    program = Runner(compiled=False).compile(module, [rows])
    with pytest.raises(CancelledError):
        within(3600, lambda: program(rows))
    assert module.calls == 0

    program(rows)
    within(3600, lambda: program(rows))
    assert module.calls == 2
