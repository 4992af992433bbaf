"""A model's columns: the one place that maps raw values to cells, and cells to what a density takes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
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
from densor.tables.columns.base import LOG_UNSEEN, Column
from densor.tables.columns.labels import Labels
from densor.tables.columns.left_out import LeftOut
from densor.tables.columns.number import Number
from densor.tables.columns.time import Time
from densor.tables.compatibility import refusals
from densor.tables.conditions import regions
from densor.tables.conditions.regions import Region
from densor.tables.conditions.rules import Comparison, names_in
from densor.tables.events import Events
from densor.tables.names import unknown_column
from densor.tables.output import Origin, RowMaker
from densor.tables.parser import Parser, Record
from densor.tables.people import FEWEST_PEOPLE, People, ids_of
from densor.tables.relations.base import Fact, Relation
from densor.tables.relations.formula import Formula
from densor.tables.relations.invariants import EmptyWhen, Order, ValidDate
from densor.tables.relations.lookup import Lookup, PartOfDate
from densor.tables.stand_ins.base import Indices
from densor.tables.text.dialect import Dialect
from densor.tables.variables import ColumnNoise, Variables

RELIABLE = 0.99
"""A record that breaks what holds in this share of rows is unusual for that alone."""


class Table(Frozen):
    """It holds no row, person, ID or free text: only labels and point masses that several people share."""

    columns: tuple[Annotated[Labels | Number | Time, Field(discriminator="kind")], ...]
    left_out: tuple[LeftOut, ...] = ()
    header: tuple[str, ...] = ()
    """The names of both, in the training data's order."""
    order: tuple[int, ...] = ()
    """The order in which the network takes the columns, if not their own."""
    relations: tuple[Annotated[Formula | Lookup | PartOfDate, Field(discriminator="kind")], ...] = ()
    invariants: tuple[Annotated[EmptyWhen | ValidDate, Field(discriminator="kind")], ...] = ()
    orders: tuple[Order, ...] = ()
    people: tuple[People, ...] = ()
    events: Events | None = None

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def own_columns(self) -> list[Column]:
        """Without the summaries of history."""
        return [column for column in self.columns if not column.summary]

    @property
    def entities(self) -> list[str]:
        return [entity.name for entity in self.events.entities] if self.events else []

    @cached_property
    def asked_for(self) -> list[str]:
        """The columns that a whole record has, in the order of `missing`."""
        return [*(column.name for column in self.own_columns), *self.entities]

    def missing(self, cells: Cells) -> Mask:
        """The columns that each record omits. An omitted entity shows in its summaries."""
        if (events := self.events) is None:
            return np.equal(cells, OMITTED)
        unnamed = cells[events.firsts] == OMITTED
        return np.vstack(
            [cells[: len(self.own_columns)] == OMITTED, unnamed & (cells[events.time] != OMITTED)]
        )

    def known_name(self, name: str) -> str | None:
        """The training data's name for one of a source's columns."""
        return self._parser.names.find(name)

    def without_outcomes(self, cells: Cells) -> Cells:
        """For a question about a column, which they would give away."""
        outcomes = np.array([[column.summary == "outcome"] for column in self.columns])
        return np.where(outcomes, OMITTED, cells) if self.events else cells

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names)}

    @cached_property
    def _variables(self) -> Variables:
        return Variables(self.columns, self.relations, self.order or range(len(self.columns)))

    @cached_property
    def layout(self) -> Layout:
        return self._variables.layout

    @property
    def sources(self) -> list[tuple[int, ...]]:
        """For each column, those that it is computed or measured from."""
        return self._variables.sources

    @property
    def in_order(self) -> list[int]:
        """The columns, each after its sources."""
        return self._variables.in_order

    @property
    def derived(self) -> list[Relation]:
        """The relations, in the order of `Encoded.follows`."""
        return self._variables.derived

    @cached_property
    def anchored(self) -> list[tuple[int, int]]:
        return [
            (index, column.anchor) for index, column in enumerate(self.columns) if column.anchor is not None
        ]

    @cached_property
    def computed(self) -> list[tuple[int, int]]:
        return [(relation.result, source) for relation in self.relations for source in relation.inputs]

    @cached_property
    def calculated(self) -> list[tuple[int, int]]:
        """Those of `computed` that are by a formula."""
        return [(r.result, source) for r in self.relations if isinstance(r, Formula) for source in r.inputs]

    @cached_property
    def linked(self) -> Mask:
        """(columns, 1): those in a relation, or in a chain of times."""
        return np.isin(np.arange(len(self.columns)), self.anchored + self.computed)[:, None]

    @cached_property
    def noisy(self) -> list[int]:
        """The columns whose draws need a random number besides their variables."""
        results = {relation.result for relation in self.relations}
        return [index for index, column in enumerate(self.columns) if column.is_noisy or index in results]

    def beyond_training(self, cells: Cells) -> Mask:
        """The rows that lie outside the trained period. An event is placed by its history instead."""
        beyond = np.full(cells.shape[1], self.events is not None)
        for index, column in enumerate(self.own_columns):
            if column.calendar or column.scale == "date":
                low, high = column.extent
                values = column.ordinary(cells[index]) if column.ordered else cells[index]
                beyond |= ((values < low) | (values > high)) & (values != OMITTED)
        return beyond

    @cached_property
    def facts(self) -> list[Fact]:
        """What a record can break, in the order of `Encoded.broken`."""
        return [*self.derived, *self.invariants]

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
        return [column.describe() for column in self.own_columns]

    def describe_facts(self) -> list[dict[str, Any]]:
        """The relations and invariants in words, each with the share of training rows that it holds in."""
        return [
            {
                "text": fact.describe(self.columns),
                "columns": [self.names[i] for i in (fact.result, *fact.inputs)],
                "share": fact.share,
            }
            for fact in self.facts
        ]

    def refusals(self, successor: "Table") -> list[str]:
        """Why `successor` would reject records that this table accepts."""
        return refusals([*self.own_columns, *self.left_out], [*successor.own_columns, *successor.left_out])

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

    def places_of(self, names: Sequence[str]) -> dict[int, int]:
        """For each of a frame's columns that is modelled, its place there and here."""
        matched = self._parser.names.match(list(names))
        return {
            at: self._places[matched[name]]
            for at, name in enumerate(names)
            if matched.get(name) in self._places
        }

    def extra_columns(self, names: Iterable[str]) -> list[str]:
        """Those of a frame's columns that the model does not know, and `parse` passes over."""
        matched = self._parser.names.match(listed := list(names))
        return [name for name in listed if name not in matched]

    def as_read(self, cells: Cells, sent: Sequence[Record]) -> list[dict[str, Any]]:
        """Records for JSON that give these cells again, whatever dialect they were `sent` in."""
        records = []
        for row, record in zip(cells.T.tolist(), sent, strict=True):
            values = {known: record[name] for name, known in self._parser.names.match(list(record)).items()}
            for column, cell in zip(self.own_columns, row, strict=False):
                if cell != OMITTED:
                    values[column.name] = column.as_written(cell, values.get(column.name))
            records.append(values)
        return records

    def parse_value(self, column: int, value: Any, loc: Location = ()) -> float:
        with located(loc):
            return self.columns[column].parse(value)

    def encode(self, cells: Cells) -> Encoded:
        encoded = self._variables.encode(cells)
        if self.events:
            encoded = encoded._replace(excess=self.events.excess(cells))
        if not self.invariants:
            return encoded
        broken = [invariant.broken(self.columns, cells) for invariant in self.invariants]
        return encoded._replace(broken=np.vstack([encoded.broken, *broken]))

    def novelty(self, encoded: Encoded) -> Floats:
        """By column, the nats that the network cannot see: rare labels, unseen values, broken relations."""
        offset = encoded.offset
        # A number off its step has no offset.
        unseen = np.where(offset, offset, LOG_UNSEEN / 2)
        novelty = -np.where(encoded.unseen, unseen, offset * self._offset_is_rarity)
        if np.count_nonzero(encoded.broken):
            novelty = np.maximum(novelty, self._surprise_at_breaks @ encoded.broken)
        novelty[len(self.own_columns) :] += encoded.excess
        return np.asarray(novelty * self.counted)

    @cached_property
    def _surprise_at_breaks(self) -> Floats:
        """(columns, facts). Breaks that training showed often are left to the network."""
        surprise = np.zeros((len(self.columns), len(self.facts)))
        for index, fact in enumerate(self.facts):
            if fact.share >= RELIABLE:
                surprise[fact.result, index] = -LOG_UNSEEN if fact.share == 1 else -np.log1p(-fact.share)
        return surprise

    @cached_property
    def counted(self) -> Mask:
        """(columns, 1): those that count towards risk and drift."""
        return np.array([[not column.calendar] for column in self.columns])

    @cached_property
    def affected(self) -> Mask:
        """(columns, columns): a wrong value in column j spoils the terms of those that [:, j] marks."""
        affected = np.eye(len(self.columns), dtype=bool)
        for index, sources in enumerate(self.sources):
            affected[index, list(sources)] = True
        return affected

    @cached_property
    def _offset_is_rarity(self) -> Mask:
        return np.array([[not column.ordered] for column in self.columns])

    def decode(
        self,
        state: NDArray[np.int32],
        centre: NDArray[Any],
        known: Cells,
        regions: Mapping[int, Region],
        noise: ColumnNoise,
    ) -> Cells:
        """Drawn variables as cells. `known` has one row or all, and omits what is drawn."""
        return self._variables.decode(
            state, centre, known, {index: r.spans for index, r in regions.items()}, noise
        )

    @cached_property
    def _output(self) -> RowMaker:
        return RowMaker(self.header or self.names, self.columns, self.left_out, self.people, self.relations)

    def to_frame(self, cells: Cells, origin: Origin) -> pl.DataFrame:
        """Rows in the training data's types and order, with stand-ins for what the model does not hold."""
        return self._output.frame(cells, origin)

    def to_records(self, cells: Cells, origin: Origin) -> list[dict[str, Any]]:
        """The same rows as `to_frame`, ready for JSON."""
        return next(self.record_blocks(cells, origin, max(cells.shape[1], 1)))

    def record_blocks(self, cells: Cells, origin: Origin, size: int) -> Iterator[list[dict[str, Any]]]:
        return self._output.records(cells, origin, size)

    def people_in(self, frame: pl.DataFrame) -> Indices | None:
        """For each row, a number that one person's rows share."""
        ids = ids_of(frame[self.people[0].columns[0]]) if self.people else None
        return ids if ids is not None and ids.max() + 1 >= FEWEST_PEOPLE else None

    def to_value(self, column: int, cell: float) -> Any:
        return None if cell == OMITTED else self.columns[column].to_values(np.array([cell], np.float64))[0]

    def region(self, column: int, condition: Condition, loc: Location = ()) -> Region:
        with located(loc):
            spans, null = regions.allowed_by(self.columns[column], condition)
        return Region(self.columns[column], self.variables_of(column), spans, null, is_asked=True)

    @cached_property
    def _trained_regions(self) -> dict[int, Region]:
        return {
            index: Region(column, self.variables_of(index), spans, null=True)
            for index, column in enumerate(self.columns)
            if (spans := column.trained) is not None
        }

    def trained_regions(self) -> dict[int, Region]:
        return dict(self._trained_regions)

    def with_anchors(self, asked: Mapping[int, Region], known: Cells) -> dict[int, Region]:
        """The regions, and those that they imply for anchors that no row of `known` has."""
        narrowed = dict(asked)
        for index in reversed(self.in_order):
            time, region = self.columns[index], narrowed.get(index)
            if not isinstance(time, Time) or time.anchor is None or region is None or region.null:
                continue
            if (near := time.anchor_span(region.spans)) is not None and time.reference is None:
                reach = Region(self.columns[time.anchor], self.variables_of(time.anchor), near, null=False)
                narrowed[time.anchor] = narrowed.get(time.anchor, reach) & reach
        return {index: region for index, region in narrowed.items() if (known[index] == OMITTED).all()}

    def comparison(self, rule: Rule, loc: Location = ()) -> Comparison:
        sides = ("left", rule.left), ("right", rule.right)
        places = {name: self.index(name, (*loc, side)) for side, value in sides for name in names_in(value)}
        with located(loc):
            return Comparison(rule, self.columns, places)
