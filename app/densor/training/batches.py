"""Training batches, with the random queries that teach a network to answer any of them."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from densor.engine.program import Array
from densor.schemas.layout import Encoded

SHARD_CELLS = 1 << 22
"""A larger table is encoded a shard at a time, so training needs little memory beyond the table's own."""

Batch = list[Tensor]
"""State, centre, width and log-measure, then the given and target masks if there are any."""


class TrainingRows:
    """Some rows of a table, encoded when they are asked for."""

    def __init__(self, encode: Callable[[Array], Encoded], index: Array, variables: int) -> None:
        self.encode, self.index = encode, index
        self.shard_rows = max(SHARD_CELLS // variables, 4096)

    def __len__(self) -> int:
        return len(self.index)

    def batches(self, size: int, rng: np.random.Generator, device: torch.device) -> Iterator[Batch]:
        """Endless batches of one size, which pass through every row before any comes again."""
        shards = -(-len(self) // self.shard_rows)
        whole = self._tensors(self.index, device) if shards == 1 else None
        while True:
            for index in np.array_split(rng.permutation(self.index), shards):
                tensors = whole or self._tensors(np.sort(index), device)
                order = np.resize(rng.permutation(len(index)), -(-len(index) // size) * size)
                for rows in torch.tensor(order, device=device).reshape(-1, size):
                    yield [tensor[rows].T.contiguous() for tensor in tensors]

    def _tensors(self, index: Array, device: torch.device) -> Batch:
        """With rows first, so that picking some reads memory in order."""
        return [torch.from_numpy(array.T.copy()).to(device) for array in self.encode(index).inputs]


def random_masks(owner: Array, rows: int, complete_share: float, rng: np.random.Generator) -> list[Array]:
    """Given and target masks for each variable. `owner` is its column, and a column's variables go together.

    Some rows ask for the joint. The others draw how much is given, and how much of the rest is a target;
    both shares are often at an end, where the usual queries are.
    """
    given_share, target_share = rng.uniform([[-0.25], [-0.25]], [[1.0], [1.5]], (2, rows))
    complete = np.arange(rows) < complete_share * rows
    given_share[complete], target_share[complete] = 0, 1
    places = rng.random((2, owner.max() + 1, rows), np.float32)
    given = places[0] < given_share
    # A row with everything given would teach nothing.
    given[places[0].argmax(0), np.arange(rows)] = False
    target = ~given & (places[1] < target_share)
    return [mask[owner].astype(np.float32) for mask in (given, target)]
