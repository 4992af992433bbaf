"""How unusual each value is in its own column."""

import numpy as np
import torch
from torch import Tensor, nn

from densor.anomaly.bins import BIN_WIDTH, NUMBER_BINS, Bins, stretch_of
from densor.density.features import constant
from densor.schemas.layout import Encoded, Floats, Layout, Variable

PRIOR_COUNT = 0.5


class Histograms(nn.Module):
    """Rarity is -log of the share of training values in a value's bin. Extremity is the same for a class, and
    for a number -log of the share at least as far out on its side.

    Both are 0 for an absent variable and for a place in the calendar.
    """

    def __init__(self, layout: Layout, rarity: Tensor, extremity: Tensor) -> None:
        super().__init__()
        self.bins = Bins(layout)
        self.rarity, self.extremity = nn.Buffer(rarity), nn.Buffer(extremity)
        self.counted = constant(torch.tensor([[float(not variable.calendar)] for variable in layout]))

    @classmethod
    def fit(cls, layout: Layout, encoded: Encoded) -> "Histograms":
        bins = Bins(layout)
        counts, tables = bins.count(encoded).astype(float), np.zeros((2, bins.size), np.float32)
        for index, variable in enumerate(layout):
            if not variable.calendar:
                own = counts[bins.present(index)]
                both = np.stack([own, _as_far_out(variable, own)]) + PRIOR_COUNT
                tables[:, bins.present(index)] = np.log(both[0].sum() / both)
        return cls(layout, *map(torch.tensor, tables))

    def forward(
        self, state: Tensor, centre: Tensor, width: Tensor, log_measure: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Rarity, extremity, and what turns the log-probability of a value's bin into that of the value."""
        bins = self.bins(state, centre)
        rarity = self.rarity[bins]
        if not self.bins.has_numbers:
            return rarity, self.extremity[bins], rarity * 0
        log_share = (log_measure - width.clamp(min=BIN_WIDTH).log()).index_select(0, self.bins.number_rows)
        return rarity, self.extremity[bins], log_share * self.bins.continuous(state)


def _as_far_out(variable: Variable, counts: Floats) -> Floats:
    """For each bin, the count in it and beyond. Point masses take their places among the other numbers."""
    if not variable.number:
        return counts
    atoms = slice(1, 1 + len(variable.number.atoms))
    places = stretch_of(torch.tensor(variable.number.atoms)).long().numpy()
    along = counts[-NUMBER_BINS:] + np.bincount(places, counts[atoms], NUMBER_BINS)
    tails = np.minimum(along.cumsum(), along[::-1].cumsum()[::-1])
    return np.concatenate([counts[:1], tails[places], counts[atoms.stop : -NUMBER_BINS], tails])
