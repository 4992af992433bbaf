"""The program that parses a workbook: Excel on standard input, an Arrow stream on standard output.

If the workbook is refused, the status is 1 and the output is the reason.

The parser allocates the whole rectangle around a sheet's cells, aborts if it cannot, and cannot be
interrupted. So `excel.read` runs it in a process of its own, which it can watch and end.
"""

import sys
from functools import partial

import fastexcel
import polars as pl

from densor.schemas.errors import InputError
from densor.tables.io import sheets
from densor.tables.io.header import HEAD_ROWS, Header, without_rows


def parse(data: bytes) -> pl.DataFrame:
    """The table is on the first sheet that has more than a column of notes."""
    try:
        head = _head_of_table(fastexcel.read_excel(data))
    except fastexcel.FastExcelError:
        raise InputError("not a readable Excel workbook") from None
    header = Header.find([[cell or "" for cell in row] for row in head.to_polars().rows()])

    def load(typed_by_rows: int | None) -> pl.DataFrame:
        frame = pl.read_excel(
            data,
            sheet_name=head.name,
            read_options={"header_row": header.row},
            infer_schema_length=typed_by_rows,
            drop_empty_cols=False,
            drop_empty_rows=False,
        )
        frame.columns = header.names()
        return sheets.trim(frame)

    frame = load(None)
    if repeats := header.repeats(frame):
        # A repeated header makes every column text. The rows above it tell the true types.
        text, typed = without_rows(frame, repeats), without_rows(load(max(1, repeats[0])), repeats)
        pairs = zip(text, typed, strict=True)
        frame = pl.DataFrame([new if new.null_count() == old.null_count() else old for old, new in pairs])
    header.check_order(frame := sheets.tidy(frame))
    [frame] = sheets.refusing_totals([frame.drop(sheets.padding(frame))])
    return frame


def _head_of_table(book: fastexcel.ExcelReader) -> fastexcel.ExcelSheet:
    head = partial(book.load_sheet, header_row=None, skip_rows=0, n_rows=HEAD_ROWS, dtypes="string")
    tables = (
        sheet for sheet in map(head, book.sheet_names) if sheet.width > 1 and sheet.visible == "visible"
    )
    return next(tables, None) or head(0)


if __name__ == "__main__":
    try:
        parse(sys.stdin.buffer.read()).write_ipc_stream(sys.stdout.buffer)
    except InputError as error:
        sys.stdout.buffer.write(str(error).encode())
        sys.exit(1)
