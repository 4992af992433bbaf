"""Records as points in a space where every column weighs about the same."""

from collections.abc import Set

import numpy as np
import torch
from torch import Tensor, nn

from densor.density.features import constant, indices
from densor.density.numerics import asinh, sinh
from densor.schemas.layout import Layout, Variable

MOST_CLASS_FEATURES = 2048
MOST_CLASSES = 16
STRAIGHT_WITHIN = 2
"""Numbers keep their own scale within so many robust deviations, and turn logarithmic beyond."""
SMALLEST_CLASS_SPREAD = 0.25
"""Keeps a rare class from outweighing all else."""
BOUND = 3.0
"""No feature gets further from its mean, in deviations, so that many columns outweigh one wild value."""
LARGEST = 1e15


class Points(nn.Module):
    """Standardised numbers, then indicators of common classes. Rare classes are left to the network."""

    def __init__(
        self, layout: Layout, classes: Tensor, bend: Tensor, standard: Tensor, bound: Tensor, empty: Tensor
    ) -> None:
        """`classes` holds variables and their classes; `bend` and `standard` hold centres and scales.

        `empty` is each variable's state for an empty cell.
        """
        super().__init__()
        self.classes, self.bend, self.standard, self.bound = map(nn.Buffer, (classes, bend, standard, bound))
        self.empty = nn.Buffer(empty)
        numbers = [(index, v.number, v.calendar) for index, v in enumerate(layout) if v.number]
        kept = [(rank, index, axis) for rank, (index, axis, calendar) in enumerate(numbers) if not calendar]
        self.number_rows = indices(rank for rank, _, _ in kept)
        self.spread = constant(torch.tensor([axis.spread for _, _, axis in kept])[:, None])
        self.shift = constant(torch.tensor([axis.shift for _, _, axis in kept])[:, None])
        self.owner = indices([*(index for _, index, _ in kept), *classes[0].tolist()])

    @classmethod
    def fit(cls, layout: Layout, state: Tensor, centre: Tensor, empty: Tensor, cyclic: Set[int]) -> "Points":
        """The `cyclic` variables are left to the network too: a weekday makes no other sort of record."""
        most = int(np.clip(MOST_CLASS_FEATURES // len(layout), 2, MOST_CLASSES))
        used = [(index, variable) for index, variable in enumerate(layout) if index not in cyclic]
        pairs = [
            (index, k) for index, variable in used for k in _telling_classes(variable, state[index], most)
        ]
        classes = torch.tensor(pairs, dtype=torch.long).reshape(-1, 2).T
        points = cls(layout, classes, torch.empty(0), torch.empty(0), torch.tensor(BOUND), empty)
        values = points._values(centre)
        low, median, high = torch.from_numpy(np.quantile(values, [0.25, 0.5, 0.75], axis=1, keepdims=True))
        robust = torch.where(high > low, (high - low) / 1.35, _deviation(values))
        points.bend = nn.Buffer(torch.stack([median, STRAIGHT_WITHIN * robust]).float())
        raw = points._raw(state, centre)
        spread = _deviation(raw)
        spread[len(values) :].clamp_(min=SMALLEST_CLASS_SPREAD)
        points.standard = nn.Buffer(torch.stack([raw.mean(1, keepdim=True), spread]))
        return points

    def forward(self, state: Tensor, centre: Tensor) -> tuple[Tensor, Tensor]:
        """The points, (features, rows), and a 0/1 mask of the features that have a value.

        An empty cell is at no distance from anything: the other signals judge how rare it is.
        """
        observed = (state >= 0).to(centre.dtype)
        filled = observed * (state != self.empty).to(centre.dtype)
        bounded = (self.unbounded(state, centre) / self.bound).tanh() * self.bound
        return bounded * observed.index_select(0, self.owner), filled.index_select(0, self.owner)

    def unbounded(self, state: Tensor, centre: Tensor) -> Tensor:
        return (self._raw(state, centre) - self.standard[0]) / self.standard[1]

    def _values(self, centre: Tensor) -> Tensor:
        """Undoes the network's warp, which squeezes the very tails that matter here."""
        return sinh(centre.index_select(0, self.number_rows) * self.spread + self.shift)

    def _raw(self, state: Tensor, centre: Tensor) -> Tensor:
        parts = []
        if len(self.number_rows):
            parts.append(
                asinh(((self._values(centre) - self.bend[0]) / self.bend[1]).clamp(-LARGEST, LARGEST))
            )
        if self.classes.numel():
            chosen = state.index_select(0, self.classes[0]) == self.classes[1, :, None].int()
            parts.append(chosen.to(centre.dtype))
        return torch.cat(parts)


def _deviation(values: Tensor) -> Tensor:
    deviation = (values - values.mean(1, keepdim=True)).square().mean(1, keepdim=True).sqrt()
    return torch.where(deviation > 1e-6, deviation, 1.0)


def _telling_classes(variable: Variable, state: Tensor, most: int) -> list[int]:
    """A point mass is told by its value, and one of two classes by the other."""
    if variable.calendar:
        return []
    if variable.number:
        return list(range(1 + len(variable.number.atoms), variable.classes))
    commonest = state[state >= 0].bincount(minlength=variable.classes).argsort(descending=True, stable=True)
    return commonest[: 1 if variable.classes == 2 else most].tolist()
