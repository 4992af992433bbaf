"""The one reader that training, the file commands and HTTP uploads share.

CSV and TSV give text columns, trimmed, with empty cells as null. The columns decide what the text means.
"""

import csv
import gzip
import io
import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, cast

import polars as pl
import pyarrow as pa

from densor.schemas.errors import InputError
from densor.tables.io import arrow, delimited, excel, jsonl, npy, parquet, sheets, sizes
from densor.tables.io.compact import concat_compactly
from densor.tables.io.formats import DELIMITERS, TEXT_FORMATS, format_of, is_gzipped
from densor.tables.io.formats import Format as Format

MAX_UPLOAD_BYTES = 256 << 20

_LIBRARY_ERRORS = (
    *(ValueError, OSError, EOFError, MemoryError, csv.Error, struct.error, zlib.error, zipfile.BadZipFile),
    *(pa.ArrowException, pl.exceptions.PolarsError, pl.exceptions.PanicException),
)


def read_table(path: Path) -> pl.DataFrame:
    """The whole file, whose extension names the format. In a large one, plain numbers become numbers."""
    return concat_compactly(_read_file(path))


def read_batches(path: Path, rows: int) -> Iterator[pl.DataFrame]:
    """The file in order, `rows` at a time, in bounded memory. A file without rows gives one empty batch."""
    return _in_batches(_read_file(path), rows)


def read_bytes(data: bytes, format: Format, max_bytes: int = MAX_UPLOAD_BYTES) -> pl.DataFrame:
    """An upload, gzipped or not. One that unpacks to more than `max_bytes` is a `TooLargeError`."""
    with _explained(format):
        if data.startswith(sizes.GZIP_MAGIC):
            data = sizes.gunzip(data, max_bytes)
        sizes.check_size(sizes.declared_size(data, format), max_bytes)
        frames, size = [], 0
        for frame in _read(data, format):
            size += sizes.frame_size(frame)
            sizes.check_size(size, max_bytes)
            frames.append(frame)
        return pl.concat(frames)


def estimate_rows(path: Path) -> int | None:
    """A total for a progress bar, where one is cheap to get. In text, lines stand for rows."""
    with _opening(path) as format:
        if format in TEXT_FORMATS:
            with _open(path) as file:
                return sum(block.count(b"\n") for block in iter(partial(file.read, 1 << 20), b""))
        return sum(piece.rows for piece in parquet.pieces(path)) if format == "parquet" else None


def parquet_pieces(path: Path) -> list[parquet.RowGroups]:
    """A Parquet file or folder in order, cut so that several machines can read it."""
    with _opening(path) as format:
        if format != "parquet":
            raise InputError("only Parquet can be read in pieces")
        return parquet.pieces(path)


def read_piece(piece: parquet.RowGroups, rows: int) -> Iterator[pl.DataFrame]:
    with _opening(piece.path):
        yield from _in_batches(parquet.read_piece(piece), rows)


def _read_file(path: Path) -> Iterator[pl.DataFrame]:
    with _opening(path) as format:
        yield from _read(path, format)


@contextmanager
def _opening(path: Path) -> Iterator[Format]:
    if not path.exists():
        raise InputError(f"{path}: no such file")
    format = format_of(path)
    with _explained(format, prefix=f"{path}: "):
        yield format


def _read(source: Path | bytes, format: Format) -> Iterator[pl.DataFrame]:
    match format:
        case "parquet":
            yield from parquet.read(source)
        case "arrow":
            yield from arrow.read(source)
        case "npy":
            yield from npy.read(source)
        case "xlsx":
            with _open(source) as file:
                yield from sheets.refusing_totals(excel.read(file))
        case "jsonl":
            with _open(source) as file:
                yield from jsonl.read(file)
        case "csv" | "tsv":
            with _open(source) as file:
                yield from sheets.refusing_totals(delimited.read(file, DELIMITERS[format]))


def _open(source: Path | bytes) -> IO[bytes]:
    if isinstance(source, bytes):
        return io.BytesIO(source)
    return cast(IO[bytes], gzip.open(source)) if is_gzipped(source) else source.open("rb")


@contextmanager
def _explained(format: Format, prefix: str = "") -> Iterator[None]:
    """Turns whatever a library raises about a file into one line."""
    try:
        yield
    except InputError as error:
        raise type(error)(prefix + error.msg, error.loc, error.type) from None
    except _LIBRARY_ERRORS as error:
        cause = str(error).partition("\n")[0][:200]
        raise InputError(f"{prefix}cannot be read as {format}: {cause}") from error


def _in_batches(frames: Iterable[pl.DataFrame], rows: int) -> Iterator[pl.DataFrame]:
    waiting, full_batches = pl.DataFrame(), 0
    for frame in frames:
        waiting = pl.concat([waiting, frame]) if waiting.width else frame
        while waiting.height >= rows:
            yield waiting.head(rows)
            waiting, full_batches = waiting.slice(rows), full_batches + 1
    if waiting.height or not full_batches:
        yield waiting
