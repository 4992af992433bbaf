"""Spreads columns over variables, and gathers drawn variables back into columns."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from graphlib import TopologicalSorter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from densor.schemas.layout import OMITTED, Cells, Encoded, Floats, Layout, Variable
from densor.tables.columns.base import Column, PlainColumn, Spans
from densor.tables.columns.codec import Codec
from densor.tables.relations.base import Relation
from densor.tables.relations.hints import hints

ColumnNoise = Callable[[int], Floats]
"""Gives a column's uniform random number for each row."""


def _stage(column: Column, part: int) -> int:
    """Nothing may be conditional on the calendar, and only the calendar on an outcome."""
    return 2 * (column.parts[part].calendar and column.summary is None) + (column.summary == "outcome")


class Variables:
    """Variables follow `order`, except that derived ones come later, and those of the calendar last."""

    def __init__(
        self, columns: Sequence[Column], relations: Sequence[Relation], order: Sequence[int]
    ) -> None:
        self.columns, self.relations = columns, {relation.result: relation for relation in relations}
        self.sources = [
            self.relations[index].inputs
            if index in self.relations
            else ()
            if c.anchor is None
            else (c.anchor,)
            for index, c in enumerate(columns)
        ]
        """For each column, those that it is computed or measured from."""
        self.in_order = list(TopologicalSorter(dict(enumerate(self.sources))).static_order())
        """The columns, each after its sources."""
        ranked = [
            *(i for i in order if i not in self.relations),
            *(i for i in self.in_order if i in self.relations),
        ]
        entries = [(index, place) for index in ranked for place in range(len(columns[index].parts))]
        entries.sort(key=lambda entry: _stage(columns[entry[0]], entry[1]))
        self.parts = [columns[index].parts[place] for index, place in entries]
        self.owners = np.array([index for index, _ in entries])
        at = {entry: variable for variable, entry in enumerate(entries)}
        self.of_column = [tuple(at[i, place] for place in range(len(c.parts))) for i, c in enumerate(columns)]
        self.heads = np.array([variables[0] for variables in self.of_column])
        self.ranks = np.cumsum([part.axis is not None for part in self.parts]) - 1
        self.layout: Layout = tuple(self._variable(variable) for variable in range(len(entries)))
        self.derived = [self.relations[variable.column] for variable in self.layout if variable.inputs]
        """The relations in the order of their variables."""
        self.codec = Codec(self.parts)
        self.compound = [index for index, column in enumerate(columns) if not isinstance(column, PlainColumn)]
        self.is_plain = not self.compound and (self.owners == np.arange(len(columns))).all()

    def _variable(self, at: int) -> Variable:
        index, part = int(self.owners[at]), self.parts[at]
        head, valueless = self.of_column[index][0], self.columns[index].first_valueless
        relation = self.relations.get(index)
        return Variable(
            index,
            part.classes,
            part.axis,
            absent_with=(head, valueless) if at != head and valueless is not None else None,
            calendar=part.calendar,
            inputs=tuple(self.of_column[source][0] for source in relation.inputs) if relation else (),
            variants=relation.shares if relation else (),
            valued=min(part.valued, valueless or part.classes),
            hints=hints(index, self.columns, list(self.relations.values())) if self.relations else (),
        )

    def _anchor(self, column: Column, cells: Cells) -> Floats:
        return (
            cells[0] if column.anchor is None else self.columns[column.anchor].ordinary(cells[column.anchor])
        )

    def encode(self, cells: Cells) -> Encoded:
        encoded = self._ordinary(cells)
        if not self.derived:
            return encoded
        follows, broken = [], []
        for relation in self.derived:
            values = relation.values(self.columns, cells)
            matches = relation.matches(self.columns, cells, values)
            # A label's share of its class is counted outside the network, and only the class's own draws owe
            # it.
            owed = np.where(encoded.unseen[relation.result], 0, encoded.offset[relation.result])
            follows.append(matches * np.exp(-owed))
            broken.append(relation.unmatched(cells, values, matches))
        return encoded._replace(follows=np.vstack(follows, dtype=np.float32), broken=np.array(broken))

    def _ordinary(self, cells: Cells) -> Encoded:
        if self.is_plain:
            return self.codec.encode(cells)
        spread, offsets = cells[self.owners], {}
        for index in self.compound:
            column = self.columns[index]
            spread[list(self.of_column[index])], offsets[index] = column.split(
                cells[index], self._anchor(column, cells)
            )
        encoded = self.codec.encode(spread)
        # Only a column's first variable can be unseen or have an offset.
        offset = encoded.offset[self.heads]
        for index, extra in offsets.items():
            offset[index] += extra
        return encoded._replace(offset=offset, unseen=encoded.unseen[self.heads])

    def decode(
        self,
        state: NDArray[np.int32],
        centre: NDArray[Any],
        known: Cells,
        spans: Mapping[int, Spans],
        noise: ColumnNoise,
    ) -> Cells:
        """Drawn variables as cells within `spans`. `known` has one row or all, and omits what is drawn."""
        cells = np.empty((len(self.columns), state.shape[1]))
        is_drawn = known == OMITTED
        for index in self.in_order:
            if not is_drawn[index].any():
                cells[index] = known[index]
                continue
            column, own, uniform = self.columns[index], spans.get(index), partial(noise, index)
            parts = [
                part.decode(
                    state[at],
                    centre[self.ranks[at]] if part.axis else cells[0],
                    own if part is column else None,
                    uniform,
                )
                for at, part in zip(self.of_column[index], column.parts, strict=True)
            ]
            drawn = column.join(parts, self._anchor(column, cells), own, uniform)
            if relation := self.relations.get(index):
                variant = state[self.heads[index]] - column.parts[0].classes
                drawn = np.where(
                    variant < 0, drawn, relation.draw(self.columns, cells, variant.clip(0), uniform)
                )
            cells[index] = drawn if is_drawn[index].all() else np.where(is_drawn[index], drawn, known[index])
        return cells
