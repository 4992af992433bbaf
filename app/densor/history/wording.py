"""Summaries in plain terms."""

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
