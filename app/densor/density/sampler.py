"""Ancestral sampling from truncated conditionals."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from densor.density.density import Density
from densor.density.features import constant
from densor.density.heads.base import NumberHead
from densor.density.heads.categorical import bounded
from densor.density.networks.base import Unrolling
from densor.density.numerics import TINY, asinh, pick, safe_log, sinh, total
from densor.schemas.cancellation import checkpoint
from densor.schemas.layout import ABSENT, LOG_ZERO, Axis

FINEST_VISIBLE_STEP = 1e-3
SAME_CELL = 2e-5
LEAST_KEPT = 1e-30
"""A cut that keeps less than this cannot be drawn from in float32."""


class Grid(nn.Module):
    """Puts a drawn number where encoding its value would, so later variables see what scoring shows them."""

    def __init__(self, axis: Axis, classes: int) -> None:
        super().__init__()
        self.axis = axis
        self.stepped = axis.step > FINEST_VISIBLE_STEP * axis.spread
        self.class_centres = constant([0.0, *axis.atoms, *[0.0] * (classes - 1 - len(axis.atoms))])
        self.atom_centres = constant(torch.tensor(axis.atoms)[:, None])
        self.atom_classes = constant(torch.arange(1.0, len(axis.atoms) + 1)[:, None])
        self.sides = constant(torch.tensor([[-0.5], [0.5]]))

    def forward(self, state: Tensor | None, z: Tensor) -> tuple[Tensor | None, Tensor]:
        """`state` is None for a variable that has no class but the number."""
        axis = self.axis
        if self.stepped:
            cell = ((sinh(z * axis.spread + axis.shift) - axis.origin) / axis.step).round()
            edges = asinh(axis.origin + (cell + self.sides) * axis.step)
            z = (edges.sum(0, keepdim=True) / 2 - axis.shift) / axis.spread
        if state is None:
            return None, z
        continuous = state == 0
        centre = torch.where(continuous, z, self.class_centres[state.long()])
        if axis.atoms and self.stepped:
            on_atom = ((z - self.atom_centres).abs() < SAME_CELL).to(z.dtype)
            state = torch.where(continuous, (on_atom * self.atom_classes).amax(0, keepdim=True), state)
        return state, centre


class NumberDraw(nn.Module):
    """A head's `draw`. It is the same for every number, and most of a sampler's operations."""

    def __init__(self, head: NumberHead) -> None:
        super().__init__()
        self.head = head

    def forward(self, outputs: Tensor, uniforms: Tensor, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
        return self.head.draw(outputs, uniforms, low, high)


class Evidence(NamedTuple):
    """What is known of each row. The first three are as in `Encoded`, and the others are 0/1 masks."""

    state: Tensor
    centre: Tensor
    follows: Tensor
    given: Tensor
    """The known variables that the network sees ahead. It meets the others in their turn."""
    drawn: Tensor


class Inputs(NamedTuple):
    """One variable's share of a sampler's inputs."""

    uniform: Tensor
    allowed: Tensor
    counted: Tensor
    for_number: Sequence[Tensor]
    """Two uniforms, and the low and high edges."""


class Draw(NamedTuple):
    state: Tensor
    centre: Tensor | None
    kept: Tensor
    """The share of the variable's probability that is allowed."""


