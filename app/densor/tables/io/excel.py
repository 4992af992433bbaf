"""Excel workbooks. The table is on the first sheet that has more than a column of notes."""

import logging
from collections.abc import Iterable, Iterator
from functools import partial
from typing import IO

import fastexcel
import polars as pl
import polars.selectors as cs
import xlsxwriter

from densor.schemas.errors import InputError, TooLargeError
from densor.tables.io import sheets
from densor.tables.io.sheets import MAX_COLUMNS

MAX_ROWS = 1_048_575
MAX_CHARACTERS = 32_767

_LARGEST_EXACT = 10**15 - 1
_DATE_FORMATS = {pl.Date: "yyyy-mm-dd", pl.Datetime: "yyyy-mm-dd hh:mm:ss", pl.Time: "hh:mm:ss"}

# It warns about every empty column.
logging.getLogger("fastexcel").setLevel(logging.ERROR)


def read(file: IO[bytes]) -> Iterator[pl.DataFrame]:
    data = file.read()
    try:
        head = _head_of_table(fastexcel.read_excel(data))
    except fastexcel.FastExcelError:
        raise InputError("not a readable Excel workbook") from None
    rows = [[cell or "" for cell in row] for row in head.to_polars().rows()]
    header = sheets.find_header(rows)
    frame = pl.read_excel(
        data,
        sheet_name=head.name,
        read_options={"header_row": header},
        infer_schema_length=None,
        drop_empty_cols=False,
    )
    frame.columns = sheets.column_names(rows[header])
    frame = sheets.tidy(frame)
    yield frame.drop(sheets.padding(frame))


def _head_of_table(book: fastexcel.ExcelReader) -> fastexcel.ExcelSheet:
    head = partial(book.load_sheet, header_row=None, skip_rows=0, n_rows=sheets.HEAD_ROWS, dtypes="string")
    tables = (
        sheet for sheet in map(head, book.sheet_names) if sheet.width > 1 and sheet.visible == "visible"
    )
    return next(tables, None) or head(0)


def write(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    options = {
        "constant_memory": True,
        "strings_to_formulas": False,
        "strings_to_urls": False,
        "nan_inf_to_errors": True,
    }
    with xlsxwriter.Workbook(file, options) as book:
        sheet = book.add_worksheet()
        # Left to itself, the library would still take "{=...}" for an array formula.
        sheet.add_write_handler(str, type(sheet).write_string)
        styles = {dtype: book.add_format({"num_format": code}) for dtype, code in _DATE_FORMATS.items()}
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


def _as_cells(frame: pl.DataFrame) -> pl.DataFrame:
    """Excel keeps 15 digits and no time zones, so longer integers and zoned times go in as text."""
    long = [
        column.name
        for column in frame.select(cs.integer())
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
