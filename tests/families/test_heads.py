"""The Gaussian and monotone heads, against SciPy, automatic differentiation and the plain formulas."""

import numpy as np
import pytest
import torch
from scipy import special, stats
from torch import nn

from densor.density.heads.gaussian import GaussianMixture
from densor.density.heads.monotone import Monotone
from densor.density.numerics import FAR
from densor.engine.runner import Runner

HEADS = {
    "gaussian": lambda: GaussianMixture(4),
    "monotone": lambda: Monotone((16, 16)),
    "one layer": lambda: Monotone((5,)),
    "three layers": lambda: Monotone((6, 5, 4)),
}
ROWS = 400


def make(name, spread=0.7):
    torch.manual_seed(0)
    head = HEADS[name]().double().eval().requires_grad_(False)
    return head, head.initial_outputs()[:, None] + spread * torch.randn(head.size, ROWS).double()


def full(value):
    return torch.full((1, ROWS), value, dtype=torch.float64)


class Call(nn.Module):
    def __init__(self, head, method):
        super().__init__()
        self.head, self.method = head, method

    def forward(self, *inputs):
        return getattr(self.head, self.method)(*inputs)


def compiled(head, method, *inputs):
    arrays = [x.float().numpy() for x in inputs]
    results = Runner().compile(Call(head, method), [x[..., :2] for x in arrays])(*arrays)
    head.double()
    return [torch.tensor(result).double() for result in results]


@pytest.mark.parametrize("half", [1e-5, 0.004, 0.02, 0.3, 5.0])
@pytest.mark.parametrize("centre", [0.0, -1.5, 12.0])
def test_gaussian_cells_match_scipy(centre, half):
    head, outputs = make("gaussian")
    location, log_rate, logits, means, log_rates = np.split(outputs.numpy(), [1, 2, 6, 10])
    distance = np.abs((centre - location) * np.exp(log_rate) - means) * np.exp(log_rates)
    reach = half * np.exp(log_rate + log_rates)
    near, far = stats.norm.logsf(distance - reach), stats.norm.logsf(distance + reach)
    expected = special.logsumexp(special.log_softmax(logits, 0) + near + np.log(-np.expm1(far - near)), 0)
    found = head.log_density(outputs, full(centre), full(2 * half)) + np.log(2 * half)
    np.testing.assert_allclose(found, expected, atol=2e-5, rtol=2e-6)


def test_monotone_cdf_is_a_sigmoid_network_normalised_by_its_limits():
    head, outputs = make("monotone")
    location, log_rate, means, log_rates, emphasis, places, log_gain, logits = outputs.split(head.parts)
    weights = head.log_matrices[0].exp()[:, :, None] * emphasis.exp()
    weights = weights / weights.sum(1, keepdim=True)

    def hidden(z):
        first = (((z - location) * log_rate.exp() - means) * log_rates.exp()).sigmoid()
        return (log_gain.clamp(-1, 3).exp() * ((weights * first).sum(1) - places.sigmoid())).sigmoid()

    last = logits.exp() / (hidden(np.inf) - hidden(-np.inf))
    low, value, high = ((last * hidden(z)).sum(0) for z in (-np.inf, 0.3, np.inf))
    np.testing.assert_allclose(head.cdf(outputs, full(0.3)), (value - low) / (high - low), atol=1e-10)


@pytest.mark.parametrize("name", HEADS)
def test_density_and_mass_follow_from_the_cdf(name):
    head, outputs = make(name)
    z = (outputs[:1] + 0.1).requires_grad_()
    [slope] = torch.autograd.grad(head.cdf(outputs, z).sum(), z)
    np.testing.assert_allclose(head.log_density(outputs, z.detach(), full(0)).exp(), slope[0], atol=1e-8)
    between = head.cdf(outputs, full(0.9)) - head.cdf(outputs, full(-0.5))
    np.testing.assert_allclose(head.log_mass(outputs, full(-0.5), full(0.9)).exp(), between, atol=1e-6)
    np.testing.assert_allclose(
        1.4 * head.log_density(outputs, full(0.2), full(1.4)).exp(), between, atol=1e-6
    )
    np.testing.assert_allclose(head.log_mass(outputs, full(-FAR), full(FAR)), 0, atol=1e-6)


@pytest.mark.parametrize("name", HEADS)
@pytest.mark.parametrize("width", [0.0, 1e-7, 0.05])
def test_further_out_is_always_less_likely(name, width):
    head, outputs = make(name, spread=1.5)
    outputs = outputs.float().requires_grad_()
    z = torch.tensor([50.0, 100, 700, 3000])[:, None]
    for side in (1, -1):
        found = head.float().log_density(outputs[:, None], side * z, torch.tensor(width))
        assert found.isfinite().all()
        assert (found.diff(dim=0) < 0).all()
        assert torch.autograd.grad(found.sum(), outputs)[0].isfinite().all()


@pytest.mark.parametrize("name", ["gaussian", "monotone"])
def test_compiled_density_matches_float64(name):
    head, outputs = make(name)
    centre, width = 3 * torch.randn(1, ROWS).double(), (10 ** (9 * torch.rand(1, ROWS) - 8)).double()
    expected = head.log_density(outputs, centre, width)
    [found] = compiled(head, "log_density", outputs, centre, width)
    np.testing.assert_allclose(found, expected, atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize("name", HEADS)
def test_compiled_draws_follow_the_truncated_cdf(name):
    head, outputs = make(name, spread=0.3)
    edges = torch.tensor([[-FAR, FAR], [-0.2, 0.1], [4, FAR], [-4.5, -4]], dtype=torch.float64)
    outputs = outputs.repeat(1, 20)
    low, high = edges.T.repeat_interleave(5 * ROWS, 1).split(1)
    z, mass = compiled(head, "draw", outputs, torch.rand(2, 20 * ROWS), low, high)
    expected = head.log_mass(outputs, low, high)
    np.testing.assert_allclose(mass[0], expected.exp(), rtol=1e-3, atol=1e-30)
    levels = (head.log_mass(outputs, low, z) - expected).exp()
    for level, drawable in zip(levels.chunk(4), (expected > -60).chunk(4), strict=True):
        assert stats.kstest(level[drawable], "uniform").pvalue > 0.001


@pytest.mark.parametrize("name", ["monotone", "one layer", "three layers"])
@pytest.mark.parametrize("spread", [0.3, 1.5])
def test_monotone_draws_invert_a_units_cdf_into_both_tails(name, spread):
    """With all the weight on one unit of the last layer, a draw is the quantile of its second uniform."""
    head, outputs = make(name, spread)
    units = torch.arange(head.widths[-1])[:, None]
    is_chosen = units == torch.arange(ROWS) % len(units)
    outputs[-len(units) :] = torch.where(is_chosen, 10.0, -10.0)
    uniforms = torch.stack([torch.full((ROWS,), 0.5), torch.linspace(-16, 16, ROWS).sigmoid()])
    z, _ = head.float().draw(outputs.float(), uniforms, full(-FAR).float(), full(FAR).float())
    weights = head.double()._unpack(outputs)
    below = weights.units(-weights.offsets(z.double())).T[is_chosen.T]
    np.testing.assert_allclose(below.logit(), uniforms[1].double().logit(), atol=0.01)
