"""What tables made for people have in common: blank rows, totals, padding, and formulas."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import polars as pl
import polars.selectors as cs

from densor.schemas.errors import InputError, TooLargeError

MAX_COLUMNS = 16_384
"""As many as an Excel sheet has."""

SPACE = " \t\r\n\0\N{NO-BREAK SPACE}\N{ZERO WIDTH NO-BREAK SPACE}"
"""The last is a byte-order mark, which files joined end to end have in the middle."""

_TAIL_ROWS = 200
_FORMULA = r"'*\s*[=+\-@\t\r]"
_SIGNED_NUMBER = r"^[+-]\p{Sc}?[\d.,' ]*([eE][+-]?\d+)? ?[%\p{Sc}]?$"
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt):?", re.IGNORECASE)


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise TooLargeError(f"the table has {columns:,} columns; at most {MAX_COLUMNS:,} can be read")


def check_names(names: Sequence[str]) -> None:
    check_width(len(names))
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{count} columns are named {name!r}; rename or remove all but one")


def unnamed(index: int) -> str:
    return f"column_{index + 1}"


def padding(frame: pl.DataFrame) -> list[str]:
    """Columns with neither a name nor a value, as a trailing delimiter or a margin leaves them."""
    return [
        column.name
        for index, column in enumerate(frame)
        if column.name == unnamed(index) and column.null_count() == frame.height
    ]


def trim(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(cs.string().str.strip_chars(SPACE).replace("", None))


def tidy(frame: pl.DataFrame) -> pl.DataFrame:
    """Trims text, turns empty text into null and drops blank rows."""
    frame = trim(frame)
    if all(column.has_nulls() for column in frame):
        return frame.filter(pl.any_horizontal(pl.all().is_not_null()))
    return frame


def refusing_totals(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Passes the frames on, then raises if the last row sums up the others, since it is no record."""
    tails: list[pl.DataFrame] = []
    for frame in frames:
        tails = [*tails[-1:], frame.tail(_TAIL_ROWS)]
        yield frame
    if _ends_in_totals(pl.concat(tails)):
        raise InputError("the last row holds totals; remove it")


def _ends_in_totals(tail: pl.DataFrame) -> bool:
    if tail.height < 3:
        return False
    filled = [column for column in tail if column[-1] is not None]
    label = filled[0]
    if not _TOTAL.fullmatch(str(label[-1])) or label[-1] in label[:-1]:
        return False
    has_new_gaps = any(column[-1] is None and column.null_count() == 1 for column in tail)
    numbers = (column.cast(pl.Float64, strict=False).fill_null(0) for column in filled)
    return has_new_gaps or any(column[-1] >= 0.999 * float(column[:-1].sum()) > 0 for column in numbers)


def flatten(frame: pl.DataFrame) -> pl.DataFrame:
    """Puts into text whatever a cell cannot hold: nested values as JSON, bytes as hex, durations as ISO."""
    nested = [
        pl.Series(column.name, [None if cell is None else _as_json(cell) for cell in column.to_list()])
        for column in frame
        if column.dtype.is_nested()
    ]
    return frame.with_columns(
        *nested,
        cs.binary().bin.encode("hex"),
        cs.duration().dt.to_string(),
        cs.by_dtype(pl.Categorical, pl.Enum).cast(pl.String),
    )


def _as_json(cell: object) -> str:
    return json.dumps(cell, ensure_ascii=False, default=str)


def defuse(frame: pl.DataFrame) -> pl.DataFrame:
    """Puts an apostrophe before names and text that a spreadsheet would run as a formula."""
    names = pl.Series(frame.columns, dtype=pl.String)
    columns = (_defused(column) if column.dtype == pl.String else column for column in frame)
    return pl.DataFrame(dict(zip(_defused(names), columns, strict=True)))


def _defused(text: pl.Series) -> pl.Series:
    if not (suspect := text.str.contains(f"^{_FORMULA}")).any():
        return text
    return ("'" + text).zip_with((suspect & ~text.str.contains(_SIGNED_NUMBER)).fill_null(False), text)


def undefused(name: str) -> str:
    return re.sub(f"^'({_FORMULA})", r"\1", name)


def undo_defuse(frame: pl.DataFrame) -> pl.DataFrame:
    """Reads back the text that `defuse` was given."""
    marked = frame.select(cs.string().str.starts_with("'").any())
    names = [column.name for column in marked if column.item()]
    return frame.with_columns(cs.by_name(names).str.replace(f"^'({_FORMULA})", "$1")) if names else frame
