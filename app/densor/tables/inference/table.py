"""Puts a table together from its columns and the training options."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any
from zoneinfo import available_timezones

import numpy as np
import polars as pl
from numpy.typing import NDArray

from densor.schemas.cancellation import checkpoint
from densor.schemas.errors import InputError, TooLargeError
from densor.schemas.layout import Cells
from densor.schemas.options import TrainOptions
from densor.tables import splits
from densor.tables.columns.base import Column
from densor.tables.columns.labels import Labels
from densor.tables.columns.left_out import LeftOut
from densor.tables.columns.time import Time
from densor.tables.image import ImageTable, holds_images, infer_image_table
from densor.tables.inference.anchors import link
from densor.tables.inference.calendar import why_calendar
from densor.tables.inference.grouping import grouped
from densor.tables.inference.kinds import KINDS, ColumnInference
from densor.tables.inference.orders import find_orders
from densor.tables.inference.people import find_people, traits
from densor.tables.inference.relations import find_invariants, find_relations
from densor.tables.inference.spellings import first_reading, settled
from densor.tables.labelling import Labelling
from densor.tables.names import unknown_column
from densor.tables.parser import Parser
from densor.tables.relations.lookup import Lookup
from densor.tables.stand_ins.base import Indices
from densor.tables.table import Table
from densor.tables.text.series import is_text

MAX_COLUMNS = 2_000
MAX_CELLS = 1_000_000_000

_SURVEYED_ROWS, _SURVEYED_CELLS, _HEAD_ROWS = 20_000, 4_000_000, 300


def infer_table(frame: pl.DataFrame, options: TrainOptions, inherit: Table | None = None) -> Table:
    _check_size(frame)
    if holds_images(frame):
        return infer_image_table(frame, options)
    _check_options(frame, options)
    old = {column.name: column for column in (*inherit.columns, *inherit.left_out)} if inherit else {}
    set_aside = _set_aside(frame, options)
    asked = {name: options.types.get(name, options.types.get("*")) for name in frame.columns}
    personal = find_people(
        frame,
        stated=[name for name, kind in asked.items() if kind == "personal"],
        cleared=[name for name, kind in asked.items() if kind not in (None, "personal", "id")],
        known=[
            name
            for name, column in old.items()
            if column.kind == "personal" and "an entity" not in column.reason
        ],
        entities=options.entity,
    )
    # An ignored or stated column still says whose a row is.
    set_aside = {
        name: column
        for name, column in personal.columns.items()
        if asked[name] != "id" or name in options.entity
    } | set_aside
    found = _columns(frame, set_aside, asked, old, options.timezone, personal.ids)
    left_out = tuple(column for column in found if isinstance(column, LeftOut))
    columns = [column for column in found if not isinstance(column, LeftOut)]
    if not columns:
        reasons = "; ".join(f"{column.name!r} is {column.reason}" for column in left_out[:5])
        raise InputError(f"no column is left to model ({reasons}); --type COLUMN=KIND keeps one")
    is_trained = ~splits.is_held_out(splits.places(columns, frame, personal.ids, options.seed))
    columns = _grouped(columns, frame, np.random.default_rng(0).permutation(np.flatnonzero(is_trained)))
    parser = Parser(columns, frame.columns)
    rows = min(_SURVEYED_ROWS, _SURVEYED_CELLS // len(columns))
    spread = parser.parse(frame.gather_every(frame.height // rows + 1), {})
    columns = _with_calendar(columns, spread, parser.parse(frame.head(_HEAD_ROWS), {}), options)
    columns = _linked(columns, frame, personal.ids, options.time)
    spread = spread[:, np.random.default_rng(0).permutation(spread.shape[1])]
    whole = lru_cache(8)(lambda index: columns[index].parse_series(frame[columns[index].name]))
    # A pure density has no point masses, and so no relations either.
    relations = () if options.types.get("*") == "real" else find_relations(columns, spread, whole)
    keys = [
        index
        for index, column in enumerate(columns)
        if any(isinstance(r, Lookup) and index == r.key for r in relations)
    ]
    people = personal.people
    if personal.ids is not None:
        # Taken person by person, even a few rows hold repeats.
        some = personal.ids.argsort(kind="stable")[:rows]
        fixed = traits(
            personal.ids[some], parser.parse(frame[some], {}), [relation.result for relation in relations]
        )
        people = (people[0].changed(traits=fixed), *people[1:])
        keys = [*fixed, *keys]
    return Table(
        people=people,
        columns=columns,
        left_out=left_out,
        header=tuple(frame.columns),
        order=tuple(dict.fromkeys([*keys, *range(len(columns))])),
        relations=relations,
        invariants=find_invariants(columns, spread),
        orders=find_orders(columns, frame, lambda part: parser.parse(part, {})),
    )


def _grouped(columns: list[Column], frame: pl.DataFrame, rows: NDArray[np.intp]) -> list[Column]:
    long = [index for index, column in enumerate(columns) if isinstance(column, Labels) and column.groups]
    if not long:
        return columns
    cells = Parser(columns, frame.columns).parse(frame[rows[: 4 * _SURVEYED_CELLS // len(columns)]], {})
    return [
        grouped(columns, index, cells) if index in long else column for index, column in enumerate(columns)
    ]


def _set_aside(frame: pl.DataFrame, options: TrainOptions) -> dict[str, LeftOut]:
    labelled = Labelling.parse(options.label, {}, frame.columns).values
    by_option = {"--ignore": options.ignore, "--normal": options.normal, "--label": labelled}
    return {
        name: LeftOut(name=name, kind="ignored", reason=f"set by {option}")
        for option, names in by_option.items()
        for name in names
    }


def _columns(
    frame: pl.DataFrame,
    set_aside: Mapping[str, LeftOut],
    asked: Mapping[str, str | None],
    old: Mapping[str, Column | LeftOut],
    zone: str | None,
    people: Indices | None,
) -> list[Column | LeftOut]:
    readings = {
        name: reading
        for name in frame.columns
        if is_text(frame[name]) and name not in set_aside and asked[name] not in ("id", "text")
        if (reading := first_reading(frame[name], asked[name], getattr(old.get(name), "spelling", None)))
    }
    readings = settled(frame, readings)
    found: list[Column | LeftOut] = []
    for name in frame.columns:
        checkpoint()
        inference = ColumnInference(frame[name], readings.get(name), asked[name], old.get(name), zone, people)
        found.append(set_aside.get(name) or inference.column())
    return found


def _with_calendar(columns: list[Column], spread: Cells, head: Cells, options: TrainOptions) -> list[Column]:
    reasons = why_calendar(columns, spread, head)
    marked = []
    for index, column in enumerate(columns):
        asked = options.types.get(column.name, options.types.get("*"))
        why = "set by --type" if asked == "calendar" else None if asked else reasons.get(index)
        marked.append(
            column.changed(calendar=True, reason=f"{why}, so not counted towards risk") if why else column
        )
    return marked


def load_table(document: Mapping[str, Any]) -> Table:
    """The reverse of `Table.model_dump`."""
    return (ImageTable if "shape" in document else Table).model_validate(document)


def _linked(
    columns: list[Column], frame: pl.DataFrame, people: Indices | None, root: str | None
) -> list[Column]:
    times = {index: column for index, column in enumerate(columns) if isinstance(column, Time)}
    linked = link(
        times, {index: time.parse_series(frame[time.name]) for index, time in times.items()}, people, root
    )
    return [linked.get(index, column) for index, column in enumerate(columns)]


def _check_size(frame: pl.DataFrame) -> None:
    if not frame.height or not frame.width:
        raise InputError("the table has no rows")
    if frame.width > MAX_COLUMNS:
        raise TooLargeError(f"the table has {frame.width:,} columns, and the limit is {MAX_COLUMNS:,}")
    if frame.height * frame.width > MAX_CELLS:
        raise TooLargeError(f"the table has more than {MAX_CELLS:,} cells; train on a sample of its rows")


def _check_options(frame: pl.DataFrame, options: TrainOptions) -> None:
    names = set(frame.columns)
    for option, named in (
        ("--ignore", options.ignore),
        ("--type", options.types.keys() - {"*"}),
        ("--entity", options.entity),
    ):
        for name in named:
            if name not in names:
                raise unknown_column(name, names, (option,))
    for kind in options.types.values():
        if kind not in KINDS:
            raise InputError(f"no kind named {kind!r}; choose from {', '.join(KINDS)}", ("--type",))
    if options.timezone is not None and options.timezone not in available_timezones():
        raise InputError(
            f"no zone named {options.timezone!r}; use a name such as Europe/Paris", ("--timezone",)
        )
