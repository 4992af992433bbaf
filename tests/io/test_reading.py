"""Files as people save them give the same table as a clean one, or a message that names the cause."""

import gzip
import io
import subprocess
import sys
from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from densor.schemas.errors import InputError
from densor.tables.io import delimited, encoding, excel
from densor.tables.io.budget import Budget
from densor.tables.io.frames import to_polars
from densor.tables.io.reading import read_bytes, read_table
from densor.tables.io.sources import Source

CLEAN = (
    "zip,country,city,amount,account\n"
    "02116,NA,Zürich,1.5,1234567890123456789\n"
    "75001,FR,Besançon,,1234567890123456788\n"
    "01310,BR,São Paulo,30.25,1234567890123456787\n"
    "29001,ES,Málaga,4,1234567890123456786\n"
)
LINES = CLEAN.splitlines()
TABLE = pl.DataFrame(
    [[cell or None for cell in line.split(",")] for line in LINES[1:]], LINES[0].split(","), orient="row"
)


@pytest.fixture
def read(tmp_path):
    def save_and_read(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name)

    return save_and_read


VARIANTS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "spaces": CLEAN.replace(",", " , "),
    "padded with NUL": CLEAN.replace("Zürich", "Zürich\0"),
    "all quoted": "\n".join('"' + line.replace(",", '","') + '"' for line in LINES),
    "title": "Payments in March\n\n" + CLEAN,
    "title in a full row": "Payments in March,,,,\n,,,,\n" + CLEAN,
    "export details": "Exported,2024-03-01\nBy,finance\n\n" + CLEAN,
    "notes as wide as the table": "Payments,,,,\nPrepared by finance,,,,Draft\n" + CLEAN,
    "notes over half as wide": "From,March,to,April\n" + CLEAN,
    "a row of groups above the header": "Place,,,Payment,\n" + CLEAN,
    "joined end to end": "\n".join([*LINES[:3], LINES[0], *LINES[3:]]),
    "joined with byte-order marks": "\n".join(
        ["\ufeff" + LINES[0], LINES[1], "\ufeff" + LINES[0], *LINES[2:]]
    ),
    "pages with a title each": "\n".join(["Payments", *LINES[:3], "", "Payments", LINES[0], *LINES[3:]]),
    "pages with a padded title": "\n".join(
        ["Payments,,,,", *LINES[:2], "Payments,,,,", LINES[0], *LINES[2:]]
    ),
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "blank rows": CLEAN.replace("\n75001", "\n\n   \n,,,,\n75001") + "\n\n",
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_csv_variant_reads_as_the_clean_file(read, variant):
    assert_frame_equal(read(VARIANTS[variant]), TABLE)


@pytest.mark.parametrize(
    ("text", "columns", "rows"),
    [
        ("Exported,2024-03-01\nname,pay\nAl,5\nBo,6\n", ["name", "pay"], 2),
        ("Report,Sales\nBy,finance\n\nname,pay\nAl,5\nBo,6\n", ["name", "pay"], 2),
        ("Author:,Al\nname,city\nAl,Rome\nBo,Oslo\n", ["name", "city"], 2),
        ("Staff,,,Draft\nname,city,team,role\nAl,Rome,ops,lead\n", ["name", "city", "team", "role"], 1),
        ("name,pay\nAl,unknown\nBo,6\nCy,7\n", ["name", "pay"], 3),
        ("name,pay\nAl,secret\nBo,6\nCy,7\n", ["name", "pay"], 3),
        ("country,2019\nPeru,withheld\nChad,6\nFiji,7\n", ["country", "2019"], 3),
        (",name\nx,Al\ny,Bo\nz,Cy\n", ["column_1", "name"], 3),
        (",pay\nAl,secret\nBo,6\nCy,7\n", ["column_1", "pay"], 3),
        ("type\nsize\ntype\n", ["type"], 2),
        ("a,b\na,a\nb,b\n", ["a", "b"], 2),
        ("id,sum,id,id_2,id\n1,2,3,4,5\n", ["id", "sum", "id_3", "id_2", "id_4"], 1),
    ],
)
def test_the_header_is_told_from_notes_and_from_records(read, text, columns, rows):
    frame = read(text)
    assert (frame.columns, frame.height) == (columns, rows)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.tuples(*[st.sampled_from(["x", '5" disk', '"a,\nb"', '""', '"q""\r\n"', '"a"b"'])] * 2)))
