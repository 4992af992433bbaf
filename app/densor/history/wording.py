"""Summaries in plain terms."""

from typing import Any

import numpy as np

from densor.schemas.layout import Floats
from densor.tables.columns.number import Number
from densor.tables.events import Summary
from densor.tables.table import Table
from densor.tables.text.dates import DAY

_UNITS = {"year": 365 * DAY, "day": DAY, "hour": 3600, "minute": 60, "second": 1}

_NAMES = {
    "earlier": "earlier events",
    "last gap": "last gap",
    "usual gap": "usual gap",
    "last hour": "hour of the last event",
    "usual": "usual {column}",
    "spread": "spread of {column}",
    "last": "last {column}",
    "commonest": "commonest {column}",
    "time left": "time left",
    "gap": "time since the last event",
    "time left now": "time left now",
    "next": "next event",
    "count": "events in the last {window}",
    "deviation": "{column} against the usual",
    "recent": "highest {column} of the last {window}",
    "seen": "earlier events with this {column}",
    "distinct": "values of {column} in the last {window}",
    "partner seen": "earlier events with this {column}",
    "partners": "values of {column} in the last {window}",
    "repeat": "repeats of this record",
    "known share": "share of known anomalies over {duration}",
    "known run": "known anomalies in a row",
    "known since": "days since a first known anomaly",
}

_NEW = "This {entity} has no earlier event to compare with."
_WHEN_NONE = {
    "seen": "This is the first time that this {entity} has this {column}.",
    "partner seen": "This is the first time that this {entity} is at this {column}.",
    "known since": "This {entity} has no recent known anomaly.",
}
_SENTENCES = {
    "gap": "The time since this {entity}'s last event is {value}",
    "count": "The count of this {entity}'s events in the last {window} is {value}",
    "recent": "This {entity}'s highest {column} of the last {window} is {value} times its usual",
    "seen": "The count of this {entity}'s earlier events with this {column} is {value}",
    "partner seen": "The count of this {entity}'s earlier events at this {column} is {value}",
    "distinct": "The count of different values of {column} for this {entity} in the last {window} is {value}",
    "partners": "The count of different values of {column} at this {entity} in the last {window} is {value}",
    "repeat": "This repeats an earlier record of this {entity}. The count of such records is {value}",
    "known share": "Known anomalies are {value} of this {entity}'s labelled events over {duration}",
    "known run": "The count of known anomalies in a row at this {entity} is {value}",
    "known since": "Known anomalies at this {entity} go back {value} days",
}


def duration(seconds: float) -> str:
    unit = next((unit for unit, size in _UNITS.items() if seconds >= size), "second")
    count = round(seconds / _UNITS[unit])
    return f"{count} {unit}{'s' * (count != 1)}"


def subject_of(table: Table, summary: Summary) -> str:
    """The column, or the other entity, that a summary is about."""
    assert table.events is not None
    is_partner = summary.kind.startswith("partner")
    return table.events.entities[summary.column].name if is_partner else table.columns[summary.column].name


def name_of(table: Table, summary: Summary) -> str:
    assert table.events is not None
    span = duration(summary.window)
    words = _NAMES[summary.kind].format(
        column=subject_of(table, summary), window=span.removeprefix("1 "), duration=span
    )
    return f"{table.events.entities[summary.entity].name}: {words}"


def retold(table: Table, record: Floats, reasons: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """One record's reasons, in terms of its history. An amount that is high for its entity is one reason."""
    assert table.events is not None
    told: dict[str, dict[str, Any]] = {}
    for reason in reasons:
        index = table.names.index(reason["column"])
        summary = table.events.summaries[index - len(table.columns)] if table.columns[index].summary else None
        if summary is None or summary.kind == "deviation":
            reason = _against_usual(
                table, record, summary.column if summary else index, reason, bool(summary)
            )
        else:
            reason = reason | {"text": _sentence(table, summary, record[index], reason["expected"])}
        told.setdefault(reason["column"], reason)
    return list(told.values())


def _against_usual(
    table: Table, record: Floats, index: int, reason: dict[str, Any], replaces: bool
) -> dict[str, Any]:
    assert table.events is not None
    place, column = table.events.place("usual", 0, index), table.columns[index]
    if place is None or not np.isfinite(record[place] + record[index]):
        return reason
    assert isinstance(column, Number)
    value, usual = column.to_values(np.array([record[index], *column.snap(record[[place]])]))
    whose = f"this {table.entities[0]}'s usual"
    if not replaces:
        return reason | {"text": f"{reason['text'][:-1]}, and {whose} {column.name} is {usual:.10g}."}
    times = f"{value / usual:.1f} times" if value > usual > 0 else "against"
    text = f"{column.name} is {value:.10g}, {times} {whose} {usual:.10g}."
    return reason | {"column": column.name, "value": value, "expected": usual, "text": text}


def _sentence(table: Table, summary: Summary, value: float, expected: Any) -> str:
    assert table.events is not None
    entity, span = table.entities[summary.entity], duration(summary.window)
    words = {
        "entity": entity,
        "column": subject_of(table, summary),
        "window": span.removeprefix("1 "),
        "duration": span,
    }
    if np.isnan(value) or (value == 0 and summary.kind in _WHEN_NONE):
        return (_NEW if np.isnan(value) else _WHEN_NONE[summary.kind]).format(**words)
    # A known anomaly speaks for itself.
    is_plain = expected is None or summary.kind.startswith("known")
    usual = "" if is_plain else f"; {_amount(table, summary, expected)} would be usual"
    return _SENTENCES[summary.kind].format(value=_amount(table, summary, value), **words) + f"{usual}."


def _amount(table: Table, summary: Summary, value: float) -> str:
    assert table.events is not None
    if summary.kind == "gap":
        unit = DAY if table.events.gap_in_days else table.columns[table.events.time].step
        return duration(value * unit) if value else f"under {duration(unit)}"
    return f"{value:.0%}" if summary.kind == "known share" else f"{value + (summary.kind == 'recent'):,.3g}"
