"""A mixture of Gaussians, RNADE's head."""

import math

import torch
from torch import Tensor

from densor.density.heads.mixture import Mixture
from densor.density.numerics import log_sum, one_minus_exp, pick, safe_log

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
NARROW = 0.03
"""Below this half-width, in standard deviations, a series is more precise than a difference of CDFs."""

# erfc(x) = t exp(-x² + P(t)) with t = 1 / (1 + x / 2), to a relative 1.2e-7 for all x ≥ 0. From Press et
# al., "Numerical Recipes", section 6.2. ONNX has only erf, which says nothing about the tails.
_ERFC = (
    *(0.17087277, -0.82215223, 1.48851587, -1.13520398, 0.27886807),
    *(-0.18628806, 0.09678418, 0.37409196, 1.00002368, -1.26551223),
)


def _log_scaled_tail(x: Tensor) -> Tensor:
    """log P(X > x) + x² / 2 for a standard normal X and x ≥ 0."""
    t = 1 / (1 + x / 8**0.5)
    series = _ERFC[0] * t + _ERFC[1]
    for coefficient in _ERFC[2:]:
        series = series * t + coefficient
    return series + (t / 2).log()


def _log_between(near: Tensor, far: Tensor) -> Tensor:
    """log P(near < X < far), where |near| ≤ far."""
    edges = torch.stack([near.abs(), far])
    inner, outer = _log_scaled_tail(edges) - edges * edges / 2
    # The tail falls at least as fast as the density. Far out, that bound outlives rounding.
    fall = torch.maximum(inner - outer, (far - near) * (far + near) / 2)
    one_sided = inner + safe_log(one_minus_exp(fall / 2))
    return torch.where(near < 0, safe_log(1 - inner.exp() - outer.exp()), one_sided)


def _log_mean_density(distance: Tensor, half: Tensor) -> Tensor:
    """Log of the standard normal's mean density over distance ± half, where distance ≥ 0."""
    tilt = (distance * half).clamp(min=1e-12)
    narrow = tilt + (one_minus_exp(tilt) / (2 * tilt)).log() - distance * distance / 2 - half * half / 6
    wide_half = half.clamp(min=NARROW)
    wide = _log_between(distance - wide_half, distance + wide_half) - (2 * wide_half).log()
    return torch.where(half < NARROW, narrow - LOG_ROOT_TWO_PI, wide)


def _upper_quantile(log_tail: Tensor) -> Tensor:
    """The x ≥ 0 with log P(X > x) = log_tail: Abramowitz and Stegun's 26.2.23, then a Newton step."""
    t = (-2 * log_tail).sqrt()
    x = t - (2.515517 + t * (0.802853 + t * 0.010328)) / (1 + t * (1.432788 + t * (0.189269 + t * 0.001308)))
    scaled = _log_scaled_tail(x)
    return x + (scaled - x * x / 2 - log_tail) * (scaled + LOG_ROOT_TWO_PI).exp()


class GaussianMixture(Mixture):
    """F(z) = Σ_k w_k Φ(r_k (r (z - m) - m_k)).

    `stepped` says whether any training value is a cell. If none is, training skips the cells' mathematics.
    """

    def __init__(self, components: int, stepped: bool = True) -> None:
        super().__init__(components)
        self.stepped = stepped

    def log_density(self, outputs: Tensor, centre: Tensor, width: Tensor) -> Tensor:
        location, rate, logits, means, rates = self._unpack(outputs)
        distance, precision = (((centre - location) * rate - means) * rates).abs(), rate * rates
        if self.training and not self.stepped:
            standard = -distance * distance / 2 - LOG_ROOT_TWO_PI
        else:
            standard = _log_mean_density(distance, width / 2 * precision)
        return log_sum(logits + standard + precision.log()) - log_sum(logits)

    def log_mass(self, outputs: Tensor, low: Tensor, high: Tensor) -> Tensor:
        location, rate, logits, means, rates = self._unpack(outputs)
        lows, highs = (((edge - location) * rate - means) * rates for edge in (low, high))
        masses = _log_between(torch.maximum(lows, -highs), torch.maximum(highs, -lows))
        return log_sum(logits + masses) - log_sum(logits)

    def cdf(self, outputs: Tensor, z: Tensor) -> Tensor:
        location, rate, logits, means, rates = self._unpack(outputs)
        standard = ((z - location) * rate - means) * rates
        return (logits.softmax(0) * (1 + (standard / 2**0.5).erf())).sum(0) / 2

    def draw(self, outputs: Tensor, uniforms: Tensor, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
        location, rate, logits, means, rates = self._unpack(outputs)
        lows, highs = (((edge - location) * rate - means) * rates for edge in (low, high))
        # Each component is mirrored so that its interval lies mostly in the upper tail.
        edges = torch.stack([torch.maximum(lows, -highs), torch.maximum(highs, -lows)])
        small = (_log_scaled_tail(edges.abs()) - edges * edges / 2).exp()
        past_near, past_far = torch.where(edges < 0, 1 - small, small)
        inside, weights = (past_near - past_far).relu(), logits.exp()
        masses = weights * inside
        chosen = pick(masses, uniforms[:1]).long()
        parts = (
            means,
            rates,
            inside,
            past_far,
            torch.where(edges[0] < 0, small[0], 1 - small[0]),
            lows + highs,
        )
        mean, own_rate, inside, above, below, lean = (part.gather(0, chosen) for part in parts)
        above, below = above + uniforms[1:] * inside, below + (1 - uniforms[1:]) * inside
        size = _upper_quantile(safe_log(torch.minimum(above, below)))
        z = location + (mean + torch.where((above < below) == (lean < 0), -size, size) / own_rate) / rate
        mass = masses.sum(0, keepdim=True) / weights.sum(0, keepdim=True)
        return torch.minimum(torch.maximum(z, low), high), mass
