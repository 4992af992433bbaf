"""CSV and TSV, in whatever dialect and encoding they were saved. One pass, so a pipe will do."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import chain, islice
from typing import IO

import polars as pl
import polars.selectors as cs
import pyarrow as pa
import pyarrow.csv

from densor.schemas.cancellation import CancelledError
from densor.schemas.errors import InputError
from densor.tables.io import sheets
from densor.tables.io.budget import CELL_BYTES, Budget
from densor.tables.io.encoding import text_pieces
from densor.tables.io.header import HEAD_ROWS, Header, without_rows

MAX_ROW_CHARACTERS = 1 << 22

_DELIMITERS = set(",;\t|")
_BLOCK_CHARACTERS = 1 << 21
_HEAD_CHARACTERS = 1 << 20
_DIALECT_CHARACTERS = 1 << 13
_LATE_CHARACTERS = 1 << 14
_SKIPPED_ROW_BYTES = 512
"""Each costs a call into Python, which takes as long as parsing this many bytes."""


def read(file: IO[bytes], delimiter: str, budget: Budget) -> Iterator[pl.DataFrame]:
    """Every column as text. `delimiter` is the one to expect; the file's own wins."""
    return sheets.refusing_totals(_read(file, delimiter, budget))


def _read(file: IO[bytes], delimiter: str, budget: Budget) -> Iterator[pl.DataFrame]:
    pieces, head = text_pieces(file), ""
    while len(head) < _HEAD_CHARACTERS and (piece := next(pieces, None)) is not None:
        head += piece
    delimiter = _delimiter_of(head, delimiter)
    rows, ends = _rows(head, delimiter)
    header = Header.find(rows)
    names, start, padding = header.names(), ends[header.row], None
    for line, block in _blocks(chain([head[start:]], pieces), delimiter, 1 + _count_lines(head[:start])):
        frame = sheets.tidy(_parse(block, line, delimiter, header, names, budget))
        frame = without_rows(frame, header.repeats(frame))
        header.check_order(frame)
        budget.spend(rows=frame.height)
        padding = sheets.padding(frame) if padding is None else padding
        if stray := [name for name in padding if frame[name].null_count() < frame.height]:
            raise InputError(f"{stray[0].replace('_', ' ')} has values but no name in the header")
        yield sheets.undo_defuse(frame.drop(padding))


def _rows(head: str, delimiter: str) -> tuple[list[list[str]], list[int]]:
    """The first rows, and where each ends."""
    text, rows, ends = io.StringIO(head, newline=""), [], []
    # The module refuses a very long cell, which can only lie below the header.
    with suppress(csv.Error):
        for row in islice(csv.reader(text, delimiter=delimiter, skipinitialspace=True), HEAD_ROWS):
            rows.append(row)
            ends.append(text.tell())
    if head.strip() and not rows:
        raise InputError("the first row is too long to hold column names")
    sheets.check_width(max(map(len, rows), default=0))
    return rows, ends


def _delimiter_of(head: str, expected: str) -> str:
    # Text full of other delimiters can mislead the sniffer, so a clean file never meets it.
    with suppress(InputError):
        rows, _ = _rows(head, expected)
        is_even = len({len(row) for row in rows}) == 1 and len(rows[0]) > 1
        if is_even and not _DELIMITERS & set("".join(rows[0])):
            return expected

    import clevercsv  # It takes a fifth of a second to import.

    whole_lines = head[:_DIALECT_CHARACTERS].rpartition("\n")[0] or head[:_DIALECT_CHARACTERS]
    dialect = clevercsv.Sniffer().sniff(whole_lines.replace("\0", ""), delimiters=sorted(_DELIMITERS))
    return (dialect and dialect.delimiter) or expected