class Sampler(nn.Module):
    """Draws variables one by one, each from its conditional cut down to what is allowed.

    `allowed` and `counted` weigh the classes, and hold for all rows. The result is the states, the centres
    and each row's log-weight: the log of the share of counted probability that the cuts kept.
    """

    def __init__(self, density: Density, draw_number: nn.Module) -> None:
        super().__init__()
        self.density, self.draw_number = density, draw_number
        layout = density.layout
        self.grids = nn.ModuleList(Grid(v.number, v.classes + len(v.variants)) for v in layout if v.number)
        self.rank = {variable: rank for rank, variable in enumerate(density.numbers)}
        self.uniforms = len(layout) + 2 * len(self.rank)
        self.length = len(layout) + density.head.draw_length * len(self.rank)
        """The size of its graph, in steps that draw a class."""

    def forward(
        self, uniforms: Tensor, allowed: Tensor, counted: Tensor, low: Tensor, high: Tensor, *evidence: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Each turn does only what the next one needs. The rest is done for all variables at once."""
        density, layout, zeros = self.density, self.density.layout, uniforms[:1] * 0
        inputs = self._by_variable(uniforms.clamp(min=2**-25), allowed, counted, low, high)
        known = Evidence(*evidence) if evidence else None
        in_turn, ahead = ([], None) if known is None else self._views(known)
        is_drawn: list[Tensor | None] = (
            [None] * len(layout) if known is None else [*torch.split(known.drawn, 1)]
        )
        draws: dict[int, Draw] = {}

        def state_of(index: int) -> Tensor:
            fixed = ABSENT if known is None else known.state[index : index + 1].to(zeros.dtype)
            drawn = is_drawn[index]
            return draws[index].state if drawn is None else _where(drawn, draws[index].state, fixed)

        unrolling = self.unroll(ahead)
        index, outputs = next(unrolling)
        while True:
            checkpoint()
            outputs = outputs + zeros if outputs.shape[1] == 1 else outputs
            draws[index] = draw = self._draw(index, outputs, inputs[index], zeros, state_of)
            drawn = is_drawn[index]
            if parent := layout[index].absent_with:
                is_present = (state_of(parent[0]) < parent[1]).to(zeros.dtype)
                is_drawn[index] = drawn = is_present if drawn is None else drawn * is_present
            if len(draws) == len(layout):
                return self._gathered([draws[index] for index in sorted(draws)], is_drawn, known, zeros)
            shown = density.features.of_one(index, draw.state, draw.centre)
            shown = shown if drawn is None else shown * drawn
            index, outputs = unrolling.send(shown + in_turn[index] if in_turn else shown)

    def unroll(self, given: Tensor | None) -> Unrolling:
        return self.density.network.unroll(given)

    def _by_variable(
        self, uniforms: Tensor, allowed: Tensor, counted: Tensor, low: Tensor, high: Tensor
    ) -> list[Inputs]:
        variables, classes = len(self.density.layout), self.density.features.classes
        parts = torch.split(uniforms, [1] * variables + [2] * len(self.rank))
        edges = (torch.split(edge, [1] * len(self.rank)) if self.rank else () for edge in (low, high))
        for_number = dict(zip(self.rank, zip(parts[variables:], *edges, strict=True), strict=True))
        weights = zip(torch.split(allowed, classes), torch.split(counted, classes), strict=True)
        return [Inputs(parts[index], *pair, for_number.get(index, ())) for index, pair in enumerate(weights)]

    def _views(self, known: Evidence) -> tuple[Sequence[Tensor], Tensor | None]:
        density = self.density
        masks = (known.given, 1 - known.given) if density.network.any_order else (None, None)
        one_hot = density.features.one_hot(known.state)
        in_turn, ahead, _ = density.views(known.state, one_hot, known.centre, known.follows, *masks)
        return torch.split(in_turn, density.features.sizes), ahead

    def _draw(
        self, index: int, outputs: Tensor, inputs: Inputs, zeros: Tensor, state_of: Callable[[int], Tensor]
    ) -> Draw:
        density, rank = self.density, self.rank.get(index)
        if rank is None:
            weights = self._weights(index, outputs, inputs.counted, state_of)
            return self._choose(weights * inputs.allowed, weights, inputs.uniform)
        logits, head_outputs = torch.split(outputs, [density.features.classes[index], density.head.size])
        z, mass = self.draw_number(head_outputs, *inputs.for_number)
        if density.features.classes[index] == 1:
            return Draw(zeros, self.grids[rank](None, z)[1], mass * inputs.allowed)
        weights = self._weights(index, logits, inputs.counted, state_of)
        kept = weights * inputs.allowed
        state, _, share = self._choose(torch.cat([kept[:1] * mass, kept[1:]]), weights, inputs.uniform)
        state, centre = self.grids[rank](state, z)
        return Draw(state, centre, share)

    def _weights(
        self, index: int, logits: Tensor, counted: Tensor, state_of: Callable[[int], Tensor]
    ) -> Tensor:
        """Of the classes. A relation's have none where one of its inputs has no value."""
        variable, weights = self.density.layout[index], bounded(logits).exp() * counted
        if not variable.inputs:
            return weights
        ordinary, derived = weights[: variable.classes], weights[variable.classes :]
        for other in variable.inputs:
            derived = derived * self.density.derived.has_value(state_of(other).int(), slice(other, other + 1))
        return torch.cat([ordinary, derived])

    def _choose(self, kept: Tensor, weights: Tensor, uniform: Tensor) -> Draw:
        return Draw(pick(kept, uniform), None, total(kept) / (total(weights) + TINY))

    def _gathered(
        self, draws: list[Draw], is_drawn: list[Tensor | None], known: Evidence | None, zeros: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        state, kept = torch.cat([draw.state for draw in draws]), torch.cat([draw.kept for draw in draws])
        centre = torch.cat([zeros[:0], *(draw.centre for draw in draws if draw.centre is not None)])
        log_kept = safe_log(kept) + LOG_ZERO * (kept < LEAST_KEPT).to(kept.dtype)
        if any(mask is not None for mask in is_drawn):
            ones = zeros + 1
            drawn = torch.cat([ones if mask is None else mask for mask in is_drawn])
            state = _where(drawn, state, ABSENT if known is None else known.state.to(state.dtype))
            centre, log_kept = centre * drawn.index_select(0, self.density.number_rows), log_kept * drawn
        return state.int(), centre if known is None else centre + known.centre, log_kept.sum(0, keepdim=True)


def _where(mask: Tensor, values: Tensor, others: Tensor | int) -> Tensor:
    return mask * (values - others) + others
