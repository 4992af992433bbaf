"""Uploads are read like files, and one that is small only while packed is refused."""

import gzip
import io
from contextlib import suppress

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from densor.schemas.errors import InputError, TooLargeError
from densor.tables.io.reading import read_bytes
from densor.tables.io.writing import to_bytes

FRAME = pl.DataFrame({"zip": ["02116", None, "75001"], "city": ["Boston", "Köln", "Paris"]})
FORMATS = ["csv", "parquet", "arrow"]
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
