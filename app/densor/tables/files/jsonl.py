"""JSON Lines: one object a line. A key that a line lacks is an empty cell."""

import io
import json
from collections.abc import Iterable, Iterator
from typing import IO

import polars as pl

from densor.schemas.errors import InputError
from densor.tables.files.text import encoding_of

_BLOCK = 1 << 22


def read(file: IO[bytes]) -> Iterator[pl.DataFrame]:
    """Two passes, so that every batch has the columns and types of the whole file."""
    with io.TextIOWrapper(file, encoding_of(file)) as text:
        shapes = [frame.clear() for frame in _blocks(text, None)]
        if not shapes:
            raise InputError("the file is empty")
        text.seek(0)
        yield from _blocks(text, pl.concat(shapes, how="diagonal_relaxed").schema)


def _blocks(text: IO[str], schema: pl.Schema | None) -> Iterator[pl.DataFrame]:
    first_line = 1
    while lines := text.readlines(_BLOCK):
        if block := "".join(lines).strip():
            try:
                yield pl.read_ndjson(block.encode(), schema=schema, infer_schema_length=None)
            except pl.exceptions.PolarsError:
                _name_the_bad_line(lines, first_line)
                raise
        first_line += len(lines)


def _name_the_bad_line(lines: list[str], first_line: int) -> None:
    def refuse(constant: str) -> None:
        raise ValueError(f"{constant} is not JSON; write null for an empty cell")

    for number, line in enumerate(lines, first_line):
        try:
            if line.strip() and not isinstance(json.loads(line, parse_constant=refuse), dict):
                raise ValueError("not an object")
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", error)
            raise InputError(f"line {number}: expected one JSON object a line ({cause})") from None


def write(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    for frame in frames:
        file.write(frame.write_ndjson().encode())
