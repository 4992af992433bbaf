"""The copying test: do drawn rows lie nearer the rows a model was trained on than rows it never saw?"""

from collections.abc import Mapping, Sequence
from math import isqrt
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from densor.evaluation.figures import Figure
from densor.schemas.layout import Cells

if TYPE_CHECKING:
    from densor.tables.table import Table

Positions = NDArray[np.int32]

_FAR = 1024
"""The distance between two cells that have nothing in common. Whole numbers keep ties exact."""
_BLOCK = 1 << 16


def nearer_training(
    train_cells: Cells,
    held_out_cells: Cells,
    synthetic_cells: Cells,
    table: "Table",
    rng: np.random.Generator,
    comparisons: int = 400_000_000,
) -> float:
    """The share of synthetic rows nearer a sample of trained rows than as many held-out ones.

    Ties count half, so a model that copies nothing scores 0.5. Rows are subsampled to compare at most
    `comparisons` pairs of cells.
    """
    # The held-out rows of events are the latest, so any time would be nearer the trained ones.
    kept = [
        i for i, c in enumerate(table.own_columns) if not (table.events and (c.scale == "date" or c.calendar))
    ]
    if not kept:
        return 0.5
    train_cells, held_out_cells, synthetic_cells = (
        train_cells[kept],
        held_out_cells[kept],
        synthetic_cells[kept],
    )
    pairs = comparisons // (2 * len(train_cells))
    synthetic = sample_rows(synthetic_cells, max(isqrt(pairs // 4), 1), rng)
    size = min(train_cells.shape[1], held_out_cells.shape[1], max(pairs // synthetic.shape[1], 1))
    groups = [synthetic, sample_rows(train_cells, size, rng), sample_rows(held_out_cells, size, rng)]
    drawn, trained, held_out = positions(groups, [not table.columns[index].ordered for index in kept])
    lead = nearest_distance(drawn, held_out) - nearest_distance(drawn, trained)
    return float((np.sign(lead).mean() + 1) / 2)


def copying(metrics: Mapping[str, float], held_out_rows: float) -> Figure | None:
    """From a card. Chance enters through the draws, and through which rows were held out."""
    if (share := metrics.get("nearer_training")) is None:
        return None
    draws = metrics.get("copying_draws", held_out_rows)
    return Figure.around(share, (share * (1 - share) * (1 / draws + 1 / held_out_rows)) ** 0.5, 0, 1)


def sample_rows(cells: Cells, most: int, rng: np.random.Generator) -> Cells:
    rows = cells.shape[1]
    return cells[:, rng.choice(rows, min(most, rows), replace=False)]


def positions(groups: Sequence[Cells], is_label: Sequence[bool]) -> list[Positions]:
    """One scale for all groups: numbers lie apart by their ranks; labels and empty cells lie far apart."""
    pooled = np.concatenate(groups, axis=1)
    placed = np.stack([_place(values, label) for values, label in zip(pooled, is_label, strict=True)])
    return np.split(placed, np.cumsum([group.shape[1] for group in groups[:-1]]), axis=1)


def _place(values: NDArray[np.float64], is_label: bool) -> Positions:
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    if is_label:
        return (codes * _FAR).astype(np.int32)
    mid_ranks = (counts.cumsum() - counts / 2) / len(values)
    return np.where(np.isfinite(values), mid_ranks[codes] * _FAR, -_FAR).astype(np.int32)


def nearest_distance(rows: Positions, others: Positions) -> NDArray[np.int32]:
    """Each row's Gower distance to the nearest of the others."""
    nearest = []
    others = np.ascontiguousarray(others)
    block_rows = max(_BLOCK // others.shape[1], 1)
    for start in range(0, rows.shape[1], block_rows):
        block = rows[:, start : start + block_rows]
        total = np.zeros((block.shape[1], others.shape[1]), np.int32)
        for mine, theirs in zip(block, others, strict=True):
            total += np.abs(mine[:, None] - theirs).clip(0, _FAR)
        nearest.append(total.min(axis=1))
    return np.concatenate(nearest)
