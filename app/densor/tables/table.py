"""A model's columns: the one place that maps raw values to cells, and cells to what a density takes."""

import difflib
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Annotated, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import Field

from densor.schemas.conditions import Condition, Rule
from densor.schemas.errors import InputError, Location
from densor.schemas.layout import OMITTED, Cells, Encoded, Floats, Layout, Mask
from densor.tables.columns.base import LOG_UNSEEN, Frozen
from densor.tables.columns.left_out import LeftOut
from densor.tables.columns.number import Number
from densor.tables.compatibility import refusals
from densor.tables.conditions import regions, rules
from densor.tables.conditions.regions import AnyColumn, Region
from densor.tables.io.arrays import from_numpy
from densor.tables.io.frames import as_records, kind_of, to_polars
from densor.tables.parsing import as_written, parse_series
from densor.tables.text.dialect import Dialect
from densor.tables.text.spelling import folded, shown
from densor.tables.variables import Variables

FEW_ROWS = 48
"""Up to this many, going value by value beats a handful of polars calls for each column."""


class Table(Frozen):
    """It holds no training row, ID or free text: only labels and point masses that several rows share."""

    columns: tuple[Annotated[AnyColumn, Field(discriminator="sort")], ...]
    left_out: tuple[LeftOut, ...] = ()
    header: tuple[str, ...] = ()
    """The names of both, in the training data's order."""
    orders: tuple[tuple[int, int], ...] = ()
    """Pairs of columns with left <= right in every training row."""

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: index for index, known in enumerate(self.names) for name in _spellings(known)} | {
            name: index for index, name in enumerate(self.names)
        }

    @cached_property
    def _variables(self) -> Variables:
        return Variables(self.columns)

    @cached_property
    def layout(self) -> Layout:
        return self._variables.layout

    def variables_of(self, column: int) -> tuple[int, ...]:
        return self._variables.of_column[column]

    def index(self, name: str, loc: Location = ()) -> int:
        if name in self._places:
            return self._places[name]
        if reason := next((column.reason for column in self.left_out if column.name == name), None):
            raise InputError(f"column {name!r} is not modelled ({reason})", loc, "unknown_column")
        raise unknown_column(name, [*self.names, *(column.name for column in self.left_out)], loc)

    def describe(self) -> list[dict[str, Any]]:
        return [column.describe() for column in self.columns]

    def refusals(self, successor: "Table") -> list[str]:
        """Why `successor` would reject records that this table accepts."""
        return refusals([*self.columns, *self.left_out], [*successor.columns, *successor.left_out])

    @cached_property
    def _parsers(self) -> dict[str, tuple[int, Callable[[Any], float]]]:
        """Values of left-out columns land in a spare place after the last column."""
        ignored = {column.name: (len(self.columns), _ignore) for column in self.left_out}
        return ignored | {name: (index, self.columns[index].parse) for name, index in self._places.items()}

    def dialect(self, batches: Iterable[pl.DataFrame]) -> Dialect:
        """How one source spells its numbers and dates. It reads only as many batches as it needs."""
        return Dialect()

    def parse(self, data: Any, dialect: Dialect | None = None) -> Cells:
        """Records, a frame, an array or a path. Without `dialect`, the data is a whole source."""
        if (records := as_records(data)) is not None:
            return self.parse_records(records)
        if isinstance(data, np.ndarray) and data.ndim == 2 and data.dtype.kind in "biuf":
            return self.parse_array(data)
        return self.parse_data(data)

    def parse_together(self, records: Sequence[Mapping[str, Any]], sizes: Iterable[int]) -> Cells:
        """The records of several sources, of these sizes, end to end. No source affects another."""
        return self.parse_records(records)

    def extra_columns(self, names: Iterable[str]) -> list[str]:
        """Those of a frame's columns that the model does not know, and `parse` passes over."""
        return []

    def as_read(self, cells: Cells, sent: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
        """Records for JSON that give these cells again, whatever dialect they were `sent` in."""
        return [dict(record) for record in sent]

    def parse_records(self, records: Sequence[Mapping[str, Any]]) -> Cells:
        parsers, blank = self._parsers, [OMITTED] * (len(self.columns) + 1)
        rows: list[list[float]] = []
        try:
            for record in records:
                row = blank.copy()
                for name, value in record.items():
                    index, parse = parsers[name]
                    row[index] = parse(value)
                rows.append(row)
        except KeyError:
            self.index(name, ("records", len(rows), name))
            raise
        except InputError as error:
            raise InputError(error.msg, ("records", len(rows), name), error.type) from None
        return np.ascontiguousarray(np.array(rows).reshape(-1, len(blank)).T[:-1])

    def parse_frame(self, frame: pl.DataFrame) -> Cells:
        """A column that the frame lacks is omitted."""
        present = {}
        for series in frame.get_columns():
            if series.name not in self._parsers:
                self.index(series.name)
            present[self._parsers[series.name][0]] = series
        columns = as_written(self.columns, present)
        if 0 < frame.height <= FEW_ROWS and columns is self.columns:
            # A whole column can settle what one value cannot, such as day or month first.
            with suppress(InputError):
                rows = frame.to_dicts()
                return self.parse_records([{k: v if v == v else None for k, v in r.items()} for r in rows])
        cells = np.empty((len(columns), frame.height))
        for index, column in enumerate(columns):
            cells[index] = parse_series(column, present[index]) if index in present else OMITTED
        return cells

    def parse_data(self, data: Any) -> Cells:
        """Any kind of frame, or a path. A few pandas rows skip the conversion, which would cost the most."""
        if (
            kind_of(data) == "pandas"
            and data.ndim == 2
            and 0 < len(data) <= FEW_ROWS
            and data.columns.is_unique
        ):
            names, rows = data.columns.tolist(), data.to_numpy(object, na_value=None).tolist()
            records = [dict(zip(names, row, strict=True)) for row in rows]
            numbers = [column.name for column in self.columns if column.sort == "number"]
            if not any(isinstance(record.get(name), str) for record in records for name in numbers):
                with suppress(InputError):
                    return self.parse_records(records)
        return self.parse_frame(to_polars(data))

    @cached_property
    def _is_matrix(self) -> bool:
        is_numbers = all(isinstance(column, Number) for column in self.columns) and not self.left_out
        return is_numbers and self.names == [f"x{index}" for index in range(len(self.names))]

    def parse_array(self, array: NDArray[Any]) -> Cells:
        """Columns x0, x1, ..., or the training data's columns in their order. NaN is an empty cell."""
        fits = array.ndim == 2 and array.shape[1] == len(self.header or self.names)
        if fits and self._is_matrix and array.dtype.kind in "fiu" and not np.isinf(array).any():
            return np.array(array.T, np.float64, order="C")
        frame = from_numpy(array)
        if fits and not any(name in self._parsers for name in frame.columns):
            frame.columns = list(self.header or self.names)
        return self.parse_frame(frame)

    def parse_value(self, column: int, value: Any, loc: Location = ()) -> float:
        with _located(loc):
            return self.columns[column].parse(value)

    def encode(self, cells: Cells) -> Encoded:
        return self._variables.encode(cells)

    def novelty(self, encoded: Encoded) -> Floats:
        """By column, the surprise in nats that the network cannot see: rare labels, and unseen values."""
        offset = encoded.offset
        # A number off its step has no offset.
        unseen = np.where(offset, offset, LOG_UNSEEN / 2)
        return np.asarray(-np.where(encoded.unseen, unseen, offset * self._offset_is_rarity) * self.counted)

    @cached_property
    def counted(self) -> Mask:
        """(columns, 1): those that count towards risk and drift."""
        return np.array([[not column.calendar] for column in self.columns])

    @cached_property
    def affected(self) -> Mask:
        """(columns, columns): a wrong value in column j spoils the terms of those that [:, j] marks."""
        anchors = np.array([getattr(column, "anchor", None) for column in self.columns], float)
        return np.asarray(np.eye(len(anchors), dtype=bool) | (anchors[:, None] == np.arange(len(anchors))))

    @cached_property
    def _offset_is_rarity(self) -> Mask:
        return np.array([[not column.ordered] for column in self.columns])

    def decode(
        self,
        state: NDArray[np.int32],
        centre: NDArray[Any],
        rng: np.random.Generator,
        regions: Mapping[int, Region],
        fixed: Mapping[int, float],
    ) -> Cells:
        """Drawn variables as cells that lie within `regions`, with the `fixed` columns filled in."""
        return self._variables.decode(state, centre, rng, regions, fixed)

    @cached_property
    def _outputs(self) -> list[int | LeftOut]:
        outputs: dict[str, int | LeftOut] = {c.name: c for c in self.left_out if c.kind == "id"}
        outputs |= self._places
        return [outputs[name] for name in self.header or self.names if name in outputs]

    def to_frame(self, cells: Cells, rng: np.random.Generator, first_row: int = 0) -> pl.DataFrame:
        """Rows in the training data's types and order, with fresh IDs."""
        return pl.DataFrame(
            [
                self.columns[at].to_series(cells[at])
                if isinstance(at, int)
                else at.fresh_ids(cells.shape[1], first_row, rng)
                for at in self._outputs
            ]
        )

    def to_records(self, cells: Cells, rng: np.random.Generator, first_row: int = 0) -> list[dict[str, Any]]:
        """The same rows as `to_frame`, ready for JSON."""
        values = {}
        for at in self._outputs:
            if isinstance(at, int):
                values[self.names[at]] = self.columns[at].to_values(cells[at])
            else:
                values[at.name] = at.fresh_ids(cells.shape[1], first_row, rng).to_list()
        return [dict(zip(values, row, strict=True)) for row in zip(*values.values(), strict=True)]

    def to_value(self, column: int, cell: float) -> Any:
        return None if cell == OMITTED else self.columns[column].to_values(np.array([cell], np.float64))[0]

    def region(self, column: int, condition: Condition, loc: Location = ()) -> Region:
        with _located(loc):
            spans, null = regions.allowed_by(self.columns[column], condition)
        return Region(self.columns[column], self.variables_of(column), spans, null)

    @cached_property
    def _trained_regions(self) -> dict[int, Region]:
        return {
            index: Region(column, self.variables_of(index), spans, null=True)
            for index, column in enumerate(self.columns)
            if (spans := regions.trained(column)) is not None
        }

    def trained_regions(self) -> dict[int, Region]:
        return dict(self._trained_regions)

    def with_anchors(self, asked: Mapping[int, Region], fixed: Collection[int]) -> dict[int, Region]:
        """The regions, and those that they imply for anchors which are not `fixed`."""

        def everything(index: int) -> Region:
            column = self.columns[index]
            return Region(column, self.variables_of(index), column.span(-np.inf, np.inf), null=True)

        narrowed = regions.with_anchors(asked, everything)
        return {index: region for index, region in narrowed.items() if index not in fixed}

    def rule_values(self, rule: Rule, loc: Location = ()) -> rules.Holds:
        for side, value in ("left", rule.left), ("right", rule.right):
            for name in rules.weights_of(value):
                self.index(name, (*loc, side))
        with _located(loc):
            return rules.compile_rule(rule, self.columns, self._places)


def unknown_column(name: str, names: Collection[str], loc: Location = ()) -> InputError:
    known = {folded(known): known for known in names}
    nearest = difflib.get_close_matches(folded(str(name)[:200]), known, n=1)
    listed = ", ".join(list(names)[:20]) + ", ..." * (len(names) > 20)
    advice = f"did you mean {known[nearest[0]]!r}?" if nearest else f"the columns are {listed}"
    return InputError(f"no column named {shown(name)}; {advice}", loc, "unknown_column")


def _spellings(name: str) -> set[str]:
    """macOS writes an accent as a character of its own."""
    return {name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)}


def _ignore(value: Any) -> float:
    return OMITTED


@contextmanager
def _located(loc: Location) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(error.msg, loc, error.type) from None
