"""Three ways in which a record can be unusual."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from densor.density.numerics import log_sum
from densor.queries.risk.cells import CellSurprise
from densor.queries.risk.points import Points
from densor.queries.risk.prototypes import Prototypes
from densor.schemas.layout import Encoded, Layout

MOST_GROUPED_ROWS = 32_768


class Signals(nn.Module):
    """Each signal catches what the other two miss.

    Rarity: the values are rare, each in its own column.
    Mismatch: some value is much less likely in this record than in its column at large.
    Distance: no group of training rows looks like this record.
    """

    def __init__(self, cells: CellSurprise, points: Points, prototypes: Prototypes) -> None:
        super().__init__()
        self.cells, self.points, self.prototypes = cells, points, prototypes

    @classmethod
    def fit(cls, layout: Layout, encoded: Encoded) -> "Signals":
        """The rows must be in random order."""
        state, centre = (torch.tensor(array[:, :MOST_GROUPED_ROWS]) for array in encoded[:2])
        points = Points.fit(layout, state, centre)
        return cls(CellSurprise.fit(layout, encoded), points, Prototypes.fit(points(state, centre)[0]))

    @classmethod
    def restore(cls, layout: Layout, state: Mapping[str, Tensor]) -> "Signals":
        def of(part: str) -> dict[str, Tensor]:
            return {
                name.partition(".")[2]: tensor.cpu()
                for name, tensor in state.items()
                if name.startswith(part)
            }

        return cls(
            CellSurprise(layout, **of("cells")),
            Points(layout, **of("points")),
            Prototypes(**of("prototypes")),
        )

    def forward(
        self, state: Tensor, centre: Tensor, width: Tensor, log_measure: Tensor, terms: Tensor
    ) -> Tensor:
        """Rarity, mismatch and distance, shaped (3, rows)."""
        rarity, surprise = self.cells(state, centre, width, log_measure, terms)
        distance = self.prototypes(*self.points(state, centre))
        return torch.cat([rarity.sum(0, keepdim=True), log_sum(surprise - rarity)[None], distance])
