"""JSON Lines: one object a line. A key that a line lacks is an empty cell."""

import io
import json
from collections.abc import Callable, Iterable, Iterator
from typing import IO

import polars as pl

from densor.schemas.errors import InputError, TooLargeError
from densor.tables.io.encoding import encoding_of
from densor.tables.io.sheets import check_width

_BLOCK = 1 << 22
_MOST_CELLS_A_CHARACTER = 4
_KEY = r'[{,]\s*"(?:[^"\\]|\\.)*"\s*:'


def read(file: IO[bytes]) -> Iterator[pl.DataFrame]:
    """Two passes, so that every batch has the columns and types of the whole file."""
    with io.TextIOWrapper(file, encoding_of(file)) as text:
        survey = _Survey()
        if not (shapes := list(_blocks(text, survey.shape_of))):
            raise InputError("the file is empty")
        text.seek(0)
        schema = pl.concat(shapes, how="diagonal_relaxed").schema
        yield from _blocks(text, lambda block: pl.read_ndjson(block.encode(), schema=schema))


class _Survey:
    """Work and memory go by lines times keys, which a small file of ever new keys could make huge."""

    def __init__(self) -> None:
        self.keys: set[str] = set()
        self.lines = self.characters = 0

    def shape_of(self, block: str) -> pl.DataFrame:
        found = pl.Series([block]).str.extract_all(_KEY)[0].unique()
        self.keys.update(found.str.strip_chars("{,: \t"))
        self.lines += block.count("\n") + 1
        self.characters += len(block)
        check_width(len(self.keys))
        if len(self.keys) * self.lines > _MOST_CELLS_A_CHARACTER * max(self.characters, _BLOCK):
            raise TooLargeError(f"the lines have {len(self.keys):,} different keys but only a few each")
        return pl.DataFrame(schema=pl.scan_ndjson(block.encode(), infer_schema_length=None).collect_schema())


def _blocks(text: IO[str], parse: Callable[[str], pl.DataFrame]) -> Iterator[pl.DataFrame]:
    first_line = 1
    while lines := text.readlines(_BLOCK):
        if block := "".join(lines).strip():
            try:
                yield parse(block)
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
