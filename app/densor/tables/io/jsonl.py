"""JSON Lines: one object a line. A key that a line lacks is an empty cell."""

import io
import json
from collections.abc import Callable, Iterable, Iterator
from typing import IO

import polars as pl
import polars.selectors as cs

from densor.schemas.errors import InputError, TooLargeError
from densor.tables.io.budget import CELL_BYTES, Budget
from densor.tables.io.encoding import text_pieces
from densor.tables.io.sheets import check_width

_BLOCK = 1 << 19
_LONGEST_UPLOADED_LINE = 1 << 20
"""A line is parsed in one step, which can take a hundred times its size in memory."""
_MOST_CELLS_A_BLOCK = 1 << 23
_MOST_CELLS_A_CHARACTER = 4
_KEY = r'[{,]\s*"(?:[^"\\]|\\.)*"\s*:'
_OBJECT = r"\{|[\[,]\s*null"
"""In a list of objects, a null takes as much room as one of them."""


def survey(file: IO[bytes], budget: Budget) -> pl.Schema:
    """A first pass, so that every batch has the columns and types of the whole file."""
    if not (shapes := list(_blocks(file, _Survey(budget).shape_of))):
        raise InputError("the file is empty")
    return pl.concat(shapes, how="diagonal_relaxed").schema


def read(file: IO[bytes], schema: pl.Schema) -> Iterator[pl.DataFrame]:
    return _blocks(file, lambda block: pl.read_ndjson(block.encode(), schema=schema))


class _Survey:
    """Work and memory go by objects times keys, which a small file of ever new keys could make huge."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.keys: set[str] = set()
        self.objects = 0
        self.densest = 0.0

    def shape_of(self, block: str) -> pl.DataFrame:
        if self.budget.is_limited and max(map(len, block.split("\n"))) > _LONGEST_UPLOADED_LINE:
            raise TooLargeError("a record may hold 1 MiB", type="too_large")
        text = pl.Series([block])
        self.budget.spend(rows=text.str.count_matches(r"(?m)^\s*\{")[0])
        self.keys.update(text.str.extract_all(_KEY)[0].unique().str.strip_chars("{,: \t"))
        check_width(len(self.keys))
        objects = text.str.count_matches(_OBJECT)[0]
        self.objects += objects
        allowed = max(_MOST_CELLS_A_BLOCK, _MOST_CELLS_A_CHARACTER * len(block))
        self.densest = max(self.densest, objects / allowed)
        if len(self.keys) * self.densest > 1:
            raise TooLargeError(f"the lines have {len(self.keys):,} different keys but only a few each")
        self.budget.check(CELL_BYTES * max(len(self.keys) * self.objects, block.count(",")))
        return pl.DataFrame(schema=pl.scan_ndjson(block.encode(), infer_schema_length=None).collect_schema())


def _blocks(file: IO[bytes], parse: Callable[[str], pl.DataFrame]) -> Iterator[pl.DataFrame]:
    first_line = 1
    for block in _whole_lines(file):
        if block.strip():
            try:
                yield parse(block.strip())
            except pl.exceptions.PolarsError:
                _name_the_bad_line(block.split("\n"), first_line)
                raise
        first_line += block.count("\n")


def _whole_lines(file: IO[bytes]) -> Iterator[str]:
    newlines, text = io.IncrementalNewlineDecoder(None, translate=True), ""
    for piece in map(newlines.decode, text_pieces(file)):
        lines, end, rest = piece.rpartition("\n")
        if end and len(text) >= _BLOCK:
            yield text + lines + end
            text = rest
        else:
            text += piece
    yield text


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
        file.write(frame.with_columns(cs.binary().bin.encode("hex")).write_ndjson().encode())