def _blocks(pieces: Iterable[str], delimiter: str, line: int) -> Iterator[tuple[int, str]]:
    """Whole rows, with the number of their first line. There is at least one block."""
    text = ""
    for piece in pieces:
        text += piece
        if len(text) < _BLOCK_CHARACTERS:
            continue
        if end := _end_of_rows(text, delimiter):
            block, text = text[:end], text[end:]
            yield line, block
            line += _count_lines(block)
        elif len(text) > MAX_ROW_CHARACTERS:
            raise InputError(f"line {line} starts a row of over 4 MB, or opens a quote that is never closed")
    text += "\n"
    if (end := _end_of_rows(text, delimiter)) < len(text):
        raise InputError(f"line {line + _count_lines(text[:end])} opens a quote that is never closed")
    yield line, text


def _end_of_rows(text: str, delimiter: str) -> int:
    """Just past the last line end that is not inside a quoted cell."""
    if '"' not in text:
        return max(text.rfind("\n"), text.rfind("\r")) + 1
    # A lone quote in the middle or at the end of a cell never opens one, so the scan can start after it.
    lone_quote = re.compile(rf'[^"{delimiter}\r\n]"(?=[^"])')
    late = lone_quote.search(text, max(0, text.rfind('"') - _LATE_CHARACTERS))
    whole_rows = _whole_rows(delimiter)
    match = (late and whole_rows.match(text, late.end())) or whole_rows.match(text)
    return match.end() if match else 0


@cache
def _whole_rows(delimiter: str) -> re.Pattern[str]:
    """As in Arrow's parser, a quote opens a cell only at the cell's start."""
    within_a_cell = rf"[^{delimiter}\r\n]"
    quoted, literal = rf'(?<!{within_a_cell})"[^"]*+(?:""[^"]*+)*+"', rf'(?<={within_a_cell})"'
    return re.compile(rf'(?:(?:[^"\r\n]++|{quoted}|{literal})*+[\r\n]++)++')


def _count_lines(text: str) -> int:
    return text.count("\n") or text.count("\r")


def _parse(
    block: str, line: int, delimiter: str, header: Header, names: list[str], budget: Budget
) -> pl.DataFrame:
    faults: list[BaseException] = []

    def judge(row: pyarrow.csv.InvalidRow) -> str:
        """For a row of another length. Arrow would swallow an exception."""
        try:
            budget.spend(_SKIPPED_ROW_BYTES)
            with suppress(csv.Error):
                if header.is_furniture(next(csv.reader([row.text], delimiter=delimiter), [])):
                    return "skip"
            raise _ragged(row, line + _lines_before(row.text, block), delimiter)
        except (InputError, CancelledError, KeyboardInterrupt, SystemExit) as fault:
            faults.append(fault)
            return "error"

    data = block.encode()
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True, invalid_row_handler=judge),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid as error:
        raise faults[0] if faults else error from None
    budget.spend(max(len(data), CELL_BYTES * table.num_rows * len(names)))
    return pl.DataFrame(table)


def _lines_before(row: str, block: str) -> int:
    lines, row = (re.sub(r"\r\n?", "\n", f"\n{text}\n") for text in (block, row))
    return lines.count("\n", 0, max(0, lines.find(row)))


def _ragged(row: pyarrow.csv.InvalidRow, line: int, delimiter: str) -> InputError:
    if row.actual_columns < row.expected_columns:
        return InputError(
            f"line {line} has {row.actual_columns} of the header's {row.expected_columns} cells"
        )
    return InputError(f"line {line} has more cells than the header; quote text that holds {delimiter!r}")


def write(frames: Iterable[pl.DataFrame], file: IO[bytes], delimiter: str) -> None:
    for index, frame in enumerate(frames):
        safe = sheets.defuse(sheets.flatten(frame)).with_columns(
            cs.datetime(time_zone=None).dt.to_string("%F %T%.f"),
            cs.datetime(time_zone="*").dt.to_string("%F %T%.f%:z"),
        )
        text = safe.write_csv(include_header=index == 0, separator=delimiter, time_format="%T%.f")
        file.write(text.encode())
