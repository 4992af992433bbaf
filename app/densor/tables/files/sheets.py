"""What tables made for people have in common: title rows, blank rows, padding, and formulas."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from statistics import mode

import polars as pl
import polars.selectors as cs

from densor.schemas.errors import InputError

HEAD_ROWS = 200
"""The header is looked for in this many rows."""

Row = Sequence[str]

_FORMULA = r"\s*[=+\-@\t\r]"
_SIGNED_NUMBER = r"^[+-]\p{Sc}?[\d.,' ]*([eE][+-]?\d+)? ?[%\p{Sc}]?$"
_DECIMAL = re.compile(r"[+-]?\d*[.,]\d+")


def find_header(rows: Sequence[Row]) -> int:
    """The index of the row that names the columns. Titles above it are short, or stand apart."""
    extents = [_extent(row) for row in rows]
    filled = [index for index, extent in enumerate(extents) if extent]
    if not filled:
        raise InputError("the file is empty")
    usual_length = mode(len(rows[index]) for index in reversed(filled))
    width = max(extents[index] for index in filled if len(rows[index]) == usual_length)

    def is_title(index: int) -> bool:
        stands_apart = extents[index + 1 : index + 2] == [0]
        return extents[index] < width and (2 * extents[index] <= width or stands_apart)

    return next(index for index in filled if not is_title(index))


def _extent(row: Row) -> int:
    return max((index + 1 for index, cell in enumerate(row) if cell.strip()), default=0)


def column_names(header: Row) -> list[str]:
    """Trimmed and checked. A column without a name is called after its position."""
    names = [cell.strip().lstrip("\ufeff") for cell in header]
    if number := next(filter(_DECIMAL.fullmatch, names), None):
        raise InputError(f"the first row holds the number {number}; add a row of column names above it")
    names = [re.sub(f"^'({_FORMULA})", r"\1", name) or _unnamed(index) for index, name in enumerate(names)]
    check_distinct(names)
    return names


def check_distinct(names: Sequence[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{count} columns are named {name!r}; rename or remove all but one")


def _unnamed(index: int) -> str:
    return f"column_{index + 1}"


def padding(frame: pl.DataFrame) -> list[str]:
    """Columns with neither a name nor a value, as a trailing delimiter or a margin leaves them."""
    return [
        column.name
        for index, column in enumerate(frame)
        if column.name == _unnamed(index) and column.null_count() == frame.height
    ]


def tidy(frame: pl.DataFrame) -> pl.DataFrame:
    """Trims text, turns empty text into null and drops blank rows."""
    text = cs.string().str.strip_chars()
    frame = frame.with_columns(pl.when(text != "").then(text))
    if all(column.has_nulls() for column in frame):
        return frame.filter(pl.any_horizontal(pl.all().is_not_null()))
    return frame


def flatten(frame: pl.DataFrame) -> pl.DataFrame:
    """Puts into text whatever a cell cannot hold: lists and structs as JSON, durations as ISO 8601."""
    nested = [
        pl.Series(column.name, [None if cell is None else _as_json(cell) for cell in column.to_list()])
        for column in frame
        if column.dtype.is_nested()
    ]
    return frame.with_columns(
        *nested, cs.duration().dt.to_string(), cs.by_dtype(pl.Categorical, pl.Enum).cast(pl.String)
    )


def _as_json(cell: object) -> str:
    return json.dumps(cell, ensure_ascii=False, default=str)


def defuse(frame: pl.DataFrame) -> pl.DataFrame:
    """Puts an apostrophe before names and text that a spreadsheet would run as a formula."""
    text = cs.string()
    is_formula = text.str.contains(f"^{_FORMULA}") & ~text.str.contains(_SIGNED_NUMBER)
    defused = pl.when(is_formula).then("'" + text).otherwise(text).name.keep()
    names = pl.DataFrame({"names": frame.columns}).select(defused).to_series()
    return frame.with_columns(defused).rename(dict(zip(frame.columns, names, strict=True)))


def undo_defuse(frame: pl.DataFrame) -> pl.DataFrame:
    """Reads back the text that `defuse` was given."""
    marked = frame.select(cs.string().str.starts_with("'").any())
    names = [column.name for column in marked if column.item()]
    return frame.with_columns(cs.by_name(names).str.replace(f"^'({_FORMULA})", "$1"))
