"""Variables that a relation computes from others.

Each variant of the relation is one more class: a point mass at whatever value it gives. The class exists only
where every input is visible and has a value; elsewhere the variable is an ordinary one. The sampler cannot
compute the value, so later variables see the class in its place.
"""

import torch
from torch import Tensor, nn

from densor.density.features import constant, indices
from densor.schemas.layout import Layout


class Derived(nn.Module):
    """Masks are 0/1, shaped (variables, rows) or (variants, rows)."""

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        owners = [index for index, variable in enumerate(layout) for _ in variable.variants]
        self.count = len(owners)
        needs, results = torch.zeros(2, len(owners), len(layout))
        for variant, owner in enumerate(owners):
            needs[variant, list(layout[owner].inputs)], results[variant, owner] = 1, 1
        self.needs, self.results = constant(needs), constant(results.T.contiguous())
        self.valued = constant(torch.tensor([[variable.valued] for variable in layout], dtype=torch.int32))
        self.classes = constant(torch.tensor([[variable.classes] for variable in layout], dtype=torch.int32))
        self.is_real = constant(torch.tensor([[float(bool(v.number and not v.number.step))] for v in layout]))
        variants = iter(range(len(owners)))
        self.class_variant = indices(
            next(variants) if k >= v.classes else len(owners)
            for v in layout
            for k in range(v.classes + len(v.variants))
        )

    def has_value(self, state: Tensor, variables: slice = slice(None)) -> Tensor:
        is_ordinary = (state >= 0) & (state < self.valued[variables])
        return (is_ordinary | (state >= self.classes[variables])).to(self.needs.dtype)

    def available(self, state: Tensor, visible: Tensor | None) -> Tensor:
        usable = self.has_value(state) if visible is None else self.has_value(state) * visible
        return (self.needs @ (1 - usable) == 0).to(self.needs.dtype)

    def by_class(self, variants: Tensor) -> Tensor:
        """Each variant's value in the row of its class, and 0 in the ordinary classes' rows."""
        return torch.cat([variants, variants[:1] * 0]).index_select(0, self.class_variant)

    def replaced(self, hits: Tensor) -> Tensor:
        """The variables whose value some variant gives."""
        return (self.results @ hits > 0).to(hits.dtype)
