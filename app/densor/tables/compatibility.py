"""Whether a retrained table still takes every record that its predecessor does."""

from collections.abc import Sequence

from densor.tables.columns.labels import Labels
from densor.tables.columns.left_out import LeftOut
from densor.tables.columns.time import Time
from densor.tables.conditions.regions import AnyColumn

_ANY_VALUE, _NUMBERS, _TRUTH = "any value", "numbers", "true or false"


def refusals(old: Sequence[AnyColumn | LeftOut], new: Sequence[AnyColumn | LeftOut]) -> list[str]:
    successors = {column.name: column for column in new}
    found = []
    for column in old:
        if column.name not in successors:
            found.append(f"column {column.name!r} is gone")
        elif _ANY_VALUE not in (takes := _takes(successors[column.name])) and (
            lost := _takes(column) - takes
        ):
            found.append(f"column {column.name!r} no longer takes {', '.join(sorted(lost))}")
    return found


def _takes(column: AnyColumn | LeftOut) -> set[str]:
    if isinstance(column, LeftOut):
        return {_ANY_VALUE}
    if isinstance(column, Labels):
        return {_NUMBERS, _TRUTH} if column.kind == "boolean" and not column.holds_text else {_ANY_VALUE}
    if not isinstance(column, Time):
        return {_NUMBERS}
    if column.kind == "time":
        return {"times of day"}
    forms = {
        "dates and times with a zone": column.zone or column.kind == "date",
        "dates and times without a zone": not column.zone or column.assumes_zone,
        f"epoch numbers with {column.epoch} to a second": column.epoch,
        "dates with the day first": column.day_first is True,
        "dates with the month first": column.day_first is False,
    }
    return {form for form, is_taken in forms.items() if is_taken}
