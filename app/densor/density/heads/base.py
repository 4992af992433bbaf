"""What every head for numbers provides."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from densor.density.numerics import FAR, sinh

BISECTIONS = 28
REACH = 8.0
"""Quantiles are sought within sinh(REACH) of zero."""


class NumberHead(nn.Module, ABC):
    """A family of distributions on the z axis.

    `outputs` holds `size` network outputs on its first axis. Its other axes broadcast against the other
    arguments, and so shape the result.
    """

    size: int
    draw_length = 10
    """How many times as many operations `draw` takes as drawing a class does."""

    @abstractmethod
    def initial_outputs(self) -> Tensor:
        """Outputs, shaped (size,), that give roughly a standard normal."""

    @abstractmethod
    def log_density(self, outputs: Tensor, centre: Tensor, width: Tensor) -> Tensor:
        """Log of the mean density over a cell. It stays precise as the width goes to zero."""

    @abstractmethod
    def log_mass(self, outputs: Tensor, low: Tensor, high: Tensor) -> Tensor:
        """Log of the probability between two edges."""

    @abstractmethod
    def draw(self, outputs: Tensor, uniforms: Tensor, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
        """A draw between two edges, made from two uniforms, and the probability between those edges.

        `outputs` is (size, rows), `uniforms` (2, rows), and the edges and both results (1, rows).
        """

    def cdf(self, outputs: Tensor, z: Tensor) -> Tensor:
        return self.log_mass(outputs, z.new_full((1,), -FAR), z).exp()

    def quantile(self, outputs: Tensor, level: Tensor) -> Tensor:
        """The inverse CDF, by bisection in asinh(z), which is fine near zero and still reaches far."""
        position = torch.zeros_like(level)
        for halving in range(1, BISECTIONS + 1):
            position = position + (level - self.cdf(outputs, sinh(position))).sign() * (REACH / 2**halving)
        return sinh(position)
