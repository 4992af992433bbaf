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

ColumnNoise = Callable[[int], Floats]
"""Gives a column's uniform random number for each row."""


class Variables:
    """Variables come in column order, except that those which move with the calendar come last."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = columns
        entries = [
            (index, place) for index, column in enumerate(columns) for place in range(len(column.parts))
        ]
        entries.sort(key=lambda entry: columns[entry[0]].parts[entry[1]].calendar)
        self.parts = [columns[index].parts[place] for index, place in entries]
        self.owners = np.array([index for index, _ in entries])
        at = {entry: variable for variable, entry in enumerate(entries)}
        self.of_column = [tuple(at[i, place] for place in range(len(c.parts))) for i, c in enumerate(columns)]
        self.heads = np.array([variables[0] for variables in self.of_column])
        self.ranks = np.cumsum([part.axis is not None for part in self.parts]) - 1
        self.layout: Layout = tuple(self._variable(variable) for variable in range(len(entries)))
        self.codec = Codec(self.parts)
        self.compound = [index for index, column in enumerate(columns) if not isinstance(column, PlainColumn)]
        self.is_plain = not self.compound and (self.owners == np.arange(len(columns))).all()
        anchors = {index: [] if c.anchor is None else [c.anchor] for index, c in enumerate(columns)}
        self.in_order = list(TopologicalSorter(anchors).static_order())
        """The columns, each after those that it is computed from."""

    def _variable(self, at: int) -> Variable:
        index, part = int(self.owners[at]), self.parts[at]
        head, valueless = self.of_column[index][0], self.columns[index].first_valueless
        absent_with = (head, valueless) if at != head and valueless is not None else None
        return Variable(index, part.classes, part.axis, absent_with, part.calendar)

    def _anchor(self, column: Column, cells: Cells) -> Floats:
        return (
            cells[0] if column.anchor is None else self.columns[column.anchor].ordinary(cells[column.anchor])
        )

    def encode(self, cells: Cells) -> Encoded:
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
            cells[index] = drawn if is_drawn[index].all() else np.where(is_drawn[index], drawn, known[index])
        return cells
