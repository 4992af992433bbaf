"""Spreads columns over variables, and gathers drawn variables back into columns."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from densor.schemas.layout import ABSENT, Cells, Encoded, Floats, Layout, Variable
from densor.tables.codec import Codec, Coded
from densor.tables.columns.base import Spans
from densor.tables.columns.number import Number
from densor.tables.columns.time import Time
from densor.tables.conditions.regions import AnyColumn, Region


class Variables:
    """Variables come in column order, except that weeks in the calendar come last."""

    def __init__(self, columns: Sequence[AnyColumn]) -> None:
        self.columns = columns
        self.moments = {index: column for index, column in enumerate(columns) if isinstance(column, Time)}
        entries: list[tuple[bool, int, Coded]] = []
        for index, column in enumerate(columns):
            if isinstance(column, Time):
                pieces = zip(column.pieces, column.parts, strict=True)
                entries += [(piece == "week", index, part) for piece, part in pieces]
            else:
                entries.append((False, index, column))
        entries.sort(key=lambda entry: entry[0])
        self.parts = [part for _, _, part in entries]
        self.owners = np.array([index for _, index, _ in entries])
        self.of_column = [tuple(np.flatnonzero(self.owners == i).tolist()) for i in range(len(columns))]
        self.heads = np.array([variables[0] for variables in self.of_column])
        self.ranks = np.cumsum([isinstance(part, Number) for part in self.parts]) - 1
        self.layout: Layout = tuple(self._variable(at, *entry) for at, entry in enumerate(entries))
        self.codec = Codec(self.parts)

    def _variable(self, at: int, calendar: bool, column: int, part: Coded) -> Variable:
        head = self.of_column[column][0]
        null = self.parts[head].null_class
        absent_with = (head, null) if at != head and null is not None else None
        return Variable(
            column, part.classes, part.axis if isinstance(part, Number) else None, absent_with, calendar
        )

    def encode(self, cells: Cells) -> Encoded:
        if not self.moments:
            return self.codec.encode(cells)
        spread, offsets = cells[self.owners], {}
        for index, moment in self.moments.items():
            pieces, offsets[index] = moment.split(cells[index], cells[moment.anchor or 0])
            spread[list(self.of_column[index])] = pieces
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
        rng: np.random.Generator,
        regions: Mapping[int, Region],
        fixed: Mapping[int, float],
    ) -> Cells:
        def drawn(variable: int, spans: Spans | None = None) -> Floats:
            part = self.parts[variable]
            if isinstance(part, Number):
                return part.decode(state[variable], centre[self.ranks[variable]], spans)
            return part.decode(state[variable], rng, spans)

        cells = np.empty((len(self.columns), state.shape[1]))
        spans = {index: region.spans for index, region in regions.items()}
        for index, variables in enumerate(self.of_column):
            if index in fixed:
                cells[index] = fixed[index]
            elif index not in self.moments:
                cells[index] = drawn(variables[0], spans.get(index))
        # Anchors come first, then move to suit any fixed moment, and only then do the other gaps follow them.
        for index, moment in sorted(
            self.moments.items(), key=lambda m: (m[1].anchor is not None, m[0] not in fixed)
        ):
            variables = self.of_column[index]
            if index not in fixed:
                pieces = [drawn(variable) for variable in variables]
                cells[index] = moment.join(pieces, cells[moment.anchor or 0], spans.get(index), rng)
            elif (
                moment.anchor is not None and moment.anchor not in fixed and state[variables[0], 0] != ABSENT
            ):
                cells[moment.anchor] = moment.anchor_for(
                    fixed[index], drawn(variables[0]), cells[moment.anchor]
                )
        return cells
