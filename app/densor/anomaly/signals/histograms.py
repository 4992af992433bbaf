"""How unusual each value is: in its record, and in its own column."""

import numpy as np
import torch
from torch import Tensor, nn

from densor.anomaly.bins import BIN_WIDTH, NUMBER_BINS, Bins, stretch_of
from densor.density.features import constant
from densor.schemas.layout import Encoded, Floats, Layout, Variable

PRIOR_COUNT = 0.5
"""Jeffreys's prior for a share."""
PLAUSIBLE_STRAYS = 0.4
"""Wrong values that look like the column's other values, for each one that lands anywhere."""
NEVER = -30.0
"""The log-probability of a stray value where there is no value to judge."""


class Histograms(nn.Module):
    """Two numbers for each variable, in nats. A place in the calendar counts as absent.

    Mismatch is log q(value) - log p(value | the earlier variables), where q is how a stray value would fall.
    Extremity is -log of the share of training values in its class, or at least as far out on its side.
    """

    def __init__(self, layout: Layout, stray: Tensor, extremity: Tensor) -> None:
        """Both have an entry for each bin. `stray` is log q."""
        super().__init__()
        self.bins = Bins(layout)
        self.stray, self.extremity = nn.Buffer(stray), nn.Buffer(extremity)
        self.counted = constant(torch.tensor([[float(not variable.calendar)] for variable in layout]))
        owners = torch.tensor([index for index, variable in enumerate(layout) for _ in variable.variants])
        self.variants = constant((torch.arange(len(layout))[:, None] == owners).float())

    @classmethod
    def fit(cls, layout: Layout, encoded: Encoded) -> "Histograms":
        bins = Bins(layout)
        counts = bins.count(encoded).astype(float)
        stray, extremity = np.full(bins.size, NEVER), np.zeros(bins.size)
        for index, variable in enumerate(layout):
            if not variable.calendar:
                own, present = counts[bins.present(index)], bins.present(index)
                total = (own + PRIOR_COUNT).sum()
                stray[present] = np.log(PLAUSIBLE_STRAYS * own / total + _anywhere(variable, own))
                extremity[present] = np.log(total / (_as_far_out(variable, own) + PRIOR_COUNT))
        return cls(layout, torch.tensor(stray).float(), torch.tensor(extremity).float())

    def forward(
        self,
        state: Tensor,
        centre: Tensor,
        width: Tensor,
        log_measure: Tensor,
        follows: Tensor,
        terms: Tensor,
    ) -> tuple[Tensor, Tensor]:
        bins, surprise = self.bins(state, centre), -terms
        if self.bins.has_numbers:
            # A term is about the value, and q about its whole bin.
            log_share = (log_measure - width.clamp(min=BIN_WIDTH).log()).index_select(
                0, self.bins.number_rows
            )
            is_spread = self.bins.continuous(state)
            if self.variants.numel():
                is_spread = is_spread * (self.variants @ follows <= 0).to(terms.dtype)
            surprise = surprise + log_share * is_spread
        return surprise * self.counted + self.stray[bins], self.extremity[bins]


def _anywhere(variable: Variable, counts: Floats) -> Floats:
    """For each bin, the chance that a value which could be anything lands in it.

    In a long tail a bin spans more of the column's own units, and so catches more: to be off by millions is
    worse than to be off by cents.
    """
    chance = np.full(len(counts), 1 / max(variable.classes, NUMBER_BINS))
    if variable.number:
        z = (np.arange(NUMBER_BINS) + 0.5 - NUMBER_BINS / 2) * BIN_WIDTH
        log_span = np.abs(z * variable.number.spread + variable.number.shift)
        usual = np.quantile(log_span, 0.9, weights=counts[-NUMBER_BINS:] + 1e-9, method="inverted_cdf")
        chance[-NUMBER_BINS:] *= np.exp((log_span - max(usual, 1)).clip(0, -NEVER))
    return chance


def _as_far_out(variable: Variable, counts: Floats) -> Floats:
    """For each bin, the count in it and beyond. Point masses take their places among the other numbers."""
    if not variable.number:
        return counts
    atoms = slice(1, 1 + len(variable.number.atoms))
    places = stretch_of(torch.tensor(variable.number.atoms)).long().numpy()
    along = counts[-NUMBER_BINS:] + np.bincount(places, counts[atoms], NUMBER_BINS)
    tails = np.minimum(along.cumsum(), along[::-1].cumsum()[::-1])
    return np.concatenate([counts[:1], tails[places], counts[atoms.stop : -NUMBER_BINS], tails])
