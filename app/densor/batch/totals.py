"""What some rows held, added up over a job."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

_MOST_LISTED = 10


@dataclass
class Totals:
    rows: int = 0
    anomalies: int = 0
    unseen: Counter[str] = field(default_factory=Counter)
    missing: set[str] = field(default_factory=set)
    extra: set[str] = field(default_factory=set)
    filled: int = 0

    def add(self, other: "Totals") -> None:
        self.rows += other.rows
        self.anomalies += other.anomalies
        self.filled += other.filled
        self.unseen += other.unseen
        self.missing |= other.missing
        self.extra |= other.extra

    def notices(self) -> Iterator[str]:
        if self.extra:
            yield f"Not known to the model, so passed on unused: {_listed(sorted(self.extra))}."
        if self.missing:
            yield f"Not in the file, so treated as unobserved: {_listed(sorted(self.missing))}."
        if self.unseen:
            counts = [f"{rows:,} in {name}" for name, rows in self.unseen.most_common()]
            yield f"Values that were rare or absent in training: {_listed(counts)}."


def _listed(items: list[str]) -> str:
    more = len(items) - _MOST_LISTED
    return ", ".join(items[:_MOST_LISTED]) + (f" and {more:,} more" if more > 0 else "")
