"""A product with a block-triangular matrix, taken as its inputs arrive."""

from collections.abc import Sequence

import torch
from torch import Tensor

SPAN = 12
"""How many steps share one product with everything before them."""


class RunningProduct:
    """offset + weight @ x. At each step so many `inputs` of x arrive, and so many `rows` need no later ones.

    As in a blocked triangular solve, the inputs of earlier spans go through one large product for a whole
    span. A step then reads, and copies, only those of its own span.
    """

    def __init__(
        self, weight: Tensor, rows: Sequence[int], inputs: Sequence[int], offset: Tensor | None = None
    ) -> None:
        self._sizes = zip(rows, inputs, strict=True)
        spans = [rows[start : start + SPAN] for start in range(0, len(rows), SPAN)]
        self._spans = zip(spans, _split(weight, offset, [sum(span) for span in spans]), strict=True)
        self._earlier, self._recent = _Inputs(), _Inputs()
        self._span: list[tuple[Tensor, Tensor | None]] = []

    def step(self, arrived: Tensor, residual: Tensor | None = None) -> Tensor:
        """The next rows, plus `residual`. A product without an offset needs one."""
        if not self._span:
            self._begin_span()
        (weight, offset), (rows, inputs) = self._span.pop(0), next(self._sizes)
        self._recent.add([arrived], inputs)
        if residual is not None:
            offset = residual + offset if rows and offset is not None else residual
        assert offset is not None
        return self._recent.times(weight, offset) if rows and self._recent.count else offset

    def _begin_span(self) -> None:
        rows, (weight, offset) = next(self._spans)
        self._earlier.add(self._recent.parts, self._recent.count)
        self._recent = _Inputs()
        if self._earlier.count and any(rows):
            weight, offset = weight[:, self._earlier.count :], self._earlier.times(weight, offset)
        self._span = _split(weight, offset, rows)


class _Inputs:
    """Its height is kept as a number, which the tracer would not know to be constant."""

    def __init__(self) -> None:
        self.parts: list[Tensor] = []
        self.count = 0

    def add(self, parts: list[Tensor], count: int) -> None:
        if count:
            self.parts, self.count = self.parts + parts, self.count + count

    def times(self, weight: Tensor, offset: Tensor | None) -> Tensor:
        if len(self.parts) > 1:
            self.parts = [torch.cat(self.parts)]
        weight = weight[:, : self.count]
        return weight @ self.parts[0] if offset is None else torch.addmm(offset, weight, self.parts[0])


def _split(weight: Tensor, offset: Tensor | None, rows: Sequence[int]) -> list[tuple[Tensor, Tensor | None]]:
    if len(rows) == 1:
        return [(weight, offset)]
    offsets = [None] * len(rows) if offset is None else offset.split_with_sizes(rows)
    return list(zip(weight.split_with_sizes(rows), offsets, strict=True))
