"""What a network is told of a label besides its class.

A looked-up value is hidden from the network, like any derived one. But a product's category says more about
its price than five rows of that product can, so the key carries the features of what it looks up.
"""

from collections.abc import Sequence

import numpy as np

from densor.schemas.layout import Floats
from densor.tables.columns.labels import Labels
from densor.tables.columns.number import Number
from densor.tables.relations.base import Columns, Relation
from densor.tables.relations.lookup import Lookup

_MOST_LABELS = 64


def hints(key: int, columns: Columns, relations: Sequence[Relation]) -> tuple[tuple[float, ...], ...]:
    """For each class of the key, the mean over its labels."""
    column = columns[key]
    if not isinstance(column, Labels) or any(relation.result == key for relation in relations):
        return ()
    labels = len(column.labels)
    features = _looked_up(key, np.arange(labels, dtype=np.float64), columns, relations)
    if not features:
        return ()
    by_class = np.zeros((column.classes, sum(map(len, features))))
    np.add.at(
        by_class, column.grouping.of_cell[:labels], (np.vstack(features) * column.grouping.share[:labels]).T
    )
    return tuple(map(tuple, by_class.round(4).tolist()))


def _looked_up(key: int, cells: Floats, columns: Columns, relations: Sequence[Relation]) -> list[Floats]:
    features = []
    for lookup in (r for r in relations if isinstance(r, Lookup) and r.key == key):
        result = columns[lookup.result]
        values = lookup.cells[np.fmin(cells, len(lookup.table)).astype(np.intp)]
        if isinstance(result, Number):
            is_known = np.isfinite(values)
            features.append((is_known * result.to_z(np.where(is_known, values, 0)).clip(-4, 4))[None])
        elif isinstance(result, Labels) and len(result.labels) <= min(_MOST_LABELS, len(lookup.table) - 1):
            features.append((values == np.arange(len(result.labels))[:, None]).astype(np.float64))
        features += _looked_up(lookup.result, values, columns, relations)
    return features
