"""Drawn cells as rows that a user can load: in the training data's types and order, with stand-ins."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from densor.schemas.cancellation import checkpoint
from densor.schemas.layout import Cells
from densor.tables.columns.base import Column
from densor.tables.columns.left_out import LeftOut
from densor.tables.people import People
from densor.tables.relations.base import Relation
from densor.tables.relations.lookup import Lookup
from densor.tables.stand_ins.base import Dice, Indices

MadeUp = dict[str, tuple[Indices, pl.Series]]

_MOST_PER_PERSON = 16


class Origin(NamedTuple):
    """Where some rows lie in a sample."""

    seed: int = 0
    first_row: int = 0
    people: Indices | None = None
    """For each row, a number that the rows of one person share."""
    partners: tuple[Indices, ...] = ()
    """The same for a history's other entities, which all parts of a sample have in common."""


class RowMaker:
    def __init__(
        self,
        header: Sequence[str],
        columns: Sequence[Column],
        left_out: Sequence[LeftOut],
        people: Sequence[People],
        relations: Sequence[Relation],
    ) -> None:
        by_name: dict[str, int | LeftOut] = {column.name: column for column in left_out if column.stand_in}
        by_name |= {column.name: index for index, column in enumerate(columns)}
        self.outputs = [by_name[name] for name in header if name in by_name]
        self.columns, self.people = columns, people
        self.lookups = {relation.result: relation for relation in relations if isinstance(relation, Lookup)}

    def frame(self, cells: Cells, origin: Origin) -> pl.DataFrame:
        made = dict(self._made_up(cells, origin))
        series = []
        for at in self.outputs:
            if isinstance(at, LeftOut):
                series.append(made[at.name][1])
                continue
            values = self.columns[at].to_series(cells[at])
            if values.name in made:
                values = values.cast(pl.String).scatter(*made[values.name]).cast(values.dtype)
            series.append(values)
        return pl.DataFrame(series)

    def records(self, cells: Cells, origin: Origin, size: int) -> Iterator[list[dict[str, Any]]]:
        """The same rows, ready for JSON. As Python objects they are large, so they come `size` at a time."""
        made = dict(self._made_up(cells, origin))
        for start in range(0, max(cells.shape[1], 1), size):
            checkpoint()
            values = dict(
                self._values(at, cells[:, start : start + size], start, made) for at in self.outputs
            )
            yield [dict(zip(values, row, strict=True)) for row in zip(*values.values(), strict=True)]

    def _values(self, at: int | LeftOut, cells: Cells, start: int, made: MadeUp) -> tuple[str, list[Any]]:
        if isinstance(at, LeftOut):
            series = made[at.name][1].slice(start, cells.shape[1])
            return at.name, (series.cast(pl.String) if series.dtype.is_temporal() else series).to_list()
        name, values = self.columns[at].name, self.columns[at].to_values(cells[at])
        if name in made:
            rows, stand_ins = made[name]
            within = slice(*rows.searchsorted([start, start + len(values)]).tolist())
            for row, value in zip(rows[within], stand_ins[within], strict=True):
                values[row - start] = value
        return name, values

    def _made_up(self, cells: Cells, origin: Origin) -> Iterator[tuple[str, tuple[Indices, pl.Series]]]:
        """By column, some rows and their stand-ins."""
        rows, owners = np.arange(cells.shape[1]), self._owners(cells.shape[1], origin)
        for at in self.outputs:
            if isinstance(at, LeftOut):
                distinct, places = owners.get(at.name) or (rows + origin.first_row, None)
                values = at.make(Dice(origin.seed, distinct))
                yield at.name, (rows, values if places is None else values.gather(places))
            elif len(rare := self.columns[at].rare_rows(cells[at])):
                index = rare + origin.first_row
                if lookup := self.lookups.get(at):
                    # A key has one name, even if that name is too rare to keep.
                    is_looked_up = lookup.matches(self.columns, cells[:, rare])[0] > 0
                    index = np.where(
                        is_looked_up,
                        np.nan_to_num(cells[lookup.key, rare]).astype(np.int64),
                        index + len(lookup.table),
                    )
                yield self.columns[at].name, (rare, self.columns[at].stand_ins(Dice(origin.seed, index)))

    def _owners(self, rows: int, origin: Origin) -> dict[str, tuple[Indices, Indices]]:
        """For each personal column that repeats, its distinct people and each row's place among them."""
        owners: dict[str, tuple[Indices, Indices]] = {}
        main = np.arange(rows) if origin.people is None else np.unique(origin.people, return_inverse=True)[1]
        for place, people in enumerate(self.people):
            rng, ids = np.random.default_rng([origin.first_row, place, origin.seed]), main
            if 0 < place <= len(origin.partners):
                shared, places = np.unique(origin.partners[place - 1], return_inverse=True)
                owners |= dict.fromkeys(people.columns, (shared, places))
                continue
            if people.per_person:
                counts = (1 + rng.poisson(people.per_person - 1, rows)).clip(max=_MOST_PER_PERSON)
                ids = main * _MOST_PER_PERSON + rng.integers(counts[main])
            elif place:
                ids = rng.permutation(people.assign(rows, rows, rng))
            distinct, places = np.unique(ids, return_inverse=True)
            owners |= dict.fromkeys(people.columns, (np.arange(len(distinct)) + origin.first_row, places))
        return owners
