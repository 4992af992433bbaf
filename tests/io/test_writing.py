"""What is written reads back the same, appears only when complete, and holds no formula."""

import io
import sys
import tempfile
import zipfile
from datetime import UTC, date, datetime, time

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from densor.schemas.cancellation import CancelledError, cancellable
from densor.schemas.errors import InputError, TooLargeError
from densor.tables.io import excel
from densor.tables.io.reading import read_bytes, read_table
from densor.tables.io.writing import check_output, to_bytes, write_batches

FRAME = pl.DataFrame(
    {
        "zip": ["02116", "75001", None],
        "country": ["NA", "FR", 'a "b",\nc'],
        "account": [1234567890123456789, 2, 3],
        "amount": [0.1, None, -1e-9],
    }
)
FORMULAS = ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", "{=1+1}"]


@pytest.mark.parametrize("name", ["csv", "tsv", "csv.gz", "jsonl", "jsonl.gz", "parquet", "arrow", "xlsx"])
def test_batches_read_back_as_one_table(tmp_path, name):
    path = tmp_path / f"out.{name}"
    write_batches(FRAME.iter_slices(2), path)
    assert_frame_equal(read_table(path).cast(FRAME.schema), FRAME)


@pytest.mark.parametrize("name", ["csv", "parquet", "arrow", "xlsx"])
def test_a_table_without_rows_keeps_its_columns(tmp_path, name):
    write_batches([FRAME.clear()], tmp_path / f"out.{name}")
    assert read_table(tmp_path / f"out.{name}").columns == FRAME.columns


@pytest.mark.parametrize("name", ["parquet", "arrow"])
def test_batches_may_hold_different_categories(tmp_path, name):
    batches = [pl.DataFrame({"c": [label]}, {"c": pl.Categorical}) for label in "ab"]
    write_batches(batches, tmp_path / f"out.{name}")
    assert read_table(tmp_path / f"out.{name}")["c"].to_list() == ["a", "b"]


def test_npy_grows_batch_by_batch(tmp_path):
    batches = [pl.DataFrame({"x0": [1, 2], "x1": [0.5, None]})] * 3
    write_batches(batches, tmp_path / "out.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), [[1, 0.5], [2, np.nan]] * 3)
    with pytest.raises(InputError, match="only numbers, unlike column 'zip'"):
        write_batches([FRAME], tmp_path / "out.npy")


def test_a_long_body_is_written_in_steps_that_can_be_cancelled():
    frame = pl.DataFrame({"a": np.zeros(600_000, np.int8), "b": 1})
    assert_frame_equal(read_bytes(to_bytes(frame, "parquet"), "parquet"), frame)
    with cancellable(iter([False, True]).__next__), pytest.raises(CancelledError):
        to_bytes(frame, "csv")


def test_standard_output_gets_every_byte_even_a_few_at_a_time(monkeypatch):
    class Trickle(io.BytesIO):
        def write(self, data):
            return super().write(data[:7])

    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(Trickle()))
    write_batches([FRAME], "-")
    assert sys.stdout.buffer.getvalue() == to_bytes(FRAME, "csv")


def test_times_in_csv_are_as_short_as_they_can_be():
    moment = datetime(2024, 3, 1, 8, 30)
    row = [date(2024, 3, 1), time(8, 30), moment, moment.replace(microsecond=250_000, tzinfo=UTC)]
    line = to_bytes(pl.DataFrame([row], orient="row"), "csv").decode().splitlines()[1]
    assert line == "2024-03-01,08:30:00,2024-03-01 08:30:00,2024-03-01 08:30:00.250+00:00"


def test_text_in_csv_is_never_a_formula_and_signed_numbers_stay_numbers():
    frame = pl.DataFrame({"=name": [*FORMULAS[:4], "-5", "+1.5e3"]})
    lines = to_bytes(frame, "csv").decode().splitlines()
    assert lines == ["'=name", *(f"'{text}" for text in FORMULAS[:4]), "-5", "+1.5e3"]


def test_text_in_excel_is_never_a_formula(tmp_path):
    frame = pl.DataFrame({"=name": FORMULAS})
    write_batches([frame], tmp_path / "out.xlsx")
    with zipfile.ZipFile(tmp_path / "out.xlsx") as book:
        assert b"<f" not in book.read("xl/worksheets/sheet1.xml")
    assert_frame_equal(read_table(tmp_path / "out.xlsx"), frame)


CELLS = st.text("ab1é,;|\t\"'=+-@\n ", min_size=1, max_size=6).filter(lambda text: text == text.strip())


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=5))
def test_any_text_survives_csv(rows):
    frame = pl.DataFrame(rows, ["left", "right"], orient="row")
    assert_frame_equal(read_bytes(to_bytes(frame, "csv"), "csv"), frame)


def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path):
    def failing():
        yield FRAME
        raise KeyboardInterrupt

    path = tmp_path / "out.csv"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_batches(failing(), path)
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_private_file_stays_private_when_replaced(tmp_path):
    path = tmp_path / "out.csv"
    path.touch(0o600)
    write_batches([FRAME], path)
    assert path.stat().st_mode & 0o777 == 0o600


def test_excel_refuses_what_it_would_cut_off(tmp_path):
    with pytest.raises(TooLargeError, match="1,048,575 rows"):
        write_batches([pl.DataFrame({"n": np.zeros(1 << 20)})], tmp_path / "out.xlsx")
    with pytest.raises(TooLargeError, match="longer than an Excel cell"):
        write_batches([pl.DataFrame({"text": ["x" * 40_000]})], tmp_path / "out.xlsx")


def test_excel_past_the_size_of_a_zip_file_is_refused_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(excel, "_MOST_XML_BYTES", 10_000)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(TooLargeError, match="too large for an Excel file"):
        write_batches([pl.DataFrame({"n": range(1000)})], tmp_path / "out.xlsx")
    assert not list(tmp_path.iterdir())


def test_dates_that_excel_lacks_go_in_as_text(tmp_path):
    moments = [datetime(1850, 6, 1, 12), datetime(1900, 1, 1), datetime.max, datetime(2024, 3, 1, 8, 30)]
    frame = pl.DataFrame({"moment": moments, "day": [moment.date() for moment in moments]})
    write_batches([frame], tmp_path / "out.xlsx")
    back = read_table(tmp_path / "out.xlsx")
    assert list(map(datetime.fromisoformat, back["moment"])) == moments
    assert [datetime.fromisoformat(text).date() for text in back["day"]] == frame["day"].to_list()


def test_a_workbook_that_holds_more_than_the_output_is_not_replaced(tmp_path):
    write_batches([FRAME], plain := tmp_path / "plain.xlsx")
    with xlsxwriter.Workbook(fuller := tmp_path / "fuller.xlsx") as book:
        book.add_worksheet(), book.add_worksheet()
    check_output(plain, [fuller])
    with pytest.raises(InputError, match="would lose its other sheets"):
        check_output(fuller)
    with pytest.raises(InputError, match="would lose its notes, formulas"):
        check_output(plain, [tmp_path / "." / "plain.xlsx"])


@pytest.mark.parametrize("name", ["csv", "jsonl"])
def test_bytes_are_written_as_hex(tmp_path, name):
    write_batches([pl.DataFrame({"a": [b"\xff\0"], "b": ["x"]})], tmp_path / f"out.{name}")
    assert read_table(tmp_path / f"out.{name}").rows() == [("ff00", "x")]