def test_blocks_end_only_between_rows(rows):
    data = "".join(f"{left},{right},1\r\n" for left, right in [("a", "b"), ("x", "x"), *rows]).encode()
    whole = pl.concat(delimited.read(io.BytesIO(data), ",", Budget()))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(encoding, "_PIECE", 3)
        patch.setattr(delimited, "_BLOCK_CHARACTERS", 1)
        patch.setattr(delimited, "_HEAD_CHARACTERS", 14)
        assert_frame_equal(pl.concat(delimited.read(io.BytesIO(data), ",", Budget())), whole)
    assert whole.height == len(rows) + 1


def test_importing_changes_no_global_setting():
    program = """
import csv, logging
limit = csv.field_size_limit()
import densor.tables.io.workbook
from densor.tables.io.reading import read_bytes
read_bytes(b"a;b\\n1;2\\n", "csv")
assert (csv.field_size_limit(), logging.getLogger("fastexcel").level) == (limit, logging.NOTSET)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_gzip_and_capital_extensions(read):
    assert_frame_equal(read(gzip.compress(CLEAN.encode()), "TABLE.CSV.GZ"), TABLE)


def test_decimal_commas_stay_in_their_cells(read):
    assert read("a;b\n1,5;2,25\n3,5;4,75\n").rows() == [("1,5", "2,25"), ("3,5", "4,75")]


def test_the_first_accent_may_come_late(read):
    text = "city,n\n" + "Paris,1\n" * 100_000 + "Zürich,2\nMálaga,3\n"
    assert read(text.encode("cp1252"))["city"].tail(2).to_list() == ["Zürich", "Málaga"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", "", "the file is empty"),
        ("t.csv", CLEAN + "1,2\n", "line 6 has 2 of the header's 5 cells"),
        ("t.csv", CLEAN + "1,2,3,4,5,6\n", "line 6 has more cells than the header"),
        ("t.csv", CLEAN + "Total,,,35.75,\n", "the last row holds totals"),
        ("t.csv", "shop,sales\na,1\nb,2\nTotal,3\n", "the last row holds totals"),
        ("t.csv", 'a,b\n1,x\n2,"y\n3,z\n', "line 3 opens a quote that is never closed"),
        ("t.csv", "a,b\n1,2\nb,a\n3,4\n", "the header comes again in another order"),
        ("t.csv", 'a,b\n\n1,"x\ny"\n\n2\n', "line 6 has 1 of the header's 2 cells"),
        ("t.csv", 'a,b\n1,"x\n' + "2,y\n" * (1 << 20), "line 2 starts a row of over 4 MB, or opens a quote"),
        ("t.csv", "1.5,2.5\n3.5,4.5\n", "add a row of column names"),
        ("t.jsonl", '{"a": 1}\n{"a": NaN}\n', "line 2: .*write null"),
        ("t.jsonl", '[{"a": 1}]\n', "line 1: expected one JSON object a line"),
        ("t.csv.gz", gzip.compress(CLEAN.encode())[:-20], "cannot be read as csv"),
        ("t.parquet", "not parquet", "cannot be read as parquet"),
        ("t.xlsx", "not a workbook", "not a readable Excel workbook"),
        ("t.docx", "", "unknown file type"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_named_with_the_cause(read, name, content, cause):
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read(content, name)


def test_a_cell_may_be_long_and_span_lines(read):
    text = "line\n" * 50_000 + "end"
    assert read(gzip.compress(f'a,b\n1,"{text}"\n'.encode()), "t.csv.gz").rows() == [("1", text)]


def test_a_shop_called_total_is_a_record(read):
    assert read("shop,sales\nShell,10\nEsso,20\nTotal,15\n").height == 3


def test_json_lines_take_their_columns_from_the_whole_file(read):
    frame = read(('{"a": 1}' + " " * 1000 + "\n") * 5000 + '\n{"b": "x", "a": 2.5}\n', "t.jsonl")
    assert frame.rows()[-2:] == [(1.0, None), (2.5, "x")]


def test_excel_skips_notes_titles_and_margins(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        book.add_worksheet("Notes").write_column(0, 0, ["Exported in March", "by finance"])
        sheet = book.add_worksheet("Data")
        sheet.write(1, 1, "Payments")
        for number, row in enumerate([TABLE.columns, *TABLE.rows()], 3):
            sheet.write_row(number, 1, row)
    assert_frame_equal(read_table(tmp_path / "t.xlsx"), TABLE)


def workbook(path, rows, **far_cells):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
        for cell, value in far_cells.items():
            sheet.write(cell, value)
    return path


def test_excel_keeps_its_types_below_notes_and_a_repeated_header(tmp_path):
    header, day = ["day", "pay", "pay", "note"], date(2024, 3, 1)
    rows = [["By finance", None, None, "Draft"], header, [day, 1.234, 1, 7], header, [day, 1 / 3, 2, "late"]]
    frame = read_table(workbook(tmp_path / "t.xlsx", rows))
    assert frame.columns == ["day", "pay", "pay_2", "note"]
    assert frame.rows() == [(day, 1.234, 1, "7"), (day, pytest.approx(1 / 3, abs=1e-15), 2, "late")]


@pytest.mark.parametrize("cell", ["XFD1048576", "DA1048576"])
def test_a_stray_far_cell_in_excel_is_one_line(tmp_path, monkeypatch, cell):
    monkeypatch.setattr(excel, "_LEAST_XML_BYTES", 0)  # Less memory to fill before the parser is ended.
    with pytest.raises(InputError, match="delete any that lie far from the table"):
        read_table(workbook(tmp_path / "t.xlsx", [["a", "b"], [1, 2]], **{cell: "x"}))


@pytest.mark.parametrize("store_schema", [False, True])
def test_far_int96_times_keep_their_year(tmp_path, store_schema):
    moments = [datetime(9999, 12, 31, 23, 59, 59), datetime(1500, 1, 1), datetime(2024, 3, 1, 8, 30)]
    options = {"use_deprecated_int96_timestamps": True, "store_schema": store_schema}
    pyarrow.parquet.write_table(pa.table({"t": moments}), path := tmp_path / "t.parquet", **options)
    assert (
        read_table(path)["t"].to_list() == read_bytes(path.read_bytes(), "parquet")["t"].to_list() == moments
    )


def test_a_pickled_array_is_refused(tmp_path):
    np.save(tmp_path / "t.npy", np.array([{"a": 1}], dtype=object))
    with pytest.raises(InputError, match="cannot be read as npy"):
        read_table(tmp_path / "t.npy")


def test_an_unnamed_pandas_index_is_no_column(tmp_path):
    pd.DataFrame({"a": [1, 2, 3]}, index=[7, 3, 5]).to_parquet(tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet").columns == ["a"]


@pytest.mark.parametrize("frequency", ["D", "M", "Q", "Y"])
def test_periods_that_pandas_saved_are_their_first_days(tmp_path, frequency):
    frame = pd.DataFrame({"p": pd.PeriodIndex(["2024-05-17", None, "1969-02-03"], freq=frequency)})
    frame.to_parquet(tmp_path / "t.parquet")
    assert_frame_equal(read_table(tmp_path / "t.parquet"), to_polars(frame))


def test_a_parquet_folder_is_one_table(tmp_path):
    parts = {
        "zip=02116/part.9.parquet": {"n": [1], "note": [None]},
        "zip=02116/part.10.parquet": {"note": ["x"], "n": [2]},
        "zip=__HIVE_DEFAULT_PARTITION__/part.0.parquet": {"n": [3], "note": ["y"]},
        "_temporary/part.0.parquet": {"n": [4], "note": ["z"]},
    }
    for name, columns in parts.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        pyarrow.parquet.write_table(pa.table(columns), tmp_path / name)
    assert read_table(tmp_path).rows() == [(1, None, "02116"), (2, "x", "02116"), (3, "y", None)]


def test_the_pieces_of_a_large_parquet_file_make_up_the_file(tmp_path):
    path, frame = tmp_path / "t.parquet", pl.DataFrame({"n": np.arange(1_200_000)})
    frame.write_parquet(path, row_group_size=100_000)
    pieces = Source(path).pieces()
    assert len(pieces) > 1
    assert sum(piece.rows for piece in pieces) == Source(path).estimate_rows() == frame.height
    assert_frame_equal(pl.concat(batch for piece in pieces for batch in piece.batches(70_000)), frame)


@pytest.mark.parametrize(("rows", "heights"), [(0, [0]), (6, [3, 3]), (7, [3, 3, 1])])
def test_batches_have_the_asked_size(tmp_path, rows, heights):
    (tmp_path / "t.csv").write_text("a,b\n" + "1,2\n" * rows)
    assert [batch.shape for batch in Source(tmp_path / "t.csv").batches(3)] == [(h, 2) for h in heights]
