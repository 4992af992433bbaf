"""A table from wherever it lives, which can be read more than once.

CSV and TSV give text columns, trimmed, with empty cells as null. The columns decide what the text means.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import polars as pl

from densor.schemas.cancellation import checkpoint
from densor.schemas.errors import InputError
from densor.tables.io.addresses import (
    STANDARD_STREAM,
    Address,
    AnyPath,
    is_location,
    locate,
    without_secrets,
)
from densor.tables.io.compact import concat_compactly
from densor.tables.io.faults import explained
from densor.tables.io.folders import find_files
from densor.tables.io.inputs import File, Input, Pipe, Query, common_schema


class Piece(NamedTuple):
    """Row groups of one Parquet file, which another machine can read without the rest."""

    file: File
    groups: range
    rows: int
    schema: pl.Schema

    def batches(self, rows: int) -> Iterator[pl.DataFrame]:
        return _in_batches(_conformed(self.file.frames(groups=self.groups), self.schema, self.file), rows)


class Source:
    """One table, end to end, from files, folders, patterns, `s3://` addresses, `-` and database URLs.

    `query` is the SQL to run on a database. Every pass gives the same rows in the same order, with the same
    columns and types in each batch.
    """

    def __init__(self, *addresses: Address, query: str | None = None) -> None:
        if not addresses:
            raise InputError("name the data to read")
        if query is not None and all(map(is_location, addresses)):
            raise InputError("a query needs a database URL, such as sqlite:///payments.db")
        if addresses.count(STANDARD_STREAM) > 1:
            raise InputError("standard input can be read only once")
        found = [_inputs(address, query) for address in addresses]
        self._inputs = [input for inputs in found for input in inputs]
        self._title = found[0][0].name if len(self._inputs) == 1 else _title(addresses, len(self._inputs))
        self._first_rows: dict[int, int] = {}

    def __str__(self) -> str:
        return self._title

    def __repr__(self) -> str:
        return f"<Source {self}>"

    @property
    def name(self) -> str:
        """Without folders or hosts, for a report that is passed around."""
        name = re.split(r"[/\\]", self._inputs[0].name.partition("?")[0])[-1]
        return name if len(self._inputs) == 1 else f"{name} and {len(self._inputs) - 1:,} more"

    @property
    def columns(self) -> list[str]:
        return self._schema.names()

    @property
    def files(self) -> list[AnyPath]:
        return [input.location for input in self._inputs if isinstance(input, File)]

    def read(self) -> pl.DataFrame:
        """The whole table. In a large one, plain numbers become numbers."""
        return concat_compactly(self._frames(last=False))

    def batches(self, rows: int, last: bool = False) -> Iterator[pl.DataFrame]:
        """`rows` at a time, in bounded memory. A table without rows gives one empty batch.

        `last` promises that no other pass will follow, which spares a pipe its copy on disk.
        """
        return _in_batches(self._frames(last), rows)

    def pieces(self) -> list[Piece]:
        """The table in order, cut so that several machines can read it."""
        files = [File(i.location.absolute(), i.keys) for i in self._inputs if isinstance(i, File)]
        if len(files) < len(self._inputs):
            raise InputError(f"{self}: only Parquet can be read in pieces")
        return [Piece(file, groups, rows, self._schema) for file in files for groups, rows in file.runs()]

    def estimate_rows(self) -> int | None:
        """A total for a progress bar, where one is cheap to get."""
        counts = [input.estimate_rows() for input in self._inputs]
        return None if None in counts else sum(filter(None, counts))

    @contextmanager
    def naming_files(self) -> Iterator[None]:
        """An error about a record of several files then names its file, and its place there."""
        try:
            yield
        except InputError as error:
            match error.loc:
                case ("records", int(row), *rest) if len(self._inputs) > 1 and self._first_rows:
                    index = bisect_right(list(self._first_rows.values()), row) - 1
                    within = InputError(error.msg, ("records", row - self._first_rows[index], *rest))
                    raise type(error)(f"{self._inputs[index].name}: {within}", (), error.type) from None
            raise

    @cached_property
    def _schema(self) -> pl.Schema:
        """A file alone cannot tell the type of a column that it has no values in."""
        schemas = [input.schema() for input in self._inputs]
        # In JSON Lines, a key that never occurs is a column of empty cells.
        if not all(isinstance(input, File) and input.format == "jsonl" for input in self._inputs):
            for input, schema in zip(self._inputs, schemas, strict=True):
                if odd := sorted(set(schema) ^ set(schemas[0])):
                    raise InputError(
                        f"{input.name} {'has' if odd[0] in schema else 'lacks'} the column {odd[0]!r}, "
                        f"unlike {self._inputs[0].name}"
                    )
        with explained("one table", self):
            return common_schema(schemas)

    def _frames(self, last: bool) -> Iterator[pl.DataFrame]:
        rows, schema = 0, self._schema if len(self._inputs) > 1 else None
        for index, input in enumerate(self._inputs):
            self._first_rows[index] = rows
            for frame in _conformed(input.frames(last), schema, input):
                yield frame
                rows += frame.height


def _inputs(address: Address, query: str | None) -> list[Input]:
    if address == STANDARD_STREAM:
        return [Pipe(None)]
    if not is_location(address):
        if query is None:
            raise InputError(
                f"cannot read {_shown(address)}: give a path, s3://..., or a database URL and --query"
            )
        return [Query(str(address), query)]
    location = locate(address)
    try:
        if location.is_file():
            return [File(location)]
        if isinstance(location, Path) and location.exists() and not location.is_dir():
            return [Pipe(location)]
        return [File(*found) for found in find_files(location)]
    except OSError as error:
        raise InputError(f"{_shown(address)}: {error.strerror}") from None


def _shown(address: Address) -> str:
    return str(address) if is_location(address) else without_secrets(str(address))


def _title(addresses: tuple[Address, ...], inputs: int) -> str:
    named = ", ".join(map(_shown, addresses[:3])) + ", ..." * (len(addresses) > 3)
    return named if inputs == len(addresses) <= 3 else f"{named} ({inputs:,} files)"


def _conformed(
    frames: Iterable[pl.DataFrame], schema: pl.Schema | None, input: Input
) -> Iterator[pl.DataFrame]:
    for frame in frames:
        checkpoint()
        if schema is not None and frame.schema != schema:
            with explained("part of one table", input.name):
                frame = pl.concat([pl.DataFrame(schema=schema), frame], how="diagonal_relaxed")
        yield frame


def _in_batches(frames: Iterable[pl.DataFrame], rows: int) -> Iterator[pl.DataFrame]:
    waiting, full_batches = pl.DataFrame(), 0
    for frame in frames:
        waiting = pl.concat([waiting, frame]) if waiting.width else frame
        while waiting.height >= rows:
            yield waiting.head(rows)
            waiting, full_batches = waiting.slice(rows), full_batches + 1
    if waiting.height or not full_batches:
        yield waiting
