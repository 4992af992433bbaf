"""The one reader that training, the file commands and HTTP uploads share.

Text formats give text columns, trimmed, with empty cells as null. What the text means is the columns' business.
"""

import csv
import gzip
import io
import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

import polars as pl
import pyarrow as pa

from densor.schemas.errors import InputError
from densor.tables.files import columnar, delimited, excel, jsonl, npy, unpacked
from densor.tables.files.formats import Format as Format
from densor.tables.files.formats import format_of, is_gzipped

MAX_UPLOAD_BYTES = 256 << 20

_LIBRARY_ERRORS = (
    *(ValueError, OSError, EOFError, MemoryError, csv.Error, struct.error, zlib.error, zipfile.BadZipFile),
    *(pa.ArrowException, pl.exceptions.PolarsError, pl.exceptions.PanicException),
)


def read_table(path: Path) -> pl.DataFrame:
    """The whole file. Its extension names the format."""
    return pl.concat(_read_file(path), rechunk=False)


def read_batches(path: Path, rows: int) -> Iterator[pl.DataFrame]:
    """The file in order, `rows` rows at a time, in bounded memory. A file without rows gives one empty batch."""
    return _in_batches(_read_file(path), rows)


def read_bytes(data: bytes, format: Format, max_bytes: int = MAX_UPLOAD_BYTES) -> pl.DataFrame:
    """An upload, gzipped or not. One that unpacks to more than `max_bytes` is a `TooLargeError`."""
    with _explained(format):
        if data.startswith(unpacked.GZIP_MAGIC):
            data = unpacked.gunzip(data, max_bytes)
        unpacked.check_size(unpacked.declared_size(data, format), max_bytes)
        frames, size = [], 0
        for frame in _read(data, format):
            size += unpacked.frame_size(frame)
            unpacked.check_size(size, max_bytes)
            frames.append(frame)
        return pl.concat(frames)


def _read_file(path: Path) -> Iterator[pl.DataFrame]:
    if not path.exists():
        raise InputError(f"{path}: no such file")
    format = format_of(path)
    with _explained(format, prefix=f"{path}: "):
        yield from _read(path, format)


def _read(source: Path | bytes, format: Format) -> Iterator[pl.DataFrame]:
    match format:
        case "parquet":
            yield from columnar.read_parquet(source)
        case "arrow":
            yield from columnar.read_arrow(source)
        case "npy":
            yield from npy.read(source)
        case "xlsx":
            with _open(source) as file:
                yield from excel.read(file)
        case "jsonl":
            with _open(source) as file:
                yield from jsonl.read(file)
        case "csv" | "tsv":
            with _open(source) as file:
                yield from delimited.read(file, "," if format == "csv" else "\t")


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
