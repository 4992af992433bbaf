"""A CDF that is a monotone network.

Li and Kluger, "Neural Inverse Transform Sampler" (2022). The paper normalises between bounds taken from the
data. Here the limits are at infinity, so every value has a density, and one further out has less.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from densor.density.features import constant
from densor.density.heads.base import REACH, NumberHead
from densor.density.numerics import (
    TINY,
    log1p,
    log_sigmoid_between,
    one_minus_exp,
    pick,
    safe_log,
    sinh,
    total,
)

NARROWEST = 1e-12
HALVINGS = 15
"""A draw halves its bracket so many times, and interpolates. The narrowest unit is then six brackets wide."""


class Layer(NamedTuple):
    """Units sigmoid(x - threshold), with x = gain * (a weighted mean of the inputs).

    Each is normalised by the difference of its limits, and so is itself a CDF. With e = exp(-x) and
    k = exp(threshold) that is scale (1 - e) / (1 + k e), which keeps its relative precision near 0.
    """

    matrix: Tensor
    emphasis: Tensor
    gain_per_weight: Tensor
    k: Tensor
    scale: Tensor

    def mix(self, inputs: Tensor) -> Tensor:
        return _product(self.matrix, self.emphasis * inputs) * self.gain_per_weight

    def values(self, inputs: Tensor) -> Tensor:
        x = self.mix(inputs)
        e = (-x).exp()
        return self.scale * (x / 2).tanh() * (1 + e) / (1 + self.k * e)

    def rises(self, inputs: Tensor, rises: Tensor, unit: Tensor) -> Tensor:
        """How far the units rise when the inputs do. Both rises are in multiples of `unit`."""
        growth = self.mix(rises)
        step = (growth * unit).clamp(min=NARROWEST)
        before = (-self.mix(inputs)).exp()
        bent = self.k * before
        slope = self.scale * (before + bent) / ((1 + bent) * (1 + bent * (-step).exp()))
        return slope * growth * (one_minus_exp(step / 2) / step)


class Weights(NamedTuple):
    """One network. Its first layer is sigmoid(rates ((z - location) rate - means)), and its last a mean."""

    location: Tensor
    rate: Tensor
    means: Tensor
    rates: Tensor
    layers: list[Layer]
    shares: Tensor

    def offsets(self, z: Tensor) -> Tensor:
        return ((z - self.location) * self.rate - self.means) * self.rates

    def units(self, falls: Tensor) -> Tensor:
        """The last hidden layer, from the first one's offsets with their signs turned."""
        # Far below -30 the exponential changes nothing, and underflows slowly.
        values = (1 + falls.clamp(-30, 80).exp()).reciprocal()
        for layer in self.layers:
            values = layer.values(values)
        return values

    def behind(self, unit: Tensor, level: Tensor) -> tuple["Weights", Tensor]:
        """The shallower network that one `unit` of the last layer reads, and its level at that unit's."""
        chosen = (unit == torch.arange(len(self.shares), device=unit.device)[:, None]).to(level.dtype)
        if not self.layers:
            return self._replace(shares=chosen), level
        *layers, last = self.layers
        k, scale, gain_per_weight = (x.gather(0, unit) for x in (last.k, last.scale, last.gain_per_weight))
        x = log1p(level * (1 + k) / (scale - level))
        return self._replace(
            layers=layers, shares=last.matrix.T @ chosen * last.emphasis
        ), x / gain_per_weight

    def invert(self, level: Tensor) -> Tensor:
        """The (z - location) rate at which the shares' sum reaches `level`, by bisection in its asinh.

        Unlike Newton's method, that converges for any weights.
        """

        def missing(place: Tensor) -> Tensor:
            return level - total(self.shares * self.units((self.means - place) * self.rates))

        position = level * 0
        for halving in range(1, HALVINGS + 1):
            position = position + missing(sinh(position)).sign() * (REACH / 2**halving)
        start, end = (sinh(position + side * REACH / 2**HALVINGS) for side in (-1, 1))
        at_start = missing(start)
        return start + (end - start) * (at_start / (at_start - missing(end)).clamp(min=TINY)).clamp(0, 1)

    def rise(self, values: Tensor, rises: Tensor, unit: Tensor) -> Tensor:
        """The CDF's rise from the first layer's. Only `unit` can underflow, so callers keep its log."""
        for layer in self.layers:
            rises = layer.rises(values, rises, unit)
            values = layer.values(values) if layer is not self.layers[-1] else values
        return (self.shares * rises).sum(0)


def _product(matrix: Tensor, values: Tensor) -> Tensor:
    if values.ndim == 2:
        return matrix @ values
    return (matrix @ values.flatten(1)).reshape(-1, *values.shape[1:])


