"""A mixture of logistics."""

import torch
from torch import Tensor

from densor.density.heads.mixture import Mixture
from densor.density.numerics import log_add, log_sigmoid, log_sigmoid_between, log_sum, pick, safe_log, total

NARROWEST = 1e-12
"""A cell this narrow gives the density at its centre."""


class LogisticMixture(Mixture):
    """F(z) = Σ_k w_k sigmoid(r_k (r (z - m) - m_k))."""

    def log_density(self, outputs: Tensor, centre: Tensor, width: Tensor) -> Tensor:
        # With t the distance and h the half-width, a component's mass is
        # sigmoid(t + h) sigmoid(h - t) 2 tanh(h) / (1 + tanh(h)). Only exp(h - t) needs log space.
        location, rate, logits, means, rates = self._unpack(outputs)
        width = width.clamp(min=NARROWEST)
        distance = ((centre - location) * rate - means).abs() * rates
        half = width / 2 * rate * rates
        gap, tanh = distance - half, half.tanh()
        exponent = logits - gap.relu()
        top = exponent.detach().amax(0)
        masses = (
            (exponent - top).exp() * gap.abs().sigmoid() * (distance + half).sigmoid() * tanh / (1 + tanh)
        )
        return top + (2 * masses.sum(0) / (width * logits.exp().sum(0))).log()

    def log_mass(self, outputs: Tensor, low: Tensor, high: Tensor) -> Tensor:
        location, rate, logits, means, rates = self._unpack(outputs)
        lows, highs = (((edge - location) * rate - means) * rates for edge in (low, high))
        return log_sum(logits + log_sigmoid_between(lows, highs)) - log_sum(logits)

    def cdf(self, outputs: Tensor, z: Tensor) -> Tensor:
        location, rate, logits, means, rates = self._unpack(outputs)
        return (logits.softmax(0) * (((z - location) * rate - means) * rates).sigmoid()).sum(0)

    def draw(self, outputs: Tensor, uniforms: Tensor, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
        location, rate, logits, means, rates = self._unpack(outputs)
        lows, highs = (((edge - location) * rate - means) * rates for edge in (low, high))
        weights = logits.exp()
        # Mirrored into the lower tail, where a difference of CDFs keeps its relative precision.
        falls = torch.maximum(lows, -highs), torch.maximum(highs, -lows)
        upper, lower = ((1 + fall.clamp(max=80).exp()).reciprocal() for fall in falls)
        masses = weights * (upper - lower)
        chosen = pick(masses, uniforms[:1]).long()
        mean, own_rate, start, end = (part.gather(0, chosen) for part in (means, rates, lows, highs))
        standard = _truncated_logistic(uniforms[1:], start, end)
        return location + (mean + standard / own_rate) / rate, total(masses) / total(weights)


def _truncated_logistic(uniform: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """logit(p), with p and 1 - p each interpolated between the edges so that neither tail cancels."""
    at_low = safe_log(1 - uniform) + log_sigmoid(torch.cat([low, -low]))
    at_high = safe_log(uniform) + log_sigmoid(torch.cat([high, -high]))
    both = log_add(at_low, at_high)
    return both[:1] - both[1:]
