"""Puts a table together from its columns and the training options."""

from collections.abc import Mapping
from typing import Any
from zoneinfo import available_timezones

import numpy as np
import polars as pl

from densor.schemas.errors import InputError, TooLargeError
from densor.schemas.options import TrainOptions
from densor.tables.columns.left_out import LeftOut
from densor.tables.columns.time import Time
from densor.tables.conditions.regions import AnyColumn
from densor.tables.image import ImageTable, holds_images, infer_image_table
from densor.tables.inference.kinds import KINDS, Reader
from densor.tables.inference.orders import find_orders
from densor.tables.inference.times import link
from densor.tables.inference.written import Conventions
from densor.tables.labelling import Labelling
from densor.tables.table import Table, unknown_column
from densor.tables.text.spelling import gist

MAX_COLUMNS = 2_000
MAX_CELLS = 1_000_000_000


def infer_table(frame: pl.DataFrame, options: TrainOptions, inherit: Table | None = None) -> Table:
    _check_size(frame)
    if holds_images(frame):
        return infer_image_table(frame, options)
    _check_options(frame, options)
    old = {column.name: column for column in (*inherit.columns, *inherit.left_out)} if inherit else {}
    conventions = Conventions(frame)
    labelled = Labelling.parse(options.label, {}, frame.columns).values
    options_by_name = {"--ignore": options.ignore, "--normal": options.normal, "--label": labelled}
    set_aside = {name: option for option, names in options_by_name.items() for name in names}
    found: list[AnyColumn | LeftOut] = []
    for series in frame:
        name = series.name
        if option := set_aside.get(name):
            found.append(LeftOut(name=name, kind="ignored", reason=f"set by {option}"))
        else:
            asked = options.types.get(name, options.types.get("*"))
            found.append(Reader(series, conventions, asked, old.get(name), options.timezone).column())
    left_out = tuple(column for column in found if isinstance(column, LeftOut))
    columns = _linked([column for column in found if not isinstance(column, LeftOut)], frame)
    if not columns:
        reasons = "; ".join(f"{column.name!r} is {column.reason}" for column in left_out[:5])
        raise InputError(f"no column is left to model ({reasons}); --type COLUMN=KIND keeps one")
    orders = find_orders(columns, frame, Table(columns=columns).parse_frame)
    return Table(columns=columns, left_out=left_out, header=tuple(frame.columns), orders=orders)


def load_table(document: Mapping[str, Any]) -> Table:
    """The reverse of `Table.model_dump`."""
    return (ImageTable if "shape" in document else Table).model_validate(document)


def _linked(columns: list[AnyColumn], frame: pl.DataFrame) -> tuple[AnyColumn, ...]:
    moments = {index: column for index, column in enumerate(columns) if isinstance(column, Time)}
    linked = link(
        moments, {index: moment.parse_series(frame[moment.name]) for index, moment in moments.items()}
    )
    return tuple(linked.get(index, column) for index, column in enumerate(columns))


def _check_size(frame: pl.DataFrame) -> None:
    if not frame.height or not frame.width:
        raise InputError("the table has no rows")
    if frame.width > MAX_COLUMNS:
        raise TooLargeError(f"the table has {frame.width:,} columns, and the limit is {MAX_COLUMNS:,}")
    if frame.height * frame.width > MAX_CELLS:
        raise TooLargeError(f"the table has more than {MAX_CELLS:,} cells; train on a sample of its rows")


def _check_options(frame: pl.DataFrame, options: TrainOptions) -> None:
    names = set(frame.columns)
    for option, named in ("--ignore", options.ignore), ("--type", options.types.keys() - {"*"}):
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


def normal_rows(frame: pl.DataFrame, options: TrainOptions) -> pl.DataFrame:
    """The rows that `--normal` selects. 0, 0.0, false and no are one value here."""
    keep = np.ones(frame.height, bool)
    for name, wanted in options.normal.items():
        if name not in frame.columns:
            raise unknown_column(name, frame.columns, ("--normal",))
        text = frame[name].cast(pl.String).fill_null("")
        spellings = text.unique().to_list()
        matches = [s for s in spellings if gist(s) == gist(wanted)]
        keep &= text.is_in(matches).to_numpy()
        if not keep.any():
            raise InputError(f"no row has {name} = {wanted!r}", ("--normal",))
    return frame.filter(keep) if options.normal else frame
