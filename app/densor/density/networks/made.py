"""A residual masked network with a context trunk.

The masks are those of Germain et al., "MADE: Masked Autoencoder for Distribution Estimation" (2015). A
hidden unit of degree d sees the targets before variable d, and serves variables d and later. Every unit also
sees the trunk, a dense network over the given variables, so one pass answers any conditional query.
"""

from collections.abc import Generator, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from densor.density.features import constant
from densor.density.networks.base import Network, Unrolling
from densor.density.networks.running import RunningProduct
from densor.schemas.options import Architecture

SCORING_STEPS = {0: 1, 4: 2, 65: 4}
"""By the fewest variables. More steps skip more zeros, but each adds operations to a call for one row."""


def _weight(outputs: int, inputs: int, gain: float = 1.0) -> nn.Parameter:
    return nn.Parameter(torch.randn(outputs, inputs) * gain / inputs**0.5)


def _gate(both: Tensor, units: int) -> Tensor:
    value, gate = both.split_with_sizes([units, units])
    return value * functional.silu(gate)


def _degrees(sizes: Sequence[int]) -> Tensor:
    return torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))


class Masked(nn.Module):
    """A linear map in which a unit sees inputs of at most its own degree. Both sides are sorted by degree."""

    def __init__(self, outputs: Tensor, inputs: Tensor, gain: float = 1.0) -> None:
        super().__init__()
        self.weight = _weight(len(outputs), len(inputs), gain)
        self.mask = constant((outputs[:, None] >= inputs).float())

    def forward(self) -> Tensor:
        return self.weight * self.mask


class GatedBlock(nn.Module):
    """A gated residual step."""

    def __init__(self, degrees: Tensor) -> None:
        super().__init__()
        self.value, self.gate = Masked(degrees, degrees), Masked(degrees, degrees)
        self.project = Masked(degrees, degrees, gain=0.1)
        self.bias = nn.Parameter(torch.zeros(2, len(degrees), 1))

    def products(self, units: list[int]) -> tuple[RunningProduct, RunningProduct]:
        """At each step the first gives the values of its `units`, then their gates. The second projects."""

        def paired(values: Tensor, gates: Tensor) -> Tensor:
            pairs = zip(torch.split(values, units), torch.split(gates, units), strict=True)
            return torch.cat([part for pair in pairs for part in pair])

        weight, bias = paired(self.value(), self.gate()), paired(*self.bias)
        expand = RunningProduct(weight, [2 * count for count in units], units, bias)
        return expand, RunningProduct(self.project(), units, units)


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


class Made(Network):
    any_order = True

    def __init__(
        self, input_sizes: Sequence[int], output_sizes: Sequence[int], sizes: Architecture, dropout: float
    ) -> None:
        super().__init__(input_sizes, output_sizes)
        # A variable's features first serve the variable after it.
        inputs, outputs = _degrees(input_sizes) + 1, _degrees(output_sizes)
        hidden = min(self.variables - 1, 1) + torch.arange(sizes.width) * (self.variables - 1) // sizes.width
        self.unit_edges: list[int] = torch.searchsorted(hidden, torch.arange(self.variables + 1)).tolist()
        self.feature_edges = [0, *self.input_edges[:-1]]
        self.trunk = Trunk(len(inputs), sizes.trunk, sizes.width, len(outputs))
        self.embed = Masked(hidden, inputs)
        self.blocks = nn.ModuleList(GatedBlock(hidden) for _ in range(sizes.depth))
        self.read_out = Masked(outputs, hidden, gain=0.0)
        self.skip = Masked(outputs, inputs, gain=0.0) if sizes.skip else None
        self.nothing_given = constant(torch.zeros(len(inputs), 1))
        self.dropout = dropout

    def forward(self, targets: Tensor, given: Tensor | None) -> Tensor:
        # Taken in steps, the products skip some of the masks' zeros.
        count = (
            1 if self.training else max(n for least, n in SCORING_STEPS.items() if self.variables >= least)
        )
        edges = [self.variables * step // count for step in range(count + 1)]
        inputs = [self.feature_edges[edge] for edge in edges]
        steps = self._steps(given, edges)
        next(steps)
        outputs = [steps.send(targets[start:stop]) for start, stop in pairwise(inputs)]
        return torch.cat(outputs) if count > 1 else outputs[0]

    def unroll(self, given: Tensor | None) -> Unrolling:
        steps = self._steps(given, range(self.variables + 1))
        features = next(steps)
        for variable in range(self.variables):
            features = yield variable, steps.send(features)

    def _steps(self, given: Tensor | None, edges: Sequence[int]) -> Generator[Tensor, Tensor, None]:
        """Gives the outputs of the variables between each two `edges`, and computes only their hidden units.

        It is sent the features that a step needs and has not had. It starts by giving those that the first
        variable needs, which are none.
        """
        inputs, units, rows = (
            [ends[stop] - ends[start] for start, stop in pairwise(edges)]
            for ends in (self.feature_edges, self.unit_edges, self.output_edges)
        )
        hidden_offset, output_offset = self.trunk(self.nothing_given if given is None else given)
        embed = RunningProduct(self.embed(), units, inputs, hidden_offset)
        blocks = [block.products(units) for block in self.blocks if isinstance(block, GatedBlock)]
        read_out = RunningProduct(self.read_out(), rows, units, output_offset + self.output_bias)
        skip = self.skip and RunningProduct(self.skip(), rows, inputs)
        outputs = nothing = self.nothing_given[:0]
        for count in units:
            features = yield outputs
            hidden = embed.step(features)
            for expand, project in blocks:
                both = expand.step(hidden)
                hidden = project.step(self._dropped(_gate(both, count)) if count else nothing, hidden)
            outputs = read_out.step(self._dropped(hidden))
            if skip:
                # A tight linear relation between columns needs more digits than training's low precision has.
                with torch.autocast(features.device.type, enabled=False):
                    outputs = skip.step(features, outputs.to(features.dtype))
        yield outputs

    def _dropped(self, units: Tensor) -> Tensor:
        return functional.dropout(units, self.dropout) if self.training else units
