"""Whether a retrained table still takes every record that its predecessor does."""

from collections.abc import Sequence

from densor.tables.columns.base import Column
from densor.tables.columns.left_out import LeftOut


def refusals(old: Sequence[Column | LeftOut], new: Sequence[Column | LeftOut]) -> list[str]:
    successors = {column.name: column for column in new}
    found = []
    for column in old:
        if column.name not in successors:
            found.append(f"column {column.name!r} is gone")
        elif (takes := successors[column.name].takes) and (lost := (column.takes or {"any value"}) - takes):
            found.append(f"column {column.name!r} no longer takes {', '.join(sorted(lost))}")
    return found
