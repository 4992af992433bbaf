"""Ancestral sampling from truncated conditionals."""

import torch
from torch import Tensor, nn

from densor.density.density import Density
from densor.density.features import constant
from densor.density.networks.base import Unrolling
from densor.density.numerics import TINY, asinh, pick, safe_log, sinh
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


class Sampler(nn.Module):
    """Draws the targets one by one, each from its conditional cut down to what is allowed.

    `uniforms`, `low` and `high` have rows; the other inputs hold for all. The result is the states, the
    centres and each row's log-weight: the log of the probability that the cuts kept.
    """

    def __init__(self, density: Density) -> None:
        super().__init__()
        self.density = density
        layout = density.layout
        self.grids = nn.ModuleList(Grid(v.number, v.classes) for v in layout if v.number)
        self.rank = {variable: rank for rank, variable in enumerate(density.numbers)}
        self.uniforms = len(layout) + 2 * len(self.rank)
        self.length = len(layout) + density.head.draw_length * len(self.rank)
        """The size of its graph, in steps that draw a class."""

    def forward(
        self,
        uniforms: Tensor,
        fixed_state: Tensor,
        fixed_centre: Tensor,
        target: Tensor,
        allowed: Tensor,
        low: Tensor,
        high: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        density, features = self.density, self.density.features
        any_order = density.network.any_order
        unrolling = self.unroll(features(features.one_hot(fixed_state), fixed_centre) if any_order else None)
        uniforms = uniforms.clamp(min=2**-25)
        zeros = uniforms[:1] * 0
        states: dict[int, Tensor] = {}
        centres: dict[int, Tensor] = {}
        log_weight = zeros
        index, outputs = next(unrolling)
        outputs = outputs + zeros
        while True:
            at = slice(index, index + 1)
            state, centre, kept = self._draw(index, outputs, uniforms, allowed, low, high)
            drawn = target[at]
            if parent := density.layout[index].absent_with:
                drawn = drawn * (states[parent[0]] < parent[1]).to(drawn.dtype)
            log_weight = log_weight + drawn * (safe_log(kept) + LOG_ZERO * (kept < LEAST_KEPT).to(kept.dtype))
            seen = drawn * (state - ABSENT) + ABSENT
            states[index] = seen + (fixed_state[at] - ABSENT).to(seen.dtype)
            if centre is not None:
                centre = centre * drawn
                centres[index] = centre + fixed_centre[self.rank[index] : self.rank[index] + 1]
            if len(states) == len(density.layout):
                break
            # An any-order network has already seen the fixed values, as its given variables.
            shown = (seen, centre) if any_order else (states[index], centres.get(index))
            index, outputs = unrolling.send(features.of_one(index, *shown))
        return (
            torch.cat([states[index] for index in sorted(states)]).int(),
            torch.cat([zeros, *(centres[index] for index in sorted(centres))])[1:],
            log_weight,
        )

    def unroll(self, given: Tensor | None) -> Unrolling:
        return self.density.network.unroll(given)

    def _draw(
        self, index: int, outputs: Tensor, uniforms: Tensor, allowed: Tensor, low: Tensor, high: Tensor
    ) -> tuple[Tensor, Tensor | None, Tensor]:
        """One variable's state and centre, and the share of its probability that is allowed."""
        density = self.density
        weights, head_outputs = density.split_outputs(index, outputs)
        kept = weights * allowed[density.class_edges[index] : density.class_edges[index + 1]]
        if (rank := self.rank.get(index)) is not None:
            first = len(density.layout) + 2 * rank
            edges = low[rank : rank + 1], high[rank : rank + 1]
            z, mass = density.head.draw(head_outputs, uniforms[first : first + 2], *edges)
            kept = (
                torch.cat([kept[:1] * mass, kept[1:]]) if density.layout[index].classes > 1 else kept * mass
            )
        share = kept.sum(0, keepdim=True) / weights.sum(0, keepdim=True).clamp(min=TINY)
        state = pick(kept, uniforms[index : index + 1])
        if rank is None:
            return state, None, share
        state, centre = self.grids[rank](state, z)
        return state, centre, share
