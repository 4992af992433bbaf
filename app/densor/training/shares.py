"""Makes a relation that holds only mostly hold as often in samples as it did in training.

Samples keep to the trained ranges and orders. A network that is slightly off puts the exceptions to a
relation outside them more often than the other rows, so too few would be left.
"""

import numpy as np
import torch

from densor.queries.likelihood import Likelihood
from densor.queries.sample import own_records
from densor.schemas.layout import OMITTED

_DRAWS, _DRAWN_CELLS = 8192, 1 << 18
_ROUNDS, _LARGEST_SHIFT = 2, 1.0


def match_shares(likelihood: Likelihood, seed: int) -> None:
    """Shifts the logits of such relations' classes. `likelihood` must not be compiled."""
    table, density = likelihood.table, likelihood.density
    partial = [relation for relation in table.relations if relation.share < 0.995]
    draws = min(_DRAWS, _DRAWN_CELLS // len(table.columns))
    for round in range(_ROUNDS * bool(partial)):
        cells = own_records(likelihood, draws, seed + round)
        for relation in partial:
            applies = relation.values(table.columns, cells)[0] != OMITTED
            broken = relation.broken(table.columns, cells).sum()
            held = applies.sum() - broken
            shift = np.log(relation.share / (1 - relation.share) * (broken + 0.5) / (held + 0.5))
            [variable] = table.variables_of(relation.result)
            first = density.network.output_edges[variable] + table.layout[variable].classes
            with torch.no_grad():
                bias = density.network.output_bias[first : first + len(relation.shares)]
                # The second round halves its step, which averages the two rounds' noise.
                bias += float(np.clip(shift, -_LARGEST_SHIFT, _LARGEST_SHIFT)) / (round + 1)
