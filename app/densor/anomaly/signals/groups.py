"""Splits rows into small groups of similar ones."""

import heapq

import numpy as np
from numpy.typing import NDArray

from densor.anomaly.rows import Persons
from densor.tables.columns.base import PRIVACY_FLOOR

Matrix = NDArray[np.float32]
Members = NDArray[np.intp]

SMALLEST_GROUP = 10
"""In a smaller group a row pulls the mean so close that it looks more normal than a new row would."""


def similar_groups(points: Matrix, people: Persons, most: int) -> list[Members]:
    """Halves the most spread-out group until there are `most`, or none can be halved.

    `points` is (rows, features). Unlike k-means, this can promise enough rows and people in every group.
    """
    queue = [(-np.inf, 0, np.arange(len(points)))]
    final: list[Members] = []
    while queue and len(queue) + len(final) < most:
        negative_spread, _, rows = heapq.heappop(queue)
        can_split = len(rows) >= 2 * SMALLEST_GROUP and negative_spread < -1e-6
        halves = _halves(points[rows], people[rows]) if can_split else ()
        if not halves:
            final.append(rows)
        for side in halves:
            spread = points[rows[side]].var(axis=0).sum() * len(side)
            heapq.heappush(queue, (-spread, rows[side[0]], rows[side]))
    return final + [rows for _, _, rows in queue]


def _halves(points: Matrix, people: Persons) -> tuple[Members, ...]:
    """The best cut across the main direction, refined by one step of 2-means."""
    centred = points - points.mean(axis=0)
    direction = centred[np.square(centred).sum(axis=1).argmax()]
    for _ in range(2):
        direction = (centred @ direction) @ centred
        direction /= np.linalg.norm(direction) + 1e-20
    first = _best_cut(centred @ direction, people)
    return first and (_best_cut(centred @ centred[first[1]].mean(axis=0), people) or first)


def _best_cut(positions: Matrix, people: Persons) -> tuple[Members, ...]:
    """The cut of centred positions that leaves the least variance within its two sides, if any is allowed."""
    order = positions.argsort(kind="stable")
    sizes = np.arange(_fewest_rows(people[order]), len(order) - _fewest_rows(people[order[::-1]]) + 1)
    if not len(sizes):
        return ()
    gain = positions[order].cumsum()[sizes - 1] ** 2 / (sizes * (len(order) - sizes))
    cut = sizes[gain.argmax()]
    return order[:cut], order[cut:]


def _fewest_rows(people: Persons) -> int:
    """How many of these rows, from the first on, make a group."""
    seen = set()
    for count, person in enumerate(people, 1):
        seen.add(person)
        if len(seen) >= PRIVACY_FLOOR and count >= SMALLEST_GROUP:
            return count
    return len(people)
