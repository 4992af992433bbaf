"""About how many bytes of JSON a row of each answer takes, known before any row is made."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

from densor.tables.events import Events

NUMBER_BYTES = 26
"""A float64 or a timestamp at its longest, with the punctuation around it."""

SCORE_BYTES, REASON_BYTES = 160, 200
REASONS = 5
"""The most that a record gets."""


class RowSizes:
    """`columns` are a table's descriptions of its columns."""

    def __init__(
        self, columns: Sequence[Mapping[str, Any]], names: Sequence[str], events: Events | None
    ) -> None:
        values = {c["name"]: _value_bytes(c) * prod(c.get("shape", ())) for c in columns}
        self.record = sum(len(name) + size for name, size in values.items())
        self.score = SCORE_BYTES + sum(len(name) + 3 for name in names)  # Any column may be `missing`.
        self.history = sum(entity.kept * self.record for entity in events.entities) if events else 1
        self.reasons = REASONS * (REASON_BYTES + 4 * max(map(_value_bytes, columns)))
        self._labels = {
            c["name"]: c.get("label_count", 0) * (_value_bytes(c) + NUMBER_BYTES) for c in columns
        }
        self._most_labels = max(self._labels.values())

    def distributions(self, targets: Sequence[str], quantiles: int) -> int:
        """A target that is not named as in training counts as the largest."""
        summary = 2 * NUMBER_BYTES * (quantiles + 3)
        return SCORE_BYTES + sum(max(self._labels.get(name, self._most_labels), summary) for name in targets)


def _value_bytes(column: Mapping[str, Any]) -> int:
    labels = column.get("labels")
    return 4 + sum(len(str(label)) for label in labels) // len(labels) if labels else NUMBER_BYTES
