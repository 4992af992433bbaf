"""How a network sees the variables."""

from collections.abc import Iterable
from itertools import accumulate

import torch
from torch import Tensor, nn

from densor.schemas.layout import Layout

CLIP = 6.0
"""The furthest that any number's axis reaches."""


def constant(values: Tensor | Iterable[float], dtype: torch.dtype | None = None) -> Tensor:
    """A buffer that follows from the layout, and so is not stored with the weights."""
    tensor = values if isinstance(values, Tensor) else torch.tensor(list(values), dtype=dtype)
    return nn.Buffer(tensor, persistent=False)


def indices(values: Iterable[int]) -> Tensor:
    return constant(values, torch.long)


def _ramps(knots: int) -> Tensor:
    """The start and end of each ramp: the whole axis, then `knots` pieces of about equal probability."""
    edges = torch.special.ndtri(torch.linspace(0.005, 0.995, knots + 1))
    return torch.cat([torch.tensor([[-CLIP], [CLIP]]), torch.stack([edges[:-1], edges[1:]])], dim=1)


class Features(nn.Module):
    """Each variable as its one-hot class and, for a number, piecewise-linear ramps, in variable order.

    The features of an absent variable are all zero, so the one-hot class is also the mask bit.
    """

    def __init__(self, layout: Layout, knots: int) -> None:
        super().__init__()
        self.classes = [variable.classes + len(variable.variants) for variable in layout]
        hints = {index: torch.tensor(v.hints).T for index, v in enumerate(layout) if v.hints}
        self.hinted = list(hints)
        for index, matrix in hints.items():
            unhinted = torch.zeros(len(matrix), self.classes[index] - matrix.shape[1])
            self.register_buffer(f"hints_{index}", torch.cat([matrix, unhinted], dim=1), persistent=False)
        class_owner = [index for index, count in enumerate(self.classes) for _ in range(count)]
        numbers = [index for index, variable in enumerate(layout) if variable.number]
        owner = torch.tensor(class_owner + numbers * (knots + 1) + [i for i in hints for _ in hints[i]])
        self.sizes: list[int] = owner.bincount().tolist()
        self.class_edges = [0, *accumulate(self.classes)]
        self.has_numbers = bool(numbers)
        self.class_owner = indices(class_owner)
        self.class_index = constant(torch.cat([torch.arange(count) for count in self.classes]).int()[:, None])
        self.order = constant(owner.argsort(stable=True))
        self.owner = constant(owner[self.order])
        reach = torch.tensor([v.number.reach for v in layout if v.number]).reshape(-1, 2).T[:, :, None]
        start, end = _ramps(knots)[:, :, None, None].clamp(reach[0], reach[1])
        self.rank = {index: rank for rank, index in enumerate(numbers)}
        self.start, self.end = constant(start.clone()), constant(end.clone())
        self.at_zero = constant(torch.zeros(()).clamp(start, end))

    def one_hot(self, state: Tensor) -> Tensor:
        return (state.index_select(0, self.class_owner) == self.class_index).to(self.start.dtype)

    def _numbers(self, centre: Tensor, ranks: slice = slice(None)) -> Tensor:
        start, end, at_zero = (edge[:, ranks] for edge in (self.start, self.end, self.at_zero))
        return (torch.minimum(torch.maximum(centre, start), end) - at_zero).flatten(0, 1)

    def forward(self, one_hot: Tensor, centre: Tensor) -> Tensor:
        parts = [one_hot, self._numbers(centre)] if self.has_numbers else [one_hot]
        parts += [self._hints(index, one_hot[self._classes_of(index)]) for index in self.hinted]
        return torch.cat(parts).index_select(0, self.order) if len(parts) > 1 else one_hot

    def _classes_of(self, variable: int) -> slice:
        return slice(self.class_edges[variable], self.class_edges[variable + 1])

    def _hints(self, variable: int, one_hot: Tensor) -> Tensor:
        return (self.get_buffer(f"hints_{variable}") @ one_hot).to(one_hot.dtype)

    def only(self, features: Tensor, variables: Tensor) -> Tensor:
        """The features with every variable zeroed that the 0/1 mask `variables` leaves out."""
        return features * variables.index_select(0, self.owner)

    def of_one(self, variable: int, state: Tensor, centre: Tensor | None) -> Tensor:
        """The features of a single variable, from its (1, rows) state and centre."""
        one_hot = (state == self.class_index[self._classes_of(variable)]).to(self.start.dtype)
        parts = [one_hot]
        if centre is not None:
            parts.append(self._numbers(centre, slice(self.rank[variable], self.rank[variable] + 1)))
        parts += [self._hints(variable, one_hot)] if variable in self.hinted else []
        return torch.cat(parts) if len(parts) > 1 else one_hot
