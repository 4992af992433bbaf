"""How surprising each value is, alone and as the network sees it."""

import numpy as np
import torch
from torch import Tensor, nn

from densor.density.features import constant
from densor.queries.risk.bins import BIN_WIDTH, Bins
from densor.schemas.layout import Encoded, Layout

PRIOR_COUNT = 0.5


class CellSurprise(nn.Module):
    """-log probability of each value, by its column's histogram and by the network.

    Both are taken over a bin's width, which frees them of units and makes them comparable. Both are 0 for an
    absent variable and for a place in the calendar.
    """

    def __init__(self, layout: Layout, rarity: Tensor) -> None:
        super().__init__()
        self.bins = Bins(layout)
        self.rarity = nn.Buffer(rarity)
        self.counted = constant(torch.tensor([[float(not variable.calendar)] for variable in layout]))

    @classmethod
    def fit(cls, layout: Layout, encoded: Encoded) -> "CellSurprise":
        bins = Bins(layout)
        counts, rarity = bins.count(encoded) + PRIOR_COUNT, np.zeros(bins.size, np.float32)
        for own in map(bins.present, range(len(layout))):
            rarity[own] = np.log(counts[own].sum() / counts[own])
        return cls(layout, torch.from_numpy(rarity))

    def forward(
        self, state: Tensor, centre: Tensor, width: Tensor, log_measure: Tensor, terms: Tensor
    ) -> tuple[Tensor, Tensor]:
        if self.bins.has_numbers:
            log_bin_share = log_measure - width.clamp(min=BIN_WIDTH).log()
            terms = terms - log_bin_share.index_select(0, self.bins.number_rows) * self.bins.continuous(state)
        return self.rarity[self.bins(state, centre)] * self.counted, -terms * self.counted
