"""Parquet: one file, or a folder of parts as Dask and Spark write them."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, NamedTuple
from urllib.parse import unquote

import polars as pl
import pyarrow as pa
import pyarrow.parquet

from densor.schemas.errors import InputError
from densor.tables.io.arrow import PANDAS_INDEX, to_frame, write_with
from densor.tables.io.sheets import check_names

_BLOCK_ROWS = 65_536
_PIECE_ROWS = 500_000
_EMPTY_KEY = "__HIVE_DEFAULT_PARTITION__"


class RowGroups(NamedTuple):
    """Row groups of one file, which can be read without the others."""

    path: Path
    groups: range
    rows: int
    keys: dict[str, str]
    """The columns that folders named `key=value` stand for."""
    schema: pa.Schema
    """The types of the whole table: a part alone cannot tell the type of a column it has no values in."""


def read(source: Path | bytes) -> Iterator[pl.DataFrame]:
    if isinstance(source, bytes):
        # Polars keeps repeated text shared, so that its true size can be checked before it is copied.
        yield pl.read_parquet(source).select(pl.exclude(PANDAS_INDEX))
    else:
        for piece in pieces(source):
            yield from read_piece(piece)


def pieces(root: Path) -> list[RowGroups]:
    """The whole table, in order."""
    parts = {path: pyarrow.parquet.read_metadata(path) for path in _parts(root)}
    schemas = [metadata.schema.to_arrow_schema() for metadata in parts.values()]
    for path, schema in zip(parts, schemas, strict=True):
        check_names(schema.names)
        if set(schema.names) != set(schemas[0].names):
            raise InputError(f"{path.name} has other columns than {next(iter(parts)).name}")
    schema = pa.unify_schemas(schemas, promote_options="permissive")
    return [
        RowGroups(path, groups, rows, _keys(path.relative_to(root)), schema)
        for path, metadata in parts.items()
        for groups, rows in _runs(metadata)
    ]


def read_piece(piece: RowGroups) -> Iterator[pl.DataFrame]:
    keys = {
        key: pl.lit(None if value == _EMPTY_KEY else value, pl.String)
        for key, value in piece.keys.items()
        if key not in piece.schema.names
    }
    yield to_frame(piece.schema.empty_table()).with_columns(**keys)
    with pyarrow.parquet.ParquetFile(piece.path, buffer_size=1 << 16, pre_buffer=False) as file:
        for batch in file.iter_batches(_BLOCK_ROWS, list(piece.groups), use_threads=False):
            yield to_frame(batch.select(piece.schema.names).cast(piece.schema)).with_columns(**keys)


def _parts(root: Path) -> list[Path]:
    if not root.is_dir():
        return [root]
    # Writers keep their bookkeeping under names that start with `_` or `.`.
    paths = [
        path
        for path in root.rglob("*.parquet")
        if path.is_file() and not any(name[0] in "_." for name in path.relative_to(root).parts)
    ]
    if not paths:
        raise InputError("the folder holds no .parquet files")
    # Padding the numbers puts part.9 before part.10.
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)))


def _keys(path: Path) -> dict[str, str]:
    pairs = (folder.partition("=") for folder in path.parent.parts)
    return {unquote(key): unquote(value) for key, equals, value in pairs if equals}


def _runs(metadata: pyarrow.parquet.FileMetaData) -> Iterator[tuple[range, int]]:
    start = rows = 0
    for group in range(metadata.num_row_groups):
        if rows >= _PIECE_ROWS:
            yield range(start, group), rows
            start, rows = group, 0
        rows += metadata.row_group(group).num_rows
    yield range(start, metadata.num_row_groups), rows


def write(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    write_with(lambda schema: pyarrow.parquet.ParquetWriter(file, schema, compression="zstd"), frames)
