"""A deep network that predicts every variable from any set of the others.

Uria et al., "A Deep and Tractable Density Estimator" (2014). Its input is [x·mask, mask], which is what
`Features` gives: an unobserved variable is all zeros, and an observed one has a class bit set.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from densor.density.features import constant
from densor.density.networks.base import Network, Unrolling
from densor.schemas.options import Architecture


def _weight(outputs: int, inputs: int, gain: float = 1.0) -> nn.Parameter:
    return nn.Parameter(torch.randn(outputs, inputs) * gain / inputs**0.5)


class DenseBlock(nn.Module):
    """A gated residual step, for (width, rows) or (orders, width, rows)."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.value, self.gate = _weight(width, width), _weight(width, width)
        self.project = _weight(width, width, gain=0.1)
        self.dropout = nn.Dropout(dropout)

    def forward(self, hidden: Tensor) -> Tensor:
        # The input grows with the number of variables seen, and the gate would square that growth.
        scaled = hidden / ((hidden * hidden).mean(-2, keepdim=True) + 1e-3).sqrt()
        active: Tensor = self.dropout((self.value @ scaled) * functional.silu(self.gate @ scaled))
        return hidden + self.project @ active


class Places(nn.Module):
    """Where each order's variable at each position lies among the features, or among the outputs.

    The orders run side by side, so at each position the shorter variables are padded with index `edges[-1]`.
    """

    def __init__(self, orders: Sequence[Sequence[int]], edges: Sequence[int]) -> None:
        super().__init__()
        spans = [torch.arange(start, stop) for start, stop in pairwise(edges)]
        positions = [
            nn.utils.rnn.pad_sequence([spans[v] for v in variables], True, edges[-1])
            for variables in zip(*orders, strict=True)
        ]
        self.sizes = [position.shape[1] for position in positions]
        self.index = constant(torch.cat(positions, dim=1))
        # Padding sorts last, so this undoes `index`: (edges[-1], orders) places in a flat (orders, padded).
        back = (
            self.index.argsort(dim=1)[:, : edges[-1]] + sum(self.sizes) * torch.arange(len(orders))[:, None]
        )
        self.back = constant(back.T.contiguous())
        self.position = constant(
            torch.tensor(orders).argsort().T.repeat_interleave(torch.tensor(edges).diff(), 0)
        )

    def forward(self, values: Tensor) -> Sequence[Tensor]:
        """(edges[-1], n) as an (orders, size, n) tensor for each position."""
        return torch.split(torch.cat([values, values[:1] * 0])[self.index], self.sizes, dim=1)


class Orderless(Network):
    """`depth` hidden layers: a rectified one alone, or a linear one followed by gated residual steps.

    The first of `orders` is the layout's own, and is the one that `forward` follows.
    """

    any_order = True

    def __init__(
        self,
        input_sizes: Sequence[int],
        output_sizes: Sequence[int],
        sizes: Architecture,
        orders: Sequence[Sequence[int]],
        dropout: float,
    ) -> None:
        super().__init__(input_sizes, output_sizes)
        self.orders = [list(order) for order in orders]
        self.inputs, self.outputs = Places(orders, self.input_edges), Places(orders, self.output_edges)
        self.embed = _weight(sizes.width, self.input_edges[-1], gain=0.3)
        self.hidden_bias = nn.Parameter(torch.zeros(sizes.width, 1))
        steps: list[nn.Module] = [DenseBlock(sizes.width, dropout) for _ in range(sizes.depth - 1)]
        self.hidden = nn.Sequential(*(steps or [nn.ReLU()]), nn.Dropout(dropout))
        self.read_out = _weight(self.output_edges[-1], sizes.width, gain=0.0)
        self.skip = _weight(self.output_edges[-1], self.input_edges[-1], gain=0.0) if sizes.skip else None

    def _begin(self, given: Tensor | None) -> tuple[Tensor, Tensor]:
        """The first layer's sum, and the part of the outputs that bypasses the hidden layers."""
        if given is None:
            return self.hidden_bias, self.output_bias
        total = torch.addmm(self.hidden_bias, self.embed, given)
        if self.skip is None:
            return total, self.output_bias
        # A tight linear relation between columns needs more digits than training's low precision has.
        with torch.autocast(given.device.type, enabled=False):
            return total, torch.addmm(self.output_bias, self.skip, given)

    def predict(self, given: Tensor) -> Tensor:
        total, direct = self._begin(given)
        outputs: Tensor = direct + self.read_out @ self.hidden(total)
        return outputs

    def forward(self, targets: Tensor, given: Tensor | None) -> Tensor:
        return self.in_every_order(targets, given)[:, 0]

    def in_every_order(self, targets: Tensor, given: Tensor | None) -> Tensor:
        """The outputs under each order, shaped (outputs, orders, rows). The first layer is a running sum."""
        total, direct = self._begin(given)
        total, parts = total + targets[:1] * 0, []
        steps = self.inputs(self.embed.T), self.inputs(targets), self.outputs(self.read_out)
        for embed, features, read_out in zip(*steps, strict=True):
            parts.append(read_out @ self.hidden(total))
            total = total + embed.transpose(1, 2) @ features
        outputs = torch.cat(parts, dim=1).flatten(0, 1)[self.outputs.back] + direct[:, None]
        if self.skip is None:
            return outputs
        is_earlier = self.outputs.position[:, :, None] > self.inputs.position.T
        return outputs + (self.skip[:, None] * is_earlier) @ targets

    def unroll(self, given: Tensor | None, member: int = 0) -> Unrolling:
        total, direct = self._begin(given)
        for variable in self.orders[member]:
            inputs = slice(*self.input_edges[variable : variable + 2])
            rows = slice(*self.output_edges[variable : variable + 2])
            features = yield variable, direct[rows] + self.read_out[rows] @ self.hidden(total)
            total = torch.addmm(total, self.embed[:, inputs], features)
            if self.skip is not None:
                direct = torch.addmm(direct, self.skip[:, inputs], features)
