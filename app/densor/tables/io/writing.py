"""The one writer. In CSV and Excel output, text never becomes a formula."""

import gzip
import io
import secrets
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

import polars as pl

from densor.schemas.cancellation import checkpoint
from densor.schemas.errors import InputError
from densor.tables.io import arrow, delimited, excel, jsonl, npy, parquet
from densor.tables.io.addresses import STANDARD_STREAM, Address, AnyPath, locate
from densor.tables.io.formats import DELIMITERS, Format, format_of, is_gzipped

_SLICE_CELLS = 1 << 20


def write_batches(batches: Iterable[pl.DataFrame], address: Address) -> None:
    """Streams the batches in the format that the extension names. Standard output gets CSV."""
    format = "csv" if address == STANDARD_STREAM else format_of(locate(address))
    with replacing(address) as file:
        if is_gzipped(locate(address).name):
            with gzip.GzipFile("", "wb", compresslevel=4, fileobj=file, mtime=0) as packed:
                _write(batches, cast(IO[bytes], packed), format)
        else:
            _write(batches, file, format)


def check_output(address: Address, inputs: Iterable[AnyPath] = ()) -> None:
    """Refuses, before any work is done, to replace a workbook that holds more than the output will."""
    if address == STANDARD_STREAM:
        return
    if isinstance(location := locate(address), Path) and location.is_dir():
        raise InputError(f"{location} is a folder; name a file to write")
    if format_of(location) != "xlsx" or not location.is_file():
        return
    with location.open("rb") as file:
        has_others = excel.count_sheets(file) > 1
    if has_others or any(_is_same(location, input) for input in inputs):
        lost = "other sheets" if has_others else "notes, formulas and formatting"
        raise InputError(f"replacing {location} would lose its {lost}; write to a new file")


def _is_same(one: AnyPath, other: AnyPath) -> bool:
    return one.samefile(other) if isinstance(one, Path) and isinstance(other, Path) else one == other


def to_bytes(frame: pl.DataFrame, format: Format) -> bytes:
    """A body for HTTP, where Arrow means its stream format."""
    buffer = io.BytesIO()
    if format == "arrow":
        frame.write_ipc_stream(buffer, compat_level=pl.CompatLevel.oldest())
    else:
        _write(_slices(frame), buffer, format)
    return buffer.getvalue()


def _slices(frame: pl.DataFrame) -> Iterator[pl.DataFrame]:
    rows = _SLICE_CELLS // max(1, frame.width) + 1
    for start in range(0, max(1, frame.height), rows):
        checkpoint()
        yield frame.slice(start, rows)


@contextmanager
def replacing(address: Address) -> Iterator[IO[bytes]]:
    """A new file that takes the address only if the block ends well, or standard output for `-`."""
    if address == STANDARD_STREAM:
        opened = _standard_output()
    else:
        location = locate(address)
        opened = _replacing_file(location) if isinstance(location, Path) else location.replacing()
    with opened as file:
        yield file


@contextmanager
def _standard_output() -> Iterator[IO[bytes]]:
    yield cast(IO[bytes], _WholeWrites())
    sys.stdout.buffer.flush()


class _WholeWrites:
    """Under PYTHONUNBUFFERED, standard output may take only part of a write, and say so only in its count."""

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[sys.stdout.buffer.write(rest) :]


@contextmanager
def _replacing_file(path: Path) -> Iterator[IO[bytes]]:
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file to write")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_beside(path)
    try:
        with partial.open("xb") as file:
            if path.exists():
                partial.chmod(path.stat().st_mode)
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def partial_beside(path: Path) -> Path:
    """A fresh hidden name on the same file system, so that one rename can publish it."""
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")


def _write(batches: Iterable[pl.DataFrame], file: IO[bytes], format: Format) -> None:
    match format:
        case "csv" | "tsv":
            delimited.write(batches, file, DELIMITERS[format])
        case "parquet":
            parquet.write(batches, file)
        case "arrow":
            arrow.write(batches, file)
        case "jsonl":
            jsonl.write(batches, file)
        case "xlsx":
            excel.write(batches, file)
        case "npy":
            npy.write(batches, file)
