"""CSV and TSV, in whatever dialect and encoding they were saved."""

import codecs
import csv
import io
from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import IO, NamedTuple

import clevercsv
import polars as pl
import polars.selectors as cs
import pyarrow as pa
import pyarrow.csv

from densor.schemas.errors import InputError
from densor.tables.io import sheets
from densor.tables.io.encoding import encoding_of

MAX_ROW_BYTES = 1 << 22

_DELIMITERS = set(",;\t|")
_HEAD_BYTES = 1 << 20
_DIALECT_CHARACTERS = 1 << 13

csv.field_size_limit(max(csv.field_size_limit(), _HEAD_BYTES))


class _Shape(NamedTuple):
    encoding: str
    delimiter: str
    rows_above_data: int
    names: list[str]


def read(file: IO[bytes], delimiter: str) -> Iterator[pl.DataFrame]:
    """Every column as text. `delimiter` is the one to expect; the file's own wins."""
    shape = _shape_of(file, delimiter)
    padding = None
    for block in _blocks(file, shape):
        frame = sheets.undo_defuse(sheets.tidy(block))
        padding = sheets.padding(frame) if padding is None else padding
        if stray := set(padding) - set(sheets.padding(frame)):
            raise InputError(f"{min(stray).replace('_', ' ')} has values but no name in the header")
        yield frame.drop(padding)


def _shape_of(file: IO[bytes], expected: str) -> _Shape:
    encoding = encoding_of(file)
    head = codecs.getincrementaldecoder(encoding)().decode(file.read(_HEAD_BYTES))
    file.seek(0)
    delimiter = _delimiter_of(head, expected)
    rows = _rows(head, delimiter)
    header = sheets.find_header(rows)
    return _Shape(encoding, delimiter, header + 1, sheets.column_names(rows[header]))


def _rows(head: str, delimiter: str) -> list[list[str]]:
    reader = csv.reader(io.StringIO(head, newline=""), delimiter=delimiter, skipinitialspace=True)
    return list(islice(reader, sheets.HEAD_ROWS))


def _delimiter_of(head: str, expected: str) -> str:
    # Text full of other delimiters can mislead the sniffer, so a clean file never meets it.
    rows = _rows(head, expected)
    if len({len(row) for row in rows}) == 1 and len(rows[0]) > 1 and not _DELIMITERS & set("".join(rows[0])):
        return expected
    whole_lines = head[:_DIALECT_CHARACTERS].rpartition("\n")[0] or head[:_DIALECT_CHARACTERS]
    dialect = clevercsv.Sniffer().sniff(whole_lines.replace("\0", ""), delimiters=sorted(_DELIMITERS))
    return (dialect and dialect.delimiter) or expected


def _blocks(file: IO[bytes], shape: _Shape) -> Iterator[pl.DataFrame]:
    ragged: list[pyarrow.csv.InvalidRow] = []

    def judge(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.replace(shape.delimiter, "").strip():
            return "skip"
        ragged.append(row)
        return "error"

    block, rows = pl.DataFrame(schema=dict.fromkeys(shape.names, pl.String)), shape.rows_above_data
    try:
        reader = _open(file, shape, judge)
        for block in map(pl.DataFrame, reader):
            rows += block.height
            yield block
    except pa.ArrowInvalid:
        if not ragged:
            raise
        row = ragged[0]
        raise InputError(
            f"row {row.number} has {row.actual_columns} of the header's {row.expected_columns} cells"
            if row.actual_columns < row.expected_columns
            else f"row {row.number} has more cells than the header; quote text that holds {shape.delimiter!r}"
        ) from None
    if block.is_empty():
        yield block
    elif "\n" in block[-1, -1] and not _ends_in_a_quote(file):
        # The parser takes all that follows for one cell, and says nothing.
        raise InputError(f"row {rows} opens a quote that is never closed")


def _ends_in_a_quote(file: IO[bytes]) -> bool:
    file.seek(0)
    tail = deque(iter(partial(file.read, _HEAD_BYTES), b""), maxlen=2)
    return b"".join(tail).rstrip(b" \r\n\0").endswith(b'"')


def _open(file: IO[bytes], shape: _Shape, judge: object) -> Iterable[pa.RecordBatch]:
    reader: Iterable[pa.RecordBatch] = pyarrow.csv.open_csv(
        file,
        pyarrow.csv.ReadOptions(
            use_threads=False,
            block_size=MAX_ROW_BYTES,
            column_names=shape.names,
            skip_rows_after_names=shape.rows_above_data,
            encoding=shape.encoding,
        ),
        pyarrow.csv.ParseOptions(
            delimiter=shape.delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=judge,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(shape.names, pa.string())),
    )
    return reader


def write(frames: Iterable[pl.DataFrame], file: IO[bytes], delimiter: str) -> None:
    for index, frame in enumerate(frames):
        safe = sheets.defuse(sheets.flatten(frame)).with_columns(
            cs.datetime(time_zone=None).dt.to_string("%F %T%.f"),
            cs.datetime(time_zone="*").dt.to_string("%F %T%.f%:z"),
        )
        text = safe.write_csv(include_header=index == 0, separator=delimiter, time_format="%T%.f")
        file.write(text.encode())
