"""What every network provides."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from itertools import accumulate

import torch
from torch import Tensor, nn

Unrolling = Generator[tuple[int, Tensor], Tensor, None]
"""Yields a variable and its outputs, and is sent that variable's features in return."""


class Network(nn.Module, ABC):
    """Maps features, (inputs, rows), to head outputs, (outputs, rows). Both are in variable order.

    The outputs of a variable depend only on the given variables and on targets that come before it.
    """

    any_order: bool
    """Whether it takes any set of given variables. If not, `given` is always None."""
    prefix_only = False
    """Whether queries that would need importance sampling are refused."""

    def __init__(self, input_sizes: Sequence[int], output_sizes: Sequence[int]) -> None:
        super().__init__()
        self.variables = len(input_sizes)
        self.input_edges = [0, *accumulate(input_sizes)]
        self.output_edges = [0, *accumulate(output_sizes)]
        self.output_bias = nn.Parameter(torch.zeros(self.output_edges[-1], 1))

    def start_from(self, outputs: Tensor, centre: Tensor) -> None:
        """Before training: `outputs` describe the columns one by one, and `centre` has some rows' numbers."""
        self.output_bias.copy_(outputs)

    @abstractmethod
    def forward(self, targets: Tensor, given: Tensor | None) -> Tensor:
        """Every variable's outputs at once."""

    @abstractmethod
    def unroll(self, given: Tensor | None) -> Unrolling:
        """The same outputs, one variable at a time, for sampling."""
