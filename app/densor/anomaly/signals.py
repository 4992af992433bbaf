"""Four ways in which a record can be unusual."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from densor.anomaly.histograms import Histograms
from densor.anomaly.points import Points
from densor.anomaly.prototypes import Prototypes
from densor.density.numerics import log_sum
from densor.schemas.layout import Encoded, Layout

MOST_GROUPED_ROWS = 32_768
STRAY_SHARE = 0.01
"""A wrong value can land in any bin, so being rare in its column excuses a value only so far."""


class Signals(nn.Module):
    """Each signal catches something that the others miss.

    Mismatch: some value is much less likely in this record than in its column at large.
    Extremity: the values are far out or rare, each in its own column.
    Isolation and distance: no group of training rows looks like this record.
    """

    def __init__(self, histograms: Histograms, points: Points, prototypes: Prototypes) -> None:
        super().__init__()
        self.histograms, self.points, self.prototypes = histograms, points, prototypes

    @classmethod
    def fit(cls, layout: Layout, encoded: Encoded) -> "Signals":
        """The rows must be in random order."""
        state, centre = (
            torch.tensor(array[:, :MOST_GROUPED_ROWS]) for array in (encoded.state, encoded.centre)
        )
        points = Points.fit(layout, state, centre)
        return cls(Histograms.fit(layout, encoded), points, Prototypes.fit(points(state, centre)[0]))

    @classmethod
    def restore(cls, layout: Layout, state: Mapping[str, Tensor]) -> "Signals":
        def of(part: str) -> dict[str, Tensor]:
            return {
                name.partition(".")[2]: tensor.cpu()
                for name, tensor in state.items()
                if name.startswith(part)
            }

        return cls(
            Histograms(layout, **of("histograms")),
            Points(layout, **of("points")),
            Prototypes(**of("prototypes")),
        )

    def forward(
        self, state: Tensor, centre: Tensor, width: Tensor, log_measure: Tensor, terms: Tensor
    ) -> Tensor:
        """The signals in that order, shaped (4, rows)."""
        rarity, extremity, log_bin_share = self.histograms(state, centre, width, log_measure)
        log_stray = ((-rarity).exp() + STRAY_SHARE).log()
        mismatch = log_sum((log_bin_share - terms) * self.histograms.counted + log_stray)[None]
        groups = self.prototypes(*self.points(state, centre))
        return torch.cat([mismatch, extremity.sum(0, keepdim=True), groups])
