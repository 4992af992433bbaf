"""A model's columns: the one place that maps raw values to cells, and cells to what a density takes."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import Field

from densor.schemas.conditions import Condition, Rule
from densor.schemas.errors import InputError, Location
from densor.schemas.frozen import Frozen
from densor.schemas.layout import OMITTED, Cells, Encoded, Floats, Layout, Mask
from densor.schemas.validation import located
from densor.tables.columns.base import LOG_UNSEEN
from densor.tables.columns.labels import Labels
from densor.tables.columns.left_out import LeftOut
from densor.tables.columns.number import Number
from densor.tables.columns.time import Time
from densor.tables.compatibility import refusals
from densor.tables.conditions import regions, rules
from densor.tables.conditions.regions import Region
from densor.tables.names import unknown_column
from densor.tables.parser import Parser, Record
from densor.tables.text.dialect import Dialect
from densor.tables.variables import Variables


class Table(Frozen):
    """It holds no training row, ID or free text: only labels and point masses that several rows share."""

    columns: tuple[Annotated[Labels | Number | Time, Field(discriminator="kind")], ...]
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
        return {name: index for index, name in enumerate(self.names)}

    @cached_property
    def _variables(self) -> Variables:
        return Variables(self.columns)

    @cached_property
    def layout(self) -> Layout:
        return self._variables.layout

    def variables_of(self, column: int) -> tuple[int, ...]:
        return self._variables.of_column[column]

    def index(self, name: str, loc: Location = ()) -> int:
        name = self._parser.names.find(name) or name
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
    def _parser(self) -> Parser:
        return Parser(self.columns, self.header or self.names)

    def dialect(self, batches: Iterable[pl.DataFrame]) -> Dialect:
        """How one source differs from training. It reads only as many batches as it needs."""
        return self._parser.dialect(batches)

    def parse(self, data: Any, dialect: Dialect | None = None) -> Cells:
        """Records, a frame, an array or a path. Without `dialect`, the data is a whole source."""
        return self._parser.parse(data, dialect)

    def parse_together(self, records: Sequence[Record], sizes: Iterable[int]) -> Cells:
        """The records of several sources, of these sizes, end to end. No source affects another."""
        return self._parser.parse_together(records, sizes)

    def extra_columns(self, names: Iterable[str]) -> list[str]:
        """Those of a frame's columns that the model does not know, and `parse` passes over."""
        matched = self._parser.names.match(listed := list(names))
        return [name for name in listed if name not in matched]

    def as_read(self, cells: Cells, sent: Sequence[Record]) -> list[dict[str, Any]]:
        """Records for JSON that give these cells again, whatever dialect they were `sent` in."""
        records = []
        for row, record in zip(cells.T.tolist(), sent, strict=True):
            values = {known: record[name] for name, known in self._parser.names.match(list(record)).items()}
            for column, cell in zip(self.columns, row, strict=True):
                if cell != OMITTED:
                    values[column.name] = column.as_written(cell, values.get(column.name))
            records.append(values)
        return records

    def parse_value(self, column: int, value: Any, loc: Location = ()) -> float:
        with located(loc):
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
        known = np.array([[fixed.get(index, OMITTED)] for index in range(len(self.columns))]).repeat(
            state.shape[1], 1
        )
        spans = {index: region.spans for index, region in regions.items()}

        def noise(_: int) -> Floats:
            return np.asarray(rng.random(state.shape[1]))

        for index in reversed(self._variables.in_order):
            time = self.columns[index]
            if (
                isinstance(time, Time)
                and time.anchor is not None
                and known[time.anchor, 0] == OMITTED
                and np.isfinite(known[index, 0])
            ):
                at = self.variables_of(index)[time.pieces.index("gap")]
                gap = time.parts[time.pieces.index("gap")].decode(
                    state[at], centre[self._variables.ranks[at]], None, rng.random
                )
                anchor = self.columns[time.anchor]
                assert isinstance(anchor, Time)
                known[time.anchor] = anchor.snap(
                    time.from_units(time.to_units(known[index]) - np.nan_to_num(gap) + noise(0))
                )
        return self._variables.decode(state, centre, known, spans, noise)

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
        with located(loc):
            spans, null = regions.allowed_by(self.columns[column], condition)
        return Region(self.columns[column], self.variables_of(column), spans, null)

    @cached_property
    def _trained_regions(self) -> dict[int, Region]:
        return {
            index: Region(column, self.variables_of(index), spans, null=True)
            for index, column in enumerate(self.columns)
            if (spans := column.trained) is not None
        }

    def trained_regions(self) -> dict[int, Region]:
        return dict(self._trained_regions)

    def with_anchors(self, asked: Mapping[int, Region], fixed: Collection[int]) -> dict[int, Region]:
        """The regions, and those that they imply for anchors which are not `fixed`."""
        narrowed = dict(asked)
        for index in reversed(self._variables.in_order):
            time, region = self.columns[index], narrowed.get(index)
            if not isinstance(time, Time) or time.anchor is None or region is None or region.null:
                continue
            if (near := time.anchor_span(region.spans)) is not None and time.reference is None:
                reach = Region(self.columns[time.anchor], self.variables_of(time.anchor), near, null=False)
                narrowed[time.anchor] = narrowed.get(time.anchor, reach) & reach
        return {index: region for index, region in narrowed.items() if index not in fixed}

    def rule_values(self, rule: Rule, loc: Location = ()) -> rules.Holds:
        sides = ("left", rule.left), ("right", rule.right)
        places = {
            name: self.index(name, (*loc, side)) for side, value in sides for name in rules.weights_of(value)
        }
        with located(loc):
            return rules.compile_rule(rule, self.columns, places)
