"""Ancestral sampling from truncated conditionals."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from densor.density.density import Density
from densor.density.features import constant
from densor.density.networks.base import Unrolling
from densor.density.numerics import TINY, asinh, pick, safe_log, sinh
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
        self.atom_classes = constant(torch.arange(1.0, len(axis.atoms) + 1)[:, None])
        self.sides = constant(torch.tensor([[-0.5], [0.5]]))

    def forward(self, state: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
        axis = self.axis
        continuous = (state == 0).to(z.dtype)
        if self.stepped:
            cell = ((sinh(z * axis.spread + axis.shift) - axis.origin) / axis.step).round()
            edges = asinh(axis.origin + (cell + self.sides) * axis.step)
            z = ((edges[:1] + edges[1:]) / 2 - axis.shift) / axis.spread
        centre = z * continuous
        if axis.atoms:
            centre = centre + self.class_centres[state.long()]
        if axis.atoms and self.stepped:
            on_atom = (z - self.class_centres[1 : len(axis.atoms) + 1, None]).abs() < SAME_CELL
            state = state + continuous * (on_atom.to(z.dtype) * self.atom_classes).amax(0, keepdim=True)
        return state, centre


class Evidence(NamedTuple):
    """What is known of each row. The first three are as in `Encoded`, and the others are 0/1 masks."""

    state: Tensor
    centre: Tensor
    follows: Tensor
    given: Tensor
    """The known variables that the network sees ahead. It meets the others in their turn."""
    drawn: Tensor


class Sampler(nn.Module):
    """Draws variables one by one, each from its conditional cut down to what is allowed.

    `allowed` and `counted` weigh the classes, and hold for all rows. The result is the states, the centres
    and each row's log-weight: the log of the share of counted probability that the cuts kept.
    """

    def __init__(self, density: Density) -> None:
        super().__init__()
        self.density = density
        layout = density.layout
        self.grids = nn.ModuleList(Grid(v.number, v.classes + len(v.variants)) for v in layout if v.number)
        self.rank = {variable: rank for rank, variable in enumerate(density.numbers)}
        self.uniforms = len(layout) + 2 * len(self.rank)
        self.length = len(layout) + density.head.draw_length * len(self.rank)
        """The size of its graph, in steps that draw a class."""

    def forward(
        self, uniforms: Tensor, allowed: Tensor, counted: Tensor, low: Tensor, high: Tensor, *evidence: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        density, features = self.density, self.density.features
        known = Evidence(*evidence) if evidence else None
        in_turn, ahead = (None, None) if known is None else self._views(known)
        unrolling = self.unroll(ahead)
        uniforms = uniforms.clamp(min=2**-25)
        zeros = uniforms[:1] * 0
        states: dict[int, Tensor] = {}
        centres: dict[int, Tensor] = {}
        log_weight = zeros
        index, outputs = next(unrolling)
        while True:
            checkpoint()
            at = slice(index, index + 1)
            weights, head_outputs = density.split_outputs(
                index, outputs + zeros if outputs.shape[1] == 1 else outputs
            )
            weights = (
                self._possible(index, weights, states)
                * counted[density.class_edges[index] : density.class_edges[index + 1]]
            )
            state, centre, kept = self._draw(index, weights, head_outputs, uniforms, allowed, low, high)
            log_kept = safe_log(kept) + LOG_ZERO * (kept < LEAST_KEPT).to(kept.dtype)
            drawn = None if known is None else known.drawn[at]
            if parent := density.layout[index].absent_with:
                is_present = (states[parent[0]] < parent[1]).to(kept.dtype)
                drawn = is_present if drawn is None else drawn * is_present
            if drawn is not None:
                state, log_kept = drawn * (state - ABSENT) + ABSENT, drawn * log_kept
                centre = None if centre is None else drawn * centre
            log_weight, shown = log_weight + log_kept, features.of_one(index, state, centre)
            states[index] = state if known is None else state + (known.state[at] - ABSENT).to(state.dtype)
            if centre is not None:
                rank = self.rank[index]
                centres[index] = centre if known is None else centre + known.centre[rank : rank + 1]
            if len(states) == len(density.layout):
                break
            edges = density.network.input_edges
            index, outputs = unrolling.send(
                shown if in_turn is None else shown + in_turn[edges[index] : edges[index + 1]]
            )
        return (
            torch.cat([states[index] for index in sorted(states)]).int(),
            torch.cat([zeros, *(centres[index] for index in sorted(centres))])[1:],
            log_weight,
        )

    def unroll(self, given: Tensor | None) -> Unrolling:
        return self.density.network.unroll(given)

    def _views(self, known: Evidence) -> tuple[Tensor, Tensor | None]:
        density = self.density
        masks = (known.given, 1 - known.given) if density.network.any_order else (None, None)
        one_hot = density.features.one_hot(known.state)
        in_turn, ahead, _ = density.views(known.state, one_hot, known.centre, known.follows, *masks)
        return in_turn, ahead

    def _possible(self, index: int, weights: Tensor, states: dict[int, Tensor]) -> Tensor:
        """Without a relation's classes where one of its inputs has no value."""
        variable = self.density.layout[index]
        if not variable.inputs:
            return weights
        ordinary, derived = weights[: variable.classes], weights[variable.classes :]
        for other in variable.inputs:
            derived = derived * self.density.derived.has_value(states[other].int(), slice(other, other + 1))
        return torch.cat([ordinary, derived])

    def _draw(
        self,
        index: int,
        weights: Tensor,
        head_outputs: Tensor,
        uniforms: Tensor,
        allowed: Tensor,
        low: Tensor,
        high: Tensor,
    ) -> tuple[Tensor, Tensor | None, Tensor]:
        """One variable's state and centre, and the share of its probability that is allowed."""
        density = self.density
        kept = weights * allowed[density.class_edges[index] : density.class_edges[index + 1]]
        if (rank := self.rank.get(index)) is not None:
            first = len(density.layout) + 2 * rank
            edges = low[rank : rank + 1], high[rank : rank + 1]
            z, mass = density.head.draw(head_outputs, uniforms[first : first + 2], *edges)
            kept = (
                torch.cat([kept[:1] * mass, kept[1:]]) if density.features.classes[index] > 1 else kept * mass
            )
        share = kept.sum(0, keepdim=True) / weights.sum(0, keepdim=True).clamp(min=TINY)
        state = pick(kept, uniforms[index : index + 1])
        if rank is None:
            return state, None, share
        state, centre = self.grids[rank](state, z)
        return state, centre, share
