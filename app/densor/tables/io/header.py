"""Which row of a table made for people names the columns, and the names that it gives them."""

import re
from collections.abc import Sequence
from itertools import count
from statistics import mode
from typing import NamedTuple

import polars as pl

from densor.schemas.cancellation import checkpoint
from densor.schemas.errors import InputError
from densor.tables.io import sheets
from densor.tables.text.spelling import is_missing

HEAD_ROWS = 200
"""The header is looked for in this many rows."""

Row = Sequence[str]

_MOST_NOTES = 30
_DECIMAL = re.compile(r"[+-]?\d*[.,]\d+")
_YEAR = re.compile(r"(19|20)\d\d")
_VALUE = re.compile(r"\W*+\d[\d\W]*+([A-Za-z]{1,3}+[\d\W]*+){0,2}")
"""Roughly a number or a date: digits, with at most a few letters as in 1e5, 12 EUR and 31 Jan 2024."""


class Header(NamedTuple):
    row: int
    cells: Row
    furniture: frozenset[tuple[str, ...]]
    """The header, the notes above it and a blank row, each without its empty last cells."""

    @classmethod
    def find(cls, rows: Sequence[Row]) -> "Header":
        rows = [trimmed(row) for row in rows]
        filled = [index for index, row in enumerate(rows) if any(row)]
        if not filled:
            raise InputError("the file is empty")
        index = _below_notes(rows, _below_titles(rows, filled))
        return cls(index, rows[index], frozenset(tuple(_unpadded(row)) for row in [(), *rows[: index + 1]]))

    def names(self) -> list[str]:
        """A column without a name is called after its position."""
        if number := next(filter(_DECIMAL.fullmatch, self.cells), None):
            raise InputError(f"the first row holds the number {number}; add a row of column names above it")
        return distinct([sheets.undefused(name) or sheets.unnamed(at) for at, name in enumerate(self.cells)])

    def is_furniture(self, row: Row) -> bool:
        """Blank, or the header or a note again, as on each page of a report or in files joined end to end."""
        return tuple(_unpadded(trimmed(row))) in self.furniture

    def repeats(self, frame: pl.DataFrame) -> list[int]:
        """Such rows of a trimmed frame. In a lone column, a value like the name is as likely a record."""
        if _count(self.cells) < 2:
            return []
        return sorted(row for cells in self.furniture if cells for row in _equal_rows(frame, cells))

    def check_order(self, frame: pl.DataFrame) -> None:
        """Under a header that comes again in another order, every value would land in the wrong column."""
        names = sorted(self.cells)
        if len(set(names)) < 2 or any(dtype != pl.String for dtype in frame.dtypes):
            return
        for column in frame.columns:
            if (frame := frame.filter(frame[column].is_in(names))).is_empty():
                return
        for row in frame.unique().iter_rows():
            if sorted(row) == names:
                raise InputError("the header comes again in another order; pass the parts as separate files")


def without_rows(frame: pl.DataFrame, rows: Sequence[int]) -> pl.DataFrame:
    return frame.filter(~pl.int_range(pl.len()).is_in(rows)) if rows else frame


def trimmed(row: Row) -> list[str]:
    return [cell.strip(sheets.SPACE) for cell in row]


def distinct(names: Sequence[str]) -> list[str]:
    """A name that comes again gets a number: amount, amount_2."""
    sheets.check_width(len(names))
    taken, result = set(names), []
    numbers = {name: count(2) for name in taken}
    seen: set[str] = set()
    for name in names:
        if name in seen:
            name = next(new for number in numbers[name] if (new := f"{name}_{number}") not in taken)
            taken.add(name)
        seen.add(name)
        result.append(name)
    return result


def _equal_rows(frame: pl.DataFrame, row: Row) -> list[int]:
    checkpoint()
    if len(row) > frame.width:
        return []
    # The last cell is never empty, and nearly always settles it.
    same = frame.to_series(len(row) - 1).cast(pl.String).eq_missing(row[-1])
    for index in range(frame.width if same.any() else 0):
        column, cell = frame.to_series(index), row[index] if index < len(row) else ""
        same &= column.cast(pl.String).eq_missing(cell) if cell else column.is_null()
    return same.arg_true().to_list()


def _unpadded(row: Row) -> Row:
    return row[: next((at for at in range(len(row), 0, -1) if row[at - 1]), 0)]


def _below_titles(rows: Sequence[Row], filled: Sequence[int]) -> int:
    """Titles are short, or stand apart."""
    extents = [len(_unpadded(row)) for row in rows]
    usual_length = mode(len(rows[index]) for index in reversed(filled))
    width = max(extents[index] for index in filled if len(rows[index]) == usual_length)

    def is_title(index: int) -> bool:
        stands_apart = extents[index + 1 : index + 2] == [0]
        return extents[index] < width and (2 * extents[index] <= width or stands_apart)

    return next(index for index in filled if not is_title(index))


def _below_notes(rows: Sequence[Row], first: int) -> int:
    """Notes can be as wide as the table, so a later row wins if it is plainly the better header."""
    for index in range(first + 1, min(first + _MOST_NOTES, len(rows) - 1)):
        row, above = rows[index], rows[first:index]
        if not any(row) or any(map(_VALUE.fullmatch, row)) or any(map(is_missing, filter(None, row))):
            continue
        if not all(_may_be_note(note, row, stands_apart=not any(above[-1])) for note in above):
            continue
        if typed := _columns_of_values(rows[index + 1 :], len(row)):
            if all(row[column] for column in typed):
                return index
        elif all(_is_plainly_note(note, row) for note in above):
            return index
    return first


def _may_be_note(note: Row, header: Row, stands_apart: bool) -> bool:
    if len(note) == len(header) > 1 and not note[0] and all(note[1:]):
        return False  # pandas leaves the name of its index empty.
    if (spare := _count(header) - _count(note)) != 0:
        return spare > 0
    has_value = any(_VALUE.fullmatch(cell) and not _YEAR.fullmatch(cell) for cell in note)
    return stands_apart or has_value or _is_caption(note)


def _is_plainly_note(note: Row, header: Row) -> bool:
    """Above columns of text, a header looks like any record."""
    return _is_caption(note) or 2 * _count(note) <= _count(header)


def _is_caption(row: Row) -> bool:
    """As in `Prepared by:,finance`."""
    return any(cell.endswith(":") for cell in row) and not _unpadded(row)[-1].endswith(":")


def _count(row: Row) -> int:
    return sum(map(bool, row))


def _columns_of_values(rows: Sequence[Row], width: int) -> list[int]:
    columns = ([row[at] for row in rows[:_MOST_NOTES] if at < len(row) and row[at]] for at in range(width))
    return [
        at
        for at, cells in enumerate(columns)
        if 2 * sum(map(bool, map(_VALUE.fullmatch, cells))) > len(cells)
    ]
