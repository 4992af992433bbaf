"""How a column writes its times. A cell is seconds since 1970, or since midnight for a time of day."""

import math
import re
from datetime import UTC, date, datetime, time
from typing import Any

import numpy as np
import polars as pl

from densor.schemas.errors import InputError
from densor.schemas.layout import NULL, Floats
from densor.tables.columns.base import Column, Spans, is_text, parse_distinct, polars_dtype
from densor.tables.columns.number import parse_number, parse_numbers
from densor.tables.text import dates
from densor.tables.text.spelling import is_missing, read_number, shown, without_missing

FIRST, LAST = -62_135_596_800.0, 253_402_300_799.9999
"""The years 1 to 9999."""

_ISO = re.compile(r"[12]\d{3}-\d\d-\d\d([T ]\d\d:\d\d:\d\d(\.\d{1,6})?(Z|[+-]\d\d:\d\d)?)?")


class Clock(Column):
    step: float = 1.0
    """In seconds."""
    zone: str | None = None
    """Whose clock the weekday and the hour are read from. With a zone, cells are instants."""
    assumes_zone: bool = False
    """Whether a time without a zone is taken to be in `zone`."""
    epoch: int = 0
    """For times written as a number, its units in a second."""
    day_first: bool | None = None

    def parse(self, value: Any) -> float:
        if value is None or (isinstance(value, str) and is_missing(value)):
            return NULL
        if (cell := self._parse_iso(value)) is not None:
            return cell
        if self.epoch and not isinstance(value, date | time) and not _is_words(value):
            cell = parse_number(value, ",") / self.epoch
        else:
            is_compact_date = type(value) is int and self.kind == "date" and 0 < value < 10**8
            pieces = dates.split_value(str(value) if is_compact_date else value, self.day_first)
            cell = float(self._join(dates.Pieces(*np.array(pieces)[:, None]), None)[0])
        if not FIRST <= cell <= LAST:
            raise InputError(f"expected a time in the years 1 to 9999, got {shown(value)}")
        return cell

    def _parse_iso(self, value: Any) -> float | None:
        """A short cut for the usual form, where it needs no zone's rules."""
        if not isinstance(value, str) or self.kind == "time" or not _ISO.fullmatch(value):
            return None
        try:
            moment = datetime.fromisoformat(value)
        except ValueError:
            return None
        if (moment.tzinfo is None) != (self.zone is None) or (self.kind == "date" and len(value) > 10):
            return None
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()

    def parse_series(self, series: pl.Series) -> Floats:
        if self.epoch and (series.dtype.is_numeric() or not _is_words(without_missing(series).max())):
            cells = parse_numbers(series, ",") / self.epoch
        elif is_text(series) or series.dtype in (pl.Datetime, pl.Date, pl.Time):
            cells = self._join(dates.split_series(series, self._order_of(series)), series.name)
        else:
            return parse_distinct(series, self.parse)
        for row in np.flatnonzero((cells < FIRST) | (cells > LAST))[:1].tolist():
            raise InputError("expected a time in the years 1 to 9999", ("records", row, series.name))
        return cells

    def _order_of(self, series: pl.Series) -> bool | None:
        """Where training gave no order for day and month, the file's own dates may."""
        if self.day_first is not None or not is_text(series):
            return self.day_first
        orders = dates.day_order(series)
        return orders.pop() if len(orders) == 1 else None

    def _join(self, pieces: dates.Pieces, name: str | None) -> Floats:
        has_date, has_clock, has_zone = (piece == piece for piece in pieces)
        if self.kind == "time":
            _refuse(has_date, "expected a time of day, without a date", name)
            return np.asarray(pieces.clock)
        _refuse(has_clock & ~has_date, "expected a date, not only a time of day", name)
        if self.kind == "date":
            return np.asarray(pieces.date)
        advice = "; train with --timezone to take both"
        if self.zone is None:
            _refuse(has_zone, "this time has a zone, but the column's times have none" + advice, name)
        elif not self.assumes_zone:
            _refuse(
                has_date & ~has_zone, "this time has no zone, but the column's times have one" + advice, name
            )
        written = pieces.date + np.where(has_clock, pieces.clock, 0)
        if self.assumes_zone and (has_date & ~has_zone).any():
            return np.where(has_zone, written - pieces.offset, dates.to_instant(written, self.zone))
        return np.asarray(written - pieces.offset if self.zone else written)

    def to_series(self, cells: Floats) -> pl.Series:
        dtype = polars_dtype(self.dtype)
        if self.epoch:
            micros = dates.as_datetimes(cells).cast(pl.Int64)
            whole = micros * (self.epoch // 10**6) if self.epoch >= 10**6 else micros // (10**6 // self.epoch)
            numbers = whole if dtype.is_integer() else micros / (10**6 / self.epoch)
            return numbers.cast(dtype, strict=False).alias(self.name)
        if isinstance(dtype, pl.Datetime) and dtype.time_zone:
            stamps = dates.as_datetimes(cells).dt.convert_time_zone(dtype.time_zone)
        else:
            stamps = dates.as_datetimes(dates.to_wall_clock(cells, self.zone))
        return (stamps.dt.to_string("%Y%m%d") if dtype.is_integer() else stamps).cast(dtype).alias(self.name)

    def as_feature(self, cells: Floats) -> pl.Series:
        return self.to_series(cells)

    def to_values(self, cells: Floats) -> list[Any]:
        series = self.to_series(cells)
        if series.dtype.is_numeric():
            return series.to_list()
        clock = "%H:%M:%S%.f"
        zone = "%:z" if getattr(series.dtype, "time_zone", None) else ""
        format = {"date": "%Y-%m-%d", "time": clock}.get(self.kind, f"%Y-%m-%dT{clock}{zone}")
        return series.dt.to_string(format).to_list()

    def span(self, low: float, high: float) -> Spans:
        first, last = (0.0, math.nextafter(dates.DAY, 0)) if self.kind == "time" else (FIRST, LAST)
        low, high = max(low, first), min(high, last)
        return np.array([[low, high]]) if low <= high else np.empty((0, 2))


def _is_words(value: object) -> bool:
    return isinstance(value, str) and read_number(value) is None


def _refuse(wrong: Any, message: str, name: str | None) -> None:
    if np.count_nonzero(wrong):
        raise InputError(message, () if name is None else ("records", int(wrong.argmax()), name))
