"""Finds what holds between a table's columns: formulas, lookups, and invariants."""

from collections.abc import Callable, Iterator, Sequence
from typing import get_args

import numpy as np
import polars as pl

from densor.schemas.cancellation import checkpoint
from densor.schemas.layout import OMITTED, Cells, Floats
from densor.tables.columns.base import PlainColumn
from densor.tables.columns.labels import Labels
from densor.tables.columns.number import Number
from densor.tables.columns.time import DatePart, Time
from densor.tables.inference.formulas import LEAST_ROWS, FormulaSearch, with_shares
from densor.tables.relations.base import Columns, Relation
from densor.tables.relations.formula import Formula
from densor.tables.relations.invariants import EmptyWhen, ValidDate
from densor.tables.relations.lookup import Lookup, PartOfDate

MOST_RELATIONS = 64
LEAST_SHARE, LEAST_LIFT = 0.9, 0.75
"""A lookup must hold in this share of rows, and explain this much of what chance would not."""

_MOST_KEYS, _SCREENED_CELLS, _MOST_CAUSES = 100, 1 << 20, 50
_PART_VALUES = {"quarter": 5, "month": 13, "day": 32, "weekday": 7, "hour": 24}


def find_relations(columns: Columns, cells: Cells, whole: Callable[[int], Floats]) -> tuple[Relation, ...]:
    """`cells` are rows from all over the table, and `whole` gives every cell of one column."""
    candidates: list[Relation] = [*_parts_of_dates(columns, cells), *FormulaSearch(columns, cells).run()]
    candidates += _lookups(columns, cells, whole)
    found: dict[int, Relation] = {}

    def depends(index: int, on: int) -> bool:
        return index == on or (index in found and any(depends(source, on) for source in found[index].inputs))

    for relation in candidates:
        is_new = {relation.result, *relation.inputs} not in ({r.result, *r.inputs} for r in found.values())
        if (
            is_new
            and relation.result not in found
            and not any(depends(index, relation.result) for index in relation.inputs)
        ):
            found[relation.result] = relation
    chosen = (found[index] for index in sorted(list(found)[:MOST_RELATIONS]))
    return tuple(with_shares(r, columns, cells) if isinstance(r, Formula) else r for r in chosen)


def _codes(cells: Floats) -> Floats:
    """Comparable with ==, also where they are empty."""
    return np.where(np.isnan(cells), OMITTED, cells)


def _commonest(keys: Floats, values: Floats) -> pl.DataFrame:
    """For each key in order, its commonest value and the rows that have both."""
    pairs = pl.DataFrame({"key": keys, "value": _codes(values)}).group_by("key", "value").len("rows")
    return pairs.sort("key", "rows", "value", descending=[False, True, False]).unique(
        "key", keep="first", maintain_order=True
    )


