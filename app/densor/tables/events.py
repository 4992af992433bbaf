"""What a model of events knows about history: whose it is, and how it is summed up.

The summaries are further columns of the table, after its own. They are computed, never read from a record.
"""

from functools import cached_property
from typing import Literal

import numpy as np

from densor.schemas.frozen import Frozen
from densor.schemas.layout import Cells, Floats

MOST_ENTITIES, MOST_TRACKED = 3, 6

FREE_EXCESS = 2.3
"""One event in a hundred is past it."""
DEVIATION_WEIGHT, COUNT_WEIGHT = 40.0, 10.0
"""They let history outweigh the other signals, and were chosen on the week before the card benchmark's test
week. There are several counts, so each says less."""

ContextKind = Literal["earlier", "last gap", "usual gap", "last hour", "usual", "spread", "last", "commonest"]
"""Of earlier events alone. The density is conditional on them."""

TimingKind = Literal["time left", "gap", "time left now", "next"]
"""What lets a history be drawn to its end. All but the gap look ahead, so a score is never told them."""

OutcomeKind = Literal[
    "count", "deviation", "recent", "seen", "distinct", "partner seen", "partners", "repeat",
    "known share", "known run", "known since",
]  # fmt: skip
"""Of the record against its history. They count towards risk, and nothing is conditional on them."""

LATER, AT_ONCE, NEVER = range(3)
"""When the next event comes."""


class Summary(Frozen):
    kind: ContextKind | TimingKind | OutcomeKind
    entity: int = 0
    column: int = 0
    """One of the table's columns or, for a partner, another entity."""
    window: float = 0.0
    """In seconds."""
    tail: tuple[float, float] | None = None
    """For one that is suspect when high: where its top tenth starts, and an exponential tail's scale."""


class Entity(Frozen):
    name: str
    kept: int
    """Only so many of its latest events count."""
    count: int
    """How many there were in training."""


class Events(Frozen):
    entities: tuple[Entity, ...]
    """The first owns the sequence."""
    time: int
    key: str | None = None
    """A column that tells records apart, so that a corrected one replaces the first."""
    label: tuple[str, str | None] | None = None
    """The column of known anomalies and the value that marks one, if labels count in history."""
    label_delay: float = 0.0
    horizon: float
    """Older events do not count."""
    gap_in_days: bool
    tracked: tuple[int, ...]
    """The columns whose values history keeps."""
    summaries: tuple[Summary, ...] = ()
    mean_length: float
    weekdays: tuple[float, ...]
    """How busy each is, from Monday, as a share of the busiest."""

    @cached_property
    def firsts(self) -> list[int]:
        """The place of each entity's first summary."""
        owners = [summary.entity for summary in self.summaries]
        return [owners.index(entity) - len(owners) for entity in range(len(self.entities))]

    @cached_property
    def _tails(self) -> Floats:
        """Each summary's start, unit and weight."""
        rows = [
            (*(s.tail or (np.inf, 1)), DEVIATION_WEIGHT if s.kind == "deviation" else COUNT_WEIGHT)
            for s in self.summaries
        ]
        return np.array(rows).T[..., None]

    def excess(self, cells: Cells) -> Floats:
        """The network finds a 25th card in a day likely, given the other 24. This does not."""
        values, (start, unit, weight) = cells[-len(self.summaries) :], self._tails
        values = np.where(np.isfinite(values), values, -np.inf)
        return np.asarray(weight * ((values - start) / unit - FREE_EXCESS).clip(0, 1e6))

    def place(self, kind: str, entity: int = 0, column: int | None = None) -> int | None:
        """Of a summary among the table's columns, counted from their end."""
        for index, summary in enumerate(self.summaries):
            if (summary.kind, summary.entity) == (kind, entity) and column in (None, summary.column):
                return index - len(self.summaries)
        return None
