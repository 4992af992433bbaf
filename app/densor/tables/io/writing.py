"""The one writer. In CSV and Excel output, text never becomes a formula."""

import gzip
import io
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

import polars as pl

from densor.schemas.errors import InputError
from densor.tables.io import arrow, delimited, excel, jsonl, npy, parquet
from densor.tables.io.formats import DELIMITERS, Format, format_of, is_gzipped


def write_batches(batches: Iterable[pl.DataFrame], path: Path) -> None:
    """Streams the batches to a file in the format its extension names. It appears only when complete."""
    format = format_of(path)
    with replacing(path) as file:
        if is_gzipped(path):
            with gzip.GzipFile("", "wb", compresslevel=4, fileobj=file, mtime=0) as packed:
                _write(batches, cast(IO[bytes], packed), format)
        else:
            _write(batches, file, format)


def to_bytes(frame: pl.DataFrame, format: Format) -> bytes:
    """A body for HTTP, where Arrow means its stream format."""
    buffer = io.BytesIO()
    if format == "arrow":
        frame.write_ipc_stream(buffer, compat_level=pl.CompatLevel.oldest())
    else:
        _write([frame], buffer, format)
    return buffer.getvalue()


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A new file that takes the place of `path` if the block ends well, and vanishes if not."""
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
