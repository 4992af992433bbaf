"""A residual masked network with a context trunk.

The masks are those of Germain et al., "MADE: Masked Autoencoder for Distribution Estimation" (2015). A
hidden unit of degree d sees the targets before variable d, and serves variables d and later. Every unit also
sees the trunk, a dense network over the given variables, so one pass answers any conditional query.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from densor.density.features import constant
from densor.density.networks.base import Network, Unrolling
from densor.schemas.options import Architecture

SPANS = 2


def _weight(outputs: int, inputs: int, gain: float = 1.0) -> nn.Parameter:
    return nn.Parameter(torch.randn(outputs, inputs) * gain / inputs**0.5)


def _gate(both: Tensor, units: int) -> Tensor:
    value, gate = torch.split(both, [units, units])
    return value * functional.silu(gate)


def _degrees(sizes: Sequence[int]) -> Tensor:
    return torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))


class Masked(nn.Module):
    """A linear map in which a unit sees inputs of at most its own degree. Both sides are sorted by degree."""

    def __init__(self, outputs: Tensor, inputs: Tensor, gain: float = 1.0) -> None:
        super().__init__()
        self.weight = _weight(len(outputs), len(inputs), gain)
        self.mask = constant((outputs[:, None] >= inputs).float())

    def part(self, rows: slice, columns: int) -> Tensor:
        return self.weight[rows, :columns] * self.mask[rows, :columns]


class GatedBlock(nn.Module):
    """A gated residual step."""

    def __init__(self, degrees: Tensor) -> None:
        super().__init__()
        self.value, self.gate = Masked(degrees, degrees), Masked(degrees, degrees)
        self.project = Masked(degrees, degrees, gain=0.1)
        self.bias = nn.Parameter(torch.zeros(2, len(degrees), 1))

    def activate(self, hidden: Tensor, units: slice) -> Tensor:
        weight = torch.cat([self.value.part(units, units.stop), self.gate.part(units, units.stop)])
        both = torch.addmm(self.bias[:, units].flatten(0, 1), weight, hidden)
        return _gate(both, units.stop - units.start)


class Trunk(nn.Module):
    """Turns the given variables into offsets for the hidden units and for the outputs."""

    def __init__(self, inputs: int, width: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.sizes = [width, hidden]
        self.embed = _weight(width + hidden, inputs)
        self.embed_bias = nn.Parameter(torch.zeros(width + hidden, 1))
        self.expand, self.project = _weight(2 * width, width), _weight(width, width, gain=0.1)
        self.to_hidden, self.to_outputs = _weight(hidden, width, gain=0.1), _weight(outputs, width, gain=0.0)

    def forward(self, given: Tensor) -> tuple[Tensor, Tensor]:
        context, direct = torch.split(torch.addmm(self.embed_bias, self.embed, given), self.sizes)
        context = torch.addmm(context, self.project, _gate(self.expand @ context, self.sizes[0]))
        return torch.addmm(direct, self.to_hidden, context), self.to_outputs @ context


class Pass:
    """One pass in progress: the trunk's offsets, and each layer's units as far as they are computed."""

    def __init__(self, hidden_offset: Tensor, output_offset: Tensor) -> None:
        self.hidden_offset, self.output_offset = hidden_offset, output_offset
        self.layers: dict[object, list[Tensor]] = defaultdict(list)

    def extend(self, layer: object, units: Tensor) -> Tensor:
        known = self.layers[layer]
        known[:] = [torch.cat([*known, units]) if known else units]
        return known[0]


class Made(Network):
    any_order = True

    def __init__(
        self, input_sizes: Sequence[int], output_sizes: Sequence[int], sizes: Architecture, dropout: float
    ) -> None:
        super().__init__(input_sizes, output_sizes)
        # A variable's features first serve the variable after it.
        inputs, outputs = _degrees(input_sizes) + 1, _degrees(output_sizes)
        hidden = 1 + torch.arange(sizes.width) * (self.variables - 1) // sizes.width
        self.unit_edges: list[int] = torch.searchsorted(hidden, torch.arange(self.variables + 1)).tolist()
        self.trunk = Trunk(len(inputs), sizes.trunk, sizes.width, len(outputs))
        self.embed = Masked(hidden, inputs)
        self.blocks = nn.ModuleList(GatedBlock(hidden) for _ in range(sizes.depth))
        self.read_out = Masked(outputs, hidden, gain=0.0)
        self.skip = Masked(outputs, inputs, gain=0.0) if sizes.skip else None
        self.nothing_given = constant(torch.zeros(len(inputs), 1))
        self.dropout = nn.Dropout(dropout)

    def forward(self, targets: Tensor, given: Tensor | None) -> Tensor:
        state = self._begin(given)
        if self.training or self.variables < 2 * SPANS:
            return self._advance(state, targets, 0, self.variables)
        # Taken in spans of variables, the products skip most of the masks' zeros.
        edges = [self.variables * span // SPANS for span in range(SPANS + 1)]
        return torch.cat([self._advance(state, targets, start, stop) for start, stop in pairwise(edges)])

    def unroll(self, given: Tensor | None) -> Unrolling:
        state = self._begin(given)
        features = yield 0, state.output_offset[: self.output_edges[1]]
        for variable in range(1, self.variables):
            targets = state.extend("targets", features)
            features = yield variable, self._advance(state, targets, variable, variable + 1)

    def _begin(self, given: Tensor | None) -> Pass:
        hidden, outputs = self.trunk(self.nothing_given if given is None else given)
        return Pass(hidden, outputs + self.output_bias)

    def _advance(self, state: Pass, targets: Tensor, start: int, stop: int) -> Tensor:
        """The outputs of variables `start` to `stop`. It computes only the hidden units of those degrees."""
        units = slice(self.unit_edges[start], self.unit_edges[stop])
        rows = slice(self.output_edges[start], self.output_edges[stop])
        inputs = self.input_edges[max(stop - 1, 1)]
        targets = targets[:inputs]
        outputs = state.output_offset[rows]
        if units.start < units.stop:
            hidden = torch.addmm(state.hidden_offset[units], self.embed.part(units, inputs), targets)
            for depth, block in enumerate(self.blocks):
                assert isinstance(block, GatedBlock)
                active = self.dropout(block.activate(state.extend(("hidden", depth), hidden), units))
                active = state.extend(("active", depth), active)
                hidden = torch.addmm(hidden, block.project.part(units, units.stop), active)
            state.extend("last", self.dropout(hidden))
        if units.stop:
            outputs = torch.addmm(outputs, self.read_out.part(rows, units.stop), state.layers["last"][0])
        if self.skip is None:
            return outputs
        # A tight linear relation between columns needs more digits than training's low precision has.
        with torch.autocast(targets.device.type, enabled=False):
            return torch.addmm(outputs.to(targets.dtype), self.skip.part(rows, inputs), targets)
