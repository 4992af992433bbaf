"""Excel workbooks."""

import io
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterable
from contextlib import closing, suppress
from datetime import date, datetime
from typing import IO, Any

import polars as pl
import polars.selectors as cs
import psutil
import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

from densor.schemas.cancellation import checkpoint
from densor.schemas.errors import InputError, TooLargeError
from densor.tables.io import sheets
from densor.tables.io.budget import Budget
from densor.tables.io.sheets import MAX_COLUMNS

MAX_ROWS = 1_048_575
MAX_CHARACTERS = 32_767

_LARGEST_EXACT = 10**15 - 1
_DATE_FORMATS = {pl.Date: "yyyy-mm-dd", pl.Datetime: "yyyy-mm-dd hh:mm:ss", pl.Time: "hh:mm:ss"}
_FIRST_DAY = date(1900, 3, 1)
"""Excel has no dates before 1900, and takes 1900 for a leap year."""
_LAST_MOMENT = datetime(9999, 12, 31, 23, 59, 59)
"""Anything later rounds to the year 10000."""

_MOST_XML_BYTES = 2_000_000_000
"""Past this, Python's zipfile needs ZIP64, with which Excel may call the file damaged."""

_SHEET = re.compile(r"xl/(work|chart)sheets/[^/]+\.xml")
_PARSER = (sys.executable, "-P", "-m", "densor.tables.io.workbook")
_WATCH_SECONDS = 0.02
_IDLE_PARSER_BYTES = 256 << 20
_MEMORY_PER_BYTE = 8
"""Parsing an ordinary sheet takes about five times the size of its XML."""
_LEAST_XML_BYTES, _SPARSENESS = 100 << 20, 6
"""Empty cells and repeated text take memory but no XML, so a user's own file is allowed this much more."""


def read(file: IO[bytes], budget: Budget) -> pl.DataFrame:
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(file, copy)
        try:
            xml_bytes = sum(member.file_size for member in _members(copy))
        except zipfile.BadZipFile:
            raise InputError("not a readable Excel workbook") from None
        budget.check(xml_bytes)
        allowed = min(budget.max_bytes, _LEAST_XML_BYTES + _SPARSENESS * xml_bytes)
        copy.seek(0)
        copy.flush()
        return _parse(copy, _IDLE_PARSER_BYTES + _MEMORY_PER_BYTE * allowed)


def count_sheets(file: IO[bytes]) -> int:
    with suppress(zipfile.BadZipFile):
        return sum(bool(_SHEET.fullmatch(member.filename)) for member in _members(file))
    return 0


def _members(file: IO[bytes]) -> list[zipfile.ZipInfo]:
    with zipfile.ZipFile(file) as archive:
        return archive.infolist()


def _parse(file: IO[bytes], most_memory: float) -> pl.DataFrame:
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    with subprocess.Popen(
        _PARSER, stdin=file, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=environment
    ) as parser:
        try:
            output, errors = _watch(parser, most_memory)
        finally:
            parser.kill()
    if parser.returncode == 0:
        return pl.read_ipc_stream(io.BytesIO(output))
    if parser.returncode != 1:
        raise TooLargeError(
            "a sheet spans too many cells to read; delete any that lie far from the table "
            "(Ctrl+End goes to the last), or save it as CSV",
            type="too_large",
        )
    if output:
        raise InputError(output.decode())
    raise ValueError(errors.decode(errors="replace").strip().rpartition("\n")[2])


def _watch(parser: subprocess.Popen[bytes], most_memory: float) -> tuple[bytes, bytes]:
    while True:
        with suppress(subprocess.TimeoutExpired):
            return parser.communicate(timeout=_WATCH_SECONDS)
        checkpoint()
        with suppress(psutil.NoSuchProcess):
            if psutil.Process(parser.pid).memory_info().rss > most_memory:
                parser.kill()


def write(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    options = {"constant_memory": True, "nan_inf_to_errors": True}
    # Closing a workbook packs it, which a failed one must not wait for. Its scratch files go with the folder.
    with tempfile.TemporaryDirectory() as scratch:
        book = xlsxwriter.Workbook(file, options | {"tmpdir": scratch})
        sheet = book.add_worksheet()
        with closing(sheet.row_data_fh):
            styles = {dtype: book.add_format({"num_format": code}) for dtype, code in _DATE_FORMATS.items()}
            _fill(sheet, styles, frames)
            try:
                book.close()
            except FileCreateError as error:
                raise error.args[0] from None


def _fill(sheet: Any, styles: dict[Any, Any], frames: Iterable[pl.DataFrame]) -> None:
    # Left to itself, the library would take some text for a formula or a link.
    sheet.add_write_handler(str, type(sheet).write_string)
    sheet.add_write_handler(date, _write_far_date)
    sheet.add_write_handler(datetime, _write_far_date)
    written = 0
    for frame in map(_as_cells, frames):
        _check_fits(frame, written)
        if written == 0:
            sheet.write_row(0, 0, frame.columns)
            for index, dtype in enumerate(frame.dtypes):
                sheet.set_column(index, index, 19, styles.get(dtype.base_type()))
        for number, row in enumerate(frame.iter_rows(), written + 1):
            sheet.write_row(number, 0, row)
        written += frame.height
        if sheet.row_data_fh.tell() > _MOST_XML_BYTES:
            raise TooLargeError("the sheet is too large for an Excel file; write .parquet or .csv")


def _write_far_date(sheet: Any, row: int, column: int, value: date, *_: object) -> Any:
    """As text, if Excel has no such date. None leaves the cell to the library."""
    is_late = isinstance(value, datetime) and value > _LAST_MOMENT
    is_early = value.toordinal() < _FIRST_DAY.toordinal()
    return sheet.write_string(row, column, str(value)) if is_early or is_late else None


def _as_cells(frame: pl.DataFrame) -> pl.DataFrame:
    """Excel keeps 15 digits and no time zones, so longer numbers and zoned times go in as text."""
    long = [
        column.name
        for column in frame.select(cs.integer(), cs.decimal())
        if (column.cast(pl.Float64).abs() > _LARGEST_EXACT).any()
    ]
    return sheets.flatten(frame).with_columns(
        cs.by_name(long).cast(pl.String), cs.datetime(time_zone="*").dt.to_string("iso:strict")
    )


def _check_fits(frame: pl.DataFrame, written: int) -> None:
    if written + frame.height > MAX_ROWS or frame.width > MAX_COLUMNS:
        raise TooLargeError(
            f"an Excel sheet holds {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns; write .parquet or .csv"
        )
    for column in frame.select(cs.string()):
        if (column.str.len_chars() > MAX_CHARACTERS).any():
            raise TooLargeError(f"column {column.name!r} has text longer than an Excel cell holds")
