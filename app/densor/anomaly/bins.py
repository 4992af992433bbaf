"""A fixed histogram for every variable."""

from itertools import accumulate

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from densor.density.features import constant, indices
from densor.schemas.layout import Encoded, Layout

Counts = NDArray[np.int64]

BIN_WIDTH = 0.25
NUMBER_BINS = 32


def stretch_of(z: Tensor) -> Tensor:
    """The outermost two have no end."""
    return (z / BIN_WIDTH + NUMBER_BINS / 2).clamp(0, NUMBER_BINS - 1).floor()


class Bins(nn.Module):
    """A variable's bins are "absent", its classes and, for a number, equal stretches of z for its class 0.

    The edges follow from the layout alone, so they reveal no training value.
    """

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        sizes = [1 + variable.classes + (NUMBER_BINS if variable.number else 0) for variable in layout]
        self.edges = [0, *accumulate(sizes)]
        self.size = self.edges[-1]
        is_number = torch.tensor([variable.number is not None for variable in layout])
        self.has_numbers = bool(is_number.any())
        self.is_number = constant(is_number.float()[:, None])
        self.number_rows = indices((is_number.cumsum(0) - 1).clamp(min=0).tolist())
        self.first_class = constant(torch.tensor(self.edges[:-1])[:, None] + 1)
        self.classes = constant(torch.tensor([[float(variable.classes)] for variable in layout]))

    def forward(self, state: Tensor, centre: Tensor) -> Tensor:
        """Each value's bin, shaped (variables, rows)."""
        if not self.has_numbers:
            return self.first_class + state.long()
        skipped = (self.classes + stretch_of(centre).index_select(0, self.number_rows)) * self.continuous(
            state
        )
        return self.first_class + state.long() + skipped.long()

    def continuous(self, state: Tensor) -> Tensor:
        """1 for a number that is neither empty nor a point mass."""
        return (state == 0).to(self.is_number.dtype) * self.is_number

    def count(self, encoded: Encoded) -> Counts:
        bins = self(torch.from_numpy(encoded.state), torch.from_numpy(encoded.centre))
        return np.bincount(bins.numpy().ravel(), minlength=self.size)

    def present(self, variable: int) -> slice:
        """A variable's bins, without "absent"."""
        return slice(self.edges[variable] + 1, self.edges[variable + 1])