class Monotone(NumberHead):
    """F(z) = (N(z) - N(-∞)) / (N(∞) - N(-∞)), for a sigmoid network N with positive weights.

    The weights between two hidden layers are a learned matrix whose rows and columns the outputs scale, as
    in Huang et al., "Neural Autoregressive Flows" (2018). So 1-16-16-1 takes 98 outputs, not 320, and its
    middle layer is one matrix product for all rows and columns.
    """

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.widths = list(widths)
        self.parts = [1, 1, *(width for width in widths for _ in range(3))]
        self.size = sum(self.parts)
        self.log_matrices = nn.ParameterList(
            2 * torch.randn(after, before) for before, after in pairwise(widths)
        )
        self.mirror = constant([-1.0])

    def initial_outputs(self) -> Tensor:
        parts = [torch.zeros(2)]
        for width in self.widths:
            spread = torch.special.ndtri((torch.arange(width) + 0.5) / width)
            parts += [0.8 * spread, torch.ones(width), torch.zeros(width)]
        return torch.cat(parts)

    def _unpack(self, outputs: Tensor, side: Tensor | None = None) -> Weights:
        """Where `side` is -1 the network is mirrored: its CDF at -offsets is 1 - F."""
        location, log_rate, means, log_rates, logits, *rest = torch.split(outputs, self.parts)
        layers = []
        for depth, log_matrix in enumerate(self.log_matrices):
            places, log_gain, next_logits = rest[3 * depth : 3 * depth + 3]
            matrix, emphasis = log_matrix.clamp(-8, 8).exp(), logits.clamp(-10, 10).exp()
            gain = log_gain.clamp(-1, 3).exp()
            k = (gain * (places if side is None else places * side).sigmoid()).exp()
            at_top = (-gain).exp()
            scale = (1 + k * at_top) / (1 - at_top)
            layers.append(Layer(matrix, emphasis, gain / _product(matrix, emphasis), k, scale))
            logits = next_logits
        shares = logits.clamp(-10, 10).exp()
        rate, rates = log_rate.clamp(-3, 7).exp(), log_rates.clamp(-3, 5).exp()
        return Weights(location, rate, means, rates, layers, shares / shares.sum(0))

    def log_density(self, outputs: Tensor, centre: Tensor, width: Tensor) -> Tensor:
        # A first-layer unit rises by sigmoid(t + h) sigmoid(h - t) (1 - exp(-2h)) across t ± h.
        weights = self._unpack(outputs)
        width = width.clamp(min=NARROWEST)
        offsets, half = weights.offsets(centre), width / 2 * weights.rate * weights.rates
        distance = offsets.abs()
        gap = distance - half
        beyond = gap.relu()
        nearest = beyond.detach().amin(0)
        rises = (nearest - beyond).exp() * gap.abs().sigmoid() * (distance + half).sigmoid()
        rises = rises * one_minus_exp(half) / width
        return safe_log(weights.rise((offsets - half).sigmoid(), rises, (-nearest).exp() * width)) - nearest

    def log_mass(self, outputs: Tensor, low: Tensor, high: Tensor) -> Tensor:
        weights = self._unpack(outputs)
        lows = weights.offsets(low)
        log_rises = log_sigmoid_between(lows, weights.offsets(high))
        top = log_rises.detach().amax(0)
        return top + safe_log(weights.rise(lows.sigmoid(), (log_rises - top).exp(), top.exp()))

    def cdf(self, outputs: Tensor, z: Tensor) -> Tensor:
        weights = self._unpack(outputs)
        return (weights.shares * weights.units(-weights.offsets(z))).sum(0)

    def draw(self, outputs: Tensor, uniforms: Tensor, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
        """F is a mixture of the last layer's units. So this picks one, undoes its sigmoid, and searches only
        the layers before it. Probabilities are measured from the nearer end, so that neither tail cancels."""
        upright, mirrored = self._unpack(outputs), self._unpack(outputs, self.mirror)
        offsets = upright.offsets(low), upright.offsets(high)
        below_low, below_high = (upright.units(-x) for x in offsets)
        above_low, above_high = (mirrored.units(x) for x in offsets)
        inside = torch.where(below_high < above_low, below_high - below_low, above_low - above_high).relu()
        masses = upright.shares * inside
        unit = pick(masses, uniforms[:1]).long()
        below, above, inside = (x.gather(0, unit) for x in (below_low, above_high, inside))
        below, above = below + uniforms[1:] * inside, above + (1 - uniforms[1:]) * inside
        side = 2 * (below < above).to(masses.dtype) - 1
        weights, level = self._unpack(outputs, side).behind(unit, torch.minimum(below, above))
        z = (
            weights.location
            + side * weights._replace(means=weights.means * side).invert(level) / weights.rate
        )
        return torch.minimum(torch.maximum(z, low), high), total(masses)
