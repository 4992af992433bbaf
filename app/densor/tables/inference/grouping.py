"""Sorts a long vocabulary into classes of labels that behave alike, so each can depend on other columns."""

import heapq

import numpy as np
from numpy.typing import NDArray

from densor.schemas.layout import Cells, Floats
from densor.tables.columns.labels import MOST_CLASSES, Labels
from densor.tables.columns.number import Number
from densor.tables.relations.base import Columns

_MOST_FEATURES, _MOST_VALUES = 256, 64
_SIGNIFICANT = 4
"""In standard errors, how much more than chance labels must differ in a feature for it to count."""


def grouped(columns: Columns, index: int, cells: Cells) -> Labels:
    """The column, whose labels form one group so far. `cells` are rows that will not be held out."""
    column = columns[index]
    assert isinstance(column, Labels)
    [counts] = np.array(column.groups)
    is_kept = cells[index] < len(column.labels)
    features = _features(columns, index, cells[:, is_kept])
    traits = _traits(features, cells[index, is_kept].astype(np.intp), len(counts))
    # Frequency breaks ties, and keeps a rare label from hiding in a common one's class.
    groups = _bisect(np.column_stack([traits, 0.1 * np.log(counts)]), counts)
    groups.sort(key=lambda group: (len(group) > 1, -counts[group].sum(), group[0]))
    return column.changed(
        labels=tuple(column.labels[label] for group in groups for label in group),
        groups=tuple(tuple(counts[group].tolist()) for group in groups if len(group) > 1),
    )


def _features(columns: Columns, index: int, cells: Cells) -> list[Floats]:
    features = []
    for other, column in enumerate(columns):
        values = cells[other]
        if isinstance(column, Number):
            z = np.nan_to_num(column.to_z(values).clip(-4, 4))
            features += [z, np.maximum(z - 1, 0)]
        elif isinstance(column, Labels) and other != index and len(column.labels) <= _MOST_VALUES:
            features += [(values == cell).astype(np.float32) for cell in range(len(column.labels))]
        features += [np.isnan(values).astype(np.float32)] * (column.nullable and other != index)
        if len(features) >= _MOST_FEATURES:
            break
    return features


def _traits(features: list[Floats], labels: NDArray[np.intp], count: int) -> Floats:
    """(labels, features): each label's mean, shrunk by its share of noise as in a random-effects model."""
    rows = np.bincount(labels, minlength=count)
    seen, traits = max(int(np.count_nonzero(rows)), 2), [np.zeros(count)]
    for values in features:
        values = (values - values.mean()) / (values.std() + 1e-9) if len(values) else values
        means = np.bincount(labels, values, count) / rows.clip(min=1)
        between = (rows * means**2).sum() / (seen - 1)
        within = ((values - means[labels]) ** 2).sum() / max(len(labels) - seen, 1) + 1e-9
        if between / within > 1 + _SIGNIFICANT * np.sqrt(2 / seen):
            variance = (between - within) * seen / len(labels)
            traits.append(means * variance * rows / (variance * rows + within))
    return np.column_stack(traits)


def _bisect(points: Floats, counts: NDArray[np.intp]) -> list[NDArray[np.intp]]:
    """Cuts the most spread-out group across its main direction, until there are enough groups."""

    def entry(group: NDArray[np.intp]) -> tuple[float, int, NDArray[np.intp]]:
        centred = points[group] - np.average(points[group], 0, counts[group])
        spread = counts[group] @ (centred**2).sum(axis=1) + 0.05 * counts[group].sum()
        return -spread * (len(group) > 1), int(group[0]), group

    queue = [entry(np.arange(len(points)))]
    while len(queue) < MOST_CLASSES:
        *_, group = heapq.heappop(queue)
        weights = counts[group].astype(np.float64)
        centred = points[group] - np.average(points[group], 0, weights)
        direction = centred[(centred**2).sum(axis=1).argmax()]
        for _ in range(4):
            direction = (centred @ direction * weights) @ centred
            direction /= np.linalg.norm(direction) + 1e-20
        order = (centred @ direction).argsort(kind="stable")
        below = weights[order].cumsum()[:-1]
        balance = below * (weights.sum() - below)
        lead = (centred @ direction * weights)[order].cumsum()[:-1]
        gain = lead**2 / balance + 1e-9 * balance / weights.sum() ** 2
        for side in np.split(order, [gain.argmax() + 1]):
            heapq.heappush(queue, entry(np.sort(group[side])))
    return [group for *_, group in queue]
