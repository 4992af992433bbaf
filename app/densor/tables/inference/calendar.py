"""Finds the columns that only move with the calendar or the row order, whose next values are always new."""

import re
from collections.abc import Sequence

import numpy as np

from densor.schemas.layout import Cells, Floats
from densor.tables.columns.base import Column
from densor.tables.columns.labels import Labels
from densor.tables.columns.number import Number
from densor.tables.columns.time import Time
from densor.tables.inference.headers import names_a_period
from densor.tables.text.dates import DAY

_YEAR = r"(?:19|20)[0-9]{2}"
_PERIOD = re.compile(
    rf"(?i)[a-z]{{0,2}} ?{_YEAR}(?:[-/._ ]?[a-z]{{1,2}}[0-9]{{1,2}}|[-/._ ][0-9]{{1,4}}|0[1-9]|1[0-2])?"
    rf"|(?:[a-z]{{1,2}}[0-9]{{1,2}}[-/. ]?|[0-9]{{1,2}}[-/. ]){_YEAR}"
    r"|fy ?[0-9]{2}(?:[-/ ]?\w{2})?|[qh][1-4][-/ ](?:fy)?[0-9]{2}"
)
_MONTH_AND_YEAR = re.compile(
    rf"([^\W\d]{{3,}})\.?[-/ ](?:de )?(?:{_YEAR}|[0-9]{{2}})|{_YEAR}[-/ ]([^\W\d]{{3,}})"
)
_STRETCHES, _LEAST_ROWS = 20, 200
_LONGEST_LOG = 30 * 365 * DAY
"""Dates that span more, such as births, do not say when the rows were written."""


def why_calendar(columns: Sequence[Column], spread: Cells, head: Cells) -> dict[int, str]:
    """`spread` has rows from all over the table and `head` its first ones, both in the table's order."""
    times = {
        index: column.ordinary(spread[index])
        for index, column in enumerate(columns)
        if isinstance(column, Time) and column.kind != "time" and column.high - column.low < _LONGEST_LOG
    }
    found = {}
    for index, column in enumerate(columns):
        values, why = spread[index], None
        if isinstance(column, Number):
            why = _about_number(column, values, head, index)
        elif isinstance(column, Labels) and column.kind == "category":
            why = _about_labels(column, values)
        for other, when in times.items():
            if (
                not why
                and column.kind != "boolean"
                and not isinstance(column, Time)
                and _follows(column, values, when)
            ):
                why = f"moves with {columns[other].name}"
        if why:
            found[index] = why
    return found


def _about_number(column: Number, values: Floats, head: Cells, index: int) -> str | None:
    is_named, distinct = names_a_period(column.name), len(np.unique(values))
    if (
        column.step == 1
        and column.low >= 1950
        and 1990 <= column.high <= 2100
        and column.high - column.low <= 30
    ):
        is_full = 2 * distinct > column.high - column.low and (distinct > 1 or column.low % 10 > 0)
        if is_named or is_full:
            return "a year"
    if _is_running_total(head, index):
        return "a running total"
    values = values[~np.isnan(values)]
    if len(values) < _LEAST_ROWS or not (_rises(values) or _rises(-values)):
        return None
    # A file that is sorted by an amount rises too, but fastest in its tails.
    line = np.linspace(values[0], values[-1], len(values))
    is_steady = abs(values - line).max() < 0.15 * np.ptp(values) and distinct >= min(
        _LEAST_ROWS, len(values) / 5
    )
    return "moves with the row order" if is_steady or is_named else None


def _about_labels(column: Labels, values: Floats) -> str | None:
    if column.labels and all(_is_period(str(label)) for label in column.labels):
        return "a period"
    in_runs = len(values) >= _LEAST_ROWS and _in_runs(values)
    return "moves with the row order" if in_runs and names_a_period(column.name) else None


def are_periods(distinct: Sequence[object]) -> bool:
    """Whole numbers such as 202401, which would otherwise be a quantity with gaps."""
    return len(distinct) > 1 and all(
        re.fullmatch(f"{_YEAR}(0[1-9]|1[0-2])", str(value)) for value in distinct
    )


def _is_period(label: str) -> bool:
    if found := _MONTH_AND_YEAR.fullmatch(label):
        from densor.tables.text.locales import month_number

        return month_number(found[1] or found[2]) is not None
    return bool(_PERIOD.fullmatch(label))


def _is_running_total(head: Cells, index: int) -> bool:
    """Whether it changes by another column's size from row to row, oldest first or newest first."""
    changes = abs(np.diff(head[index]))
    if (changes > 0).sum() < 0.5 * _LEAST_ROWS:
        return False
    others = np.delete(abs(head), index, axis=0)
    # Statements put credits and debits in two columns, so any column may explain a row.
    is_small = np.median(changes) < 0.2 * np.nanstd(head[index])
    return bool(is_small) and any(
        np.isclose(sizes, changes, rtol=1e-7, atol=1e-9).any(axis=0)[changes > 0].mean() > 0.9
        for sizes in (others[:, 1:], others[:, :-1])
    )


def _follows(column: Column, values: Floats, when: Floats) -> bool:
    known = ~np.isnan(values) & ~np.isnan(when)
    values, when = values[known], when[known]
    if len(values) < _LEAST_ROWS or len(np.unique(when)) < _STRETCHES // 2:
        return False
    values = values[np.lexsort([values, when])]
    # Ages fall as dates rise, and are quantities all the same.
    return _rises(values) if column.ordered else _in_runs(values)


def _rises(values: Floats) -> bool:
    """Whether its place in the sequence says nearly all about a value's rank, and later means higher."""
    stretches = values[: len(values) // _STRETCHES * _STRETCHES].reshape(_STRETCHES, -1)
    if (np.diff(np.median(stretches, axis=1)) < 0).any():
        return False
    ranks = np.sort(values).searchsorted(stretches)
    return bool(ranks.var(axis=1).mean() < 0.1 * ranks.var())


def _in_runs(values: Floats) -> bool:
    """Whether each label has a stretch of its own, and none returns."""
    distinct = len(np.unique(values))
    return bool(2 < distinct < len(values) / 10 and np.count_nonzero(np.diff(values)) < 2 * distinct)
