"""Uploads are read like files, and one that is small only while packed is refused."""

import gzip
import io
import itertools
from contextlib import suppress

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest
from polars.testing import assert_frame_equal

from densor.schemas.cancellation import CancelledError, cancellable
from densor.schemas.errors import InputError, TooLargeError
from densor.tables.io.reading import read_bytes
from densor.tables.io.writing import to_bytes

FRAME = pl.DataFrame({"zip": ["02116", None, "75001"], "city": ["Boston", "Köln", "Paris"]})
FORMATS = ["csv", "parquet", "arrow", "jsonl"]
LIMIT = 1 << 20


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("format", FORMATS)
def test_a_body_reads_back(format, pack):
    assert_frame_equal(read_bytes(pack(to_bytes(FRAME, format)), format), FRAME)


def compressed_arrow(frame):
    buffer = io.BytesIO()
    frame.write_ipc_stream(buffer, compression="zstd")
    return buffer.getvalue()


ZEROS = pl.DataFrame({"n": np.zeros(LIMIT // 2)})
LONG_TEXT = pl.DataFrame({"text": ["x" * 10_000] * 1000})


@pytest.mark.parametrize(
    ("format", "pack"),
    [
        ("csv", lambda frame: gzip.compress(to_bytes(frame, "csv"))),
        ("parquet", lambda frame: to_bytes(frame, "parquet")),
        ("arrow", compressed_arrow),
    ],
)
@pytest.mark.parametrize("frame", [ZEROS, LONG_TEXT], ids=["zeros", "text"])
def test_the_limit_holds_after_unpacking(format, pack, frame):
    body = pack(frame)
    assert len(body) < LIMIT
    with pytest.raises(TooLargeError):
        read_bytes(body, format, LIMIT)


@pytest.mark.parametrize("format", FORMATS)
def test_a_damaged_body_gives_a_table_or_an_input_error(format):
    rng, whole, readable = np.random.default_rng(0), to_bytes(FRAME, format), 0
    for _ in range(150):
        body = bytearray(whole)
        body[rng.integers(len(body))] = rng.integers(256)
        with suppress(InputError):
            readable += isinstance(read_bytes(bytes(body), format, LIMIT), pl.DataFrame)
    assert 0 < readable < 150


def test_json_lines_cannot_ask_for_a_huge_empty_table():
    body = "".join(f'{{"key{row % 2000}": 1}}\n' for row in range(20_000)).encode()
    with pytest.raises(TooLargeError, match="2,000 different keys"):
        read_bytes(body, "jsonl")


@pytest.mark.parametrize(
    ("format", "body"),
    [
        ("csv", ",".join(f"c{index}" for index in range(20_000))),
        ("jsonl", "".join(f'{{"c{index}": 1}}\n' for index in range(20_000))),
    ],
    ids=["csv", "jsonl"],
)
def test_too_many_columns_are_refused(format, body):
    with pytest.raises(TooLargeError, match="20,000 columns"):
        read_bytes(body.encode(), format)


def test_a_footer_that_contradicts_itself_does_not_end_the_process():
    """The column is marked as required, while its statistics count empty cells."""
    optional = b"\x25\x02\x18\x01c"
    body = as_parquet([1, None], store_schema=False)
    assert optional in body
    with pytest.raises(InputError, match="cannot be read as parquet"):
        read_bytes(body.replace(optional, b"\x25\x00\x18\x01c"), "parquet")


def test_a_line_of_json_is_limited():
    with pytest.raises(TooLargeError, match="1 MiB"):
        read_bytes(b'{"a": [' + b"[]," * LIMIT + b"[]]}", "jsonl")


def as_arrow(column):
    table, buffer = pa.table({"c": column}), io.BytesIO()
    with pa.ipc.new_stream(
        buffer, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")
    ) as writer:
        writer.write_table(table)
    return buffer.getvalue()


def as_parquet(column, **options):
    buffer = io.BytesIO()
    pyarrow.parquet.write_table(pa.table({"c": column}), buffer, compression="zstd", **options)
    return buffer.getvalue()


def repeated(value, times=20_000):
    return pa.DictionaryArray.from_arrays(np.zeros(times, np.int32), pa.array([value]))


def with_a_small_footer(body):
    """The footer then claims a thousandth of what the pages unpack to."""
    size = pyarrow.parquet.read_metadata(io.BytesIO(body)).row_group(0).column(0).total_uncompressed_size
    claim = bytes(2 * size >> shift & 127 | 128 * (shift < 21) for shift in (0, 7, 14, 21))
    assert claim in body
    return body.replace(claim, b"\x80\x80\x81\x00")


LONG = "x" * 100_000
PREFIXES = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}
SMALL_ONLY_WHILE_PACKED = {
    "a dictionary of text": lambda: (as_arrow(repeated(LONG)), "arrow"),
    "a dictionary within lists": lambda: (
        as_arrow(pa.ListArray.from_arrays([0, 20_000], repeated(LONG))),
        "arrow",
    ),
    "views of one text": lambda: (
        as_arrow(pl.repeat(LONG, 20_000, eager=True).to_arrow(compat_level=pl.CompatLevel.newest())),
        "arrow",
    ),
    "nulls": lambda: (as_arrow(pa.nulls(1 << 24)), "arrow"),
    "Parquet's dictionary": lambda: (as_parquet(repeated(LONG), store_schema=False), "parquet"),
    "shared prefixes": lambda: (as_parquet(pa.chunked_array([[LONG] * 10] * 300), **PREFIXES), "parquet"),
    "shared prefixes in a list": lambda: (as_parquet([[LONG] * 200], **PREFIXES), "parquet"),
    "wide nulls": lambda: (as_parquet(pa.chunked_array([pa.nulls(10, pa.binary(100_000))] * 300)), "parquet"),
    "a false footer": lambda: (with_a_small_footer(as_parquet(["x" * 50_000_000])), "parquet"),
    "empty cells": lambda: (b",".join(b"c%d" % n for n in range(500)) + (b"\n1" + b"," * 499) * 1000, "csv"),
    "blank rows": lambda: (b"a,b\n1,2\n" + b" \n" * 100_000, "csv"),
    "empty objects in a list": lambda: (
        b'{"c":[' + b"".join(b'{"k%d":1},' % n for n in range(50)) + b"null," * 20_000 + b"{}]}",
        "jsonl",
    ),
}


@pytest.mark.parametrize("kind", SMALL_ONLY_WHILE_PACKED)
def test_what_is_small_only_while_packed_is_refused_before_it_is_unpacked(kind):
    body, format = SMALL_ONLY_WHILE_PACKED[kind]()
    assert len(body) < LIMIT
    with pytest.raises(TooLargeError, match="once unpacked"):
        read_bytes(body, format, LIMIT)


@pytest.mark.parametrize("column", [repeated([1.0] * 100), pa.RunEndEncodedArray.from_arrays([10], [LONG])])
def test_other_ways_to_repeat_values_are_refused(column):
    with pytest.raises(InputError, match="send plain columns"):
        read_bytes(as_arrow(column), "arrow")


@pytest.mark.parametrize("options", [{}, PREFIXES, {"data_page_version": "2.0", "row_group_size": 700}])
@pytest.mark.parametrize("values", [[], ["a", None, "bc"] * 500, [["a"], None, ["b", "c"]] * 500])
def test_every_layout_of_parquet_reads_back(values, options):
    body = as_parquet(values or pa.array([], pa.string()), data_page_size=64, **options)
    assert read_bytes(body, "parquet")["c"].to_list() == values


@pytest.mark.parametrize("format", [*FORMATS, "xlsx", "npy"])
def test_rows_are_limited(format):
    body = to_bytes(pl.DataFrame({"x0": range(100), "x1": range(100)}), format)
    assert read_bytes(body, format, max_rows=100).shape == (100, 2)
    with pytest.raises(TooLargeError, match="more than 99 records"):
        read_bytes(body, format, max_rows=99)


@pytest.mark.parametrize(
    ("format", "body"),
    [
        ("csv", b"a,b\n1,2\n" + b" \n" * 1000),
        ("csv", gzip.compress(b"") * 10_000),
        *((format, to_bytes(FRAME, format)) for format in ("parquet", "arrow", "xlsx")),
    ],
    ids=["blank rows", "empty gzip members", "parquet", "arrow", "xlsx"],
)
def test_reading_stops_when_cancelled(format, body):
    checks = itertools.count()
    with cancellable(lambda: next(checks) >= 5), pytest.raises(CancelledError):
        read_bytes(body, format)
