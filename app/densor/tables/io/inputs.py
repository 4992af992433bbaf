"""The things that a source is made of: files, pipes and queries."""

import gzip
import io
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import IO, cast

import polars as pl

from densor.schemas.errors import InputError
from densor.tables.io import arrow, database, delimited, excel, jsonl, npy, parquet
from densor.tables.io.addresses import AnyPath, without_secrets
from densor.tables.io.budget import Budget
from densor.tables.io.faults import explained
from densor.tables.io.folders import Keys
from densor.tables.io.formats import DELIMITERS, GZIP_MAGIC, TEXT_FORMATS, format_of
from densor.tables.io.spool import Spool


class Input(ABC):
    name: str
    """For messages, so it holds no password."""

    @abstractmethod
    def frames(self, last: bool = False) -> Iterator[pl.DataFrame]:
        """At least one frame. `last` promises that no other pass will follow."""

    def schema(self) -> pl.Schema:
        """The types that every frame can be cast to."""
        return next(self.frames()).schema

    def estimate_rows(self) -> int | None:
        return None


class File(Input):
    def __init__(self, location: AnyPath, keys: Keys | None = None) -> None:
        self.location, self.keys = location, keys or {}
        self.name, self.format = str(location), format_of(location)

    def frames(self, last: bool = False, groups: range | None = None) -> Iterator[pl.DataFrame]:
        """`groups` picks row groups of a Parquet file."""
        with explained(self.format, self.name):
            for frame in self._read(groups):
                keys = [pl.lit(v, pl.String).alias(k) for k, v in self.keys.items() if k not in frame]
                yield frame.with_columns(keys) if keys else frame

    def runs(self) -> list[tuple[range, int]]:
        with explained(self.format, self.name), self._open() as file:
            if self.format != "parquet":
                raise InputError("only Parquet can be read in pieces")
            return list(parquet.runs(file))

    def estimate_rows(self) -> int | None:
        """In text, lines stand for rows."""
        if self.format in TEXT_FORMATS and isinstance(self.location, Path):
            with explained(self.format, self.name), self._open() as file:
                return sum(block.count(b"\n") for block in iter(partial(file.read, 1 << 20), b""))
        return sum(rows for _, rows in self.runs()) if self.format == "parquet" else None

    def _read(self, groups: range | None) -> Iterator[pl.DataFrame]:
        if self.format == "xlsx":
            yield self._sheet
        elif self.format == "npy":
            yield from npy.read(self.location)
        else:
            with self._open() as file:
                match self.format:
                    case "parquet":
                        yield from parquet.read(file, groups)
                    case "arrow":
                        yield from arrow.read(file)
                    case "jsonl":
                        yield from jsonl.read(file, self._json_schema)
                    case _:
                        yield from delimited.read(file, DELIMITERS[self.format], Budget())

    @cached_property
    def _sheet(self) -> pl.DataFrame:
        with self.location.open("rb") as file:
            return excel.read(file, Budget())

    @cached_property
    def _json_schema(self) -> pl.Schema:
        with self._open() as file:
            return jsonl.survey(file, Budget())

    @contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        if self.format in TEXT_FORMATS:
            with self.location.open("rb") as file:
                yield _unpacked(file)
        else:
            with self.location.open("rb", buffering=0) as file:  # Its readers skip about.
                yield file


class Pipe(Input):
    """CSV from a named pipe, or from standard input if `path` is None."""

    def __init__(self, path: Path | None) -> None:
        self.name = str(path or "standard input")
        self._spool = Spool(self._read(path, self.name))

    def frames(self, last: bool = False) -> Iterator[pl.DataFrame]:
        return self._spool.frames(last)

    @staticmethod
    def _read(path: Path | None, name: str) -> Iterator[pl.DataFrame]:
        with explained("csv", name), path.open("rb") if path else _standard_input() as file:
            yield from delimited.read(_unpacked(file), ",", Budget())


class Query(Input):
    """The whole result is spooled before its first row is used.

    Only then are its types known: SQLite has none, and a column may begin with a million nulls. It also
    frees the database as soon as can be.
    """

    def __init__(self, url: str, query: str) -> None:
        self.name = without_secrets(url)
        self._spool = Spool(self._read(url, query, self.name))

    def frames(self, last: bool = False) -> Iterator[pl.DataFrame]:
        schema = self.schema()
        with explained("a table", self.name):
            yield from (frame.cast(schema) for frame in self._spool.frames())

    def schema(self) -> pl.Schema:
        return self._survey[0]

    def estimate_rows(self) -> int:
        return self._survey[1]

    @cached_property
    def _survey(self) -> tuple[pl.Schema, int]:
        shapes = [(frame.schema, frame.height) for frame in self._spool.frames()]
        with explained("a table", self.name):
            return common_schema(schema for schema, _ in shapes), sum(rows for _, rows in shapes)

    @staticmethod
    def _read(url: str, query: str, name: str) -> Iterator[pl.DataFrame]:
        with explained("a table", name):
            yield from database.read(url, query)


def common_schema(schemas: Iterable[pl.Schema]) -> pl.Schema:
    """Every column, in a type that holds all its values: integers beside decimals are decimals."""
    different = {tuple(schema.items()): schema for schema in schemas}.values()
    return pl.concat([pl.DataFrame(schema=schema) for schema in different], how="diagonal_relaxed").schema


def _unpacked(file: IO[bytes]) -> IO[bytes]:
    is_packed = cast(io.BufferedReader, file).peek(2).startswith(GZIP_MAGIC)
    return cast(IO[bytes], gzip.GzipFile(fileobj=file, mode="rb")) if is_packed else file


def _standard_input() -> IO[bytes]:
    # A thread that still waits in `sys.stdin` when the program ends would make the interpreter abort.
    return open(sys.stdin.fileno(), "rb", closefd=False)