def _lookups(columns: Columns, cells: Cells, whole: Callable[[int], Floats]) -> list[Lookup]:
    """The best come first: the most reliable, then those that cover the most rows, then the coarsest key."""
    codes = _codes(cells[:, : max(_SCREENED_CELLS // len(columns), 2000)])
    chance = np.array([_chance_of_agreeing(row) for row in codes])
    keys = [(index, c) for index, c in enumerate(columns) if isinstance(c, Labels) and len(c.labels) > 1]
    ranked = []
    for key, column in sorted(keys, key=lambda pair: -len(pair[1].labels))[:_MOST_KEYS]:
        checkpoint()
        labels = len(column.labels)
        for result in _agreeing(codes, key, labels, chance):
            if not isinstance(columns[result], PlainColumn) or columns[result].calendar < column.calendar:
                continue
            is_kept = whole(key) < labels
            values = whole(result)[is_kept]
            table = _commonest(whole(key)[is_kept], values)
            # A cell that is merely empty is no evidence against it.
            telling = np.isfinite(values).sum() + table.filter(pl.col("value") == OMITTED)["rows"].sum()
            held, share = table["rows"].sum() / telling, table["rows"].sum() / len(values)
            if held >= LEAST_SHARE and table.height == labels and table["value"].n_unique() > 1:
                merit = round(held * 200), round(is_kept.mean() * 10), -round(np.log(labels)), -key
                results = tuple(table["value"].replace(OMITTED, None))
                ranked.append((merit, Lookup(result=result, key=key, table=results, shares=(share,))))
    return [lookup for _, lookup in sorted(ranked, key=lambda pair: pair[0], reverse=True)]


def _chance_of_agreeing(codes: Floats) -> float:
    """For two rows in which the cell is filled."""
    counts = np.unique(codes[codes != OMITTED], return_counts=True)[1]
    return float((counts**2.0).sum() / max(counts.sum(), 1) ** 2)


def _agreeing(codes: Cells, key: int, labels: int, chance: Floats) -> list[int]:
    """The other columns on which rows with the same kept label of `key` agree far more than by chance."""
    rows = np.flatnonzero(codes[key] < labels)
    rows = rows[codes[key, rows].argsort(kind="stable")]
    is_pair = np.diff(codes[key, rows]) == 0
    first, second = codes[:, rows[:-1][is_pair]], codes[:, rows[1:][is_pair]]
    are_filled = (first != OMITTED) & (second != OMITTED)
    pairs = are_filled.sum(axis=1)
    gain = (are_filled & (first == second)).sum(axis=1) - chance * pairs
    least = LEAST_ROWS * (5 if labels == 2 else 1)  # Two flags agree by luck more easily.
    found = np.flatnonzero((gain >= LEAST_LIFT * (1 - chance) * pairs) & (gain >= least))
    return [index for index in found.tolist() if index != key]


def _parts_of_dates(columns: Columns, cells: Cells) -> Iterator[PartOfDate]:
    cells = cells[:, :4000]
    small = [
        index
        for index, column in enumerate(columns)
        if isinstance(column, PlainColumn) and 1 < len(np.unique(cells[index])) <= 32
    ]
    dates = [(i, c) for i, c in enumerate(columns) if isinstance(c, Time) and c.kind != "time"]
    for index, time in dates[:6]:
        for part in get_args(DatePart):
            parts = time.part_of(cells[index], part)
            known = ~np.isnan(parts)
            for result in small if known.sum() >= 5 * LEAST_ROWS and len(np.unique(parts[known])) > 1 else ():
                if (
                    table := _table_of(columns[result], part, parts[known], cells[result, known])
                ) is not None:
                    relation = PartOfDate(result=result, time=index, part=part, table=table)
                    if (share := 1 - relation.broken(columns, cells)[known].mean()) >= 0.99:
                        yield relation.changed(shares=(share,))


def _table_of(column: object, part: str, parts: Floats, values: Floats) -> tuple[float, ...] | None:
    """A number is the part itself, give or take one. Labels need to have shown every value of the part."""
    if isinstance(column, Number):
        shift = float(np.median(np.nan_to_num(values - parts, nan=99)))
        if part == "year":
            return () if shift == 0 else None
        if abs(shift) <= 1 and (values - parts == shift).mean() > LEAST_SHARE:
            return tuple((np.arange(_PART_VALUES[part]) + shift).tolist())
    table, first = _commonest(parts, values), part not in ("weekday", "hour")
    counts = np.unique(values, return_counts=True)[1]
    is_complete = table.height + first == _PART_VALUES.get(part) and OMITTED not in table["value"]
    return (
        (*[0.0] * first, *table["value"])
        if is_complete and counts.max() < LEAST_SHARE * len(values)
        else None
    )


def find_invariants(columns: Columns, cells: Cells) -> tuple[EmptyWhen | ValidDate, ...]:
    found: list[EmptyWhen | ValidDate] = [*_empty_when(columns, cells), *_valid_dates(columns, cells)]
    return tuple(found[:MOST_RELATIONS])


def _empty_when(columns: Columns, cells: Cells) -> Iterator[EmptyWhen]:
    is_empty = np.isnan(cells)
    rarer = np.minimum(is_empty.sum(axis=1), (~is_empty).sum(axis=1))
    nullable = np.flatnonzero(rarer >= LEAST_ROWS // 2)[:_MOST_KEYS].tolist()
    labels = [
        (i, c) for i, c in enumerate(columns) if isinstance(c, Labels) and len(c.labels) <= _MOST_CAUSES
    ]
    for result in nullable:
        checkpoint()
        options = [
            EmptyWhen(result=result, cause=other, cells=(None,)) for other in nullable if other < result
        ]
        for cause, column in labels[:_MOST_KEYS]:
            places = np.fmin(cells[cause], len(column.labels) + 1).astype(np.intp)
            causes = np.flatnonzero(np.bincount(places, is_empty[result] - 0.5) > 0).tolist()
            if (
                cause != result
                and causes
                and causes != [len(column.labels) + 1]
                and len(column.labels) not in causes
            ):
                listed = tuple(None if cell > len(column.labels) else cell for cell in causes)
                options.append(EmptyWhen(result=result, cause=cause, cells=listed))
        breaks = [option.broken(columns, cells).sum() for option in options]
        if options and min(breaks) <= (1 - LEAST_SHARE) * rarer[result]:
            yield options[int(np.argmin(breaks))].changed(held=1 - min(breaks) / cells.shape[1])


def _valid_dates(columns: Columns, cells: Cells) -> Iterator[ValidDate]:
    """Neighbouring columns that look like a day and a month, and never make a day that does not exist."""

    def spanning(low: float, tops: Sequence[float]) -> list[int]:
        values = {
            i: c.ordinary(cells[i])
            for i, c in enumerate(columns)
            if isinstance(c, PlainColumn) and c.step in (0, 1)
        }
        known = {i: v[~np.isnan(v)] for i, v in values.items()}
        return [
            i
            for i, v in known.items()
            if len(v) and v.min() >= low and tops[0] <= v.max() <= tops[1] and not (v % 1).any()
        ]

    months, years = spanning(1, (2, 12)), spanning(1900, (1900, 2100))
    for day in spanning(1, (29, 31)):
        neighbours = [index for index in months if abs(index - day) <= 2]
        for month in sorted(neighbours, key=lambda index: abs(index - day)):
            year = min(
                (index for index in years if abs(index - month) <= 2),
                key=lambda index: abs(index - month),
                default=None,
            )
            fact = ValidDate(result=day, month=month, year=year)
            # Unrelated columns would have made a day that does not exist in one row of fifty.
            shuffled = np.where(
                np.arange(len(cells))[:, None] == day, np.roll(cells, cells.shape[1] // 2, axis=1), cells
            )
            is_telling = year is not None or fact.broken(columns, shuffled).sum() > 5
            if is_telling and not fact.broken(columns, cells).any():
                yield fact
                break
