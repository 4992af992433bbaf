"""Splits rows into small groups of similar ones."""

import heapq

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.float32]
Rows = NDArray[np.intp]

SMALLEST_GROUP = 5
"""Only a group's summary is stored, and never one of fewer rows."""


def similar_groups(points: Points, most: int) -> list[Rows]:
    """Halves the most spread-out group until there are `most`, or none can be halved.

    `points` is (rows, features). Unlike k-means, this can promise a smallest size.
    """
    queue = [(-np.inf, 0, np.arange(len(points)))]
    final: list[Rows] = []
    while queue and len(queue) + len(final) < most:
        negative_spread, _, rows = heapq.heappop(queue)
        if len(rows) < 2 * SMALLEST_GROUP or negative_spread > -1e-6:
            final.append(rows)
            continue
        for side in _halves(points[rows]):
            spread = points[rows[side]].var(axis=0).sum() * len(side)
            heapq.heappush(queue, (-spread, rows[side[0]], rows[side]))
    return final + [rows for _, _, rows in queue]


def _halves(points: Points) -> tuple[Rows, Rows]:
    """The best cut across the main direction, refined by one step of 2-means."""
    centred = points - points.mean(axis=0)
    direction = centred[np.square(centred).sum(axis=1).argmax()]
    for _ in range(2):
        direction = (centred @ direction) @ centred
        direction /= np.linalg.norm(direction) + 1e-20
    _, upper = _best_cut(centred @ direction)
    return _best_cut(centred @ centred[upper].mean(axis=0))


def _best_cut(positions: Points) -> tuple[Rows, Rows]:
    """The cut of centred positions that leaves the least variance within its two sides."""
    order = positions.argsort(kind="stable")
    sizes = np.arange(SMALLEST_GROUP, len(order) - SMALLEST_GROUP + 1)
    gain = positions[order].cumsum()[sizes - 1] ** 2 / (sizes * (len(order) - sizes))
    cut = sizes[gain.argmax()]
    return order[:cut], order[cut:]
