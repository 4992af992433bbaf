"""How a column writes its times. A cell is seconds since 1970, or since midnight for a time of day."""

import math
import re
from datetime import UTC, date, datetime, time
from typing import Any, Literal

import numpy as np
import polars as pl

from densor.schemas.errors import InputError
from densor.schemas.layout import NULL, Floats
from densor.tables.columns import zones
from densor.tables.columns.base import Column, Spans, ends, polars_dtype
from densor.tables.text.dates import DAY, DateSpelling, Pieces
from densor.tables.text.numbers import PLAIN
from densor.tables.text.series import is_text, parse_distinct
from densor.tables.text.spelling import is_missing, shown

FIRST, LAST, END = -62_135_596_800.0, 253_402_300_799.9999, 253_402_300_800.0
"""The years 1 to 9999. As a float, their last microsecond rounds to `END`."""

_ISO = re.compile(r"[12]\d{3}-\d\d-\d\d([T ]\d\d:\d\d:\d\d(\.\d{1,6})?(Z|[+-]\d\d:\d\d)?)?")

_DAY_FORMATS = (
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%d.%m.%Y",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%-d/%-m/%Y",
    "%-m/%-d/%Y",
    "%d-%m-%Y",
)
_CLOCK_FORMATS = ("", " %H:%M", " %H:%M:%S")
"""The spellings in which a time can be written back. Any other gets ISO 8601."""


class Clock(Column):
    kind: Literal["date", "time", "timestamp"]
    step: float = 1.0
    """In seconds."""
    zone: str | None = None
    """Whose clock the weekday and the hour are read from. With a zone, cells are instants."""
    assumes_zone: bool = False
    """Whether a time without a zone is taken to be in `zone`."""
    epoch: int = 0
    """For times written as a number, its units in a second."""
    spelling: DateSpelling = DateSpelling()

    @property
    def takes(self) -> set[str]:
        if self.kind == "time":
            return {"times of day"}
        forms = {
            "dates and times with a zone": self.zone or self.kind == "date",
            "dates and times without a zone": not self.zone or self.assumes_zone,
            f"epoch numbers with {self.epoch} to a second": self.epoch,
            "dates with the day first": self.spelling.order == "dmy",
            "dates with the month first": self.spelling.order == "mdy",
        }
        return {form for form, is_taken in forms.items() if is_taken}

    def parse(self, value: Any) -> float:
        if value is None:
            return NULL
        if (cell := self._parse_iso(value)) is not None:
            return cell
        if self.epoch and not isinstance(value, date | time) and not _is_words(value):
            cell = PLAIN.parse(value) / self.epoch
        else:
            cell = float(self._join(Pieces(*np.array(self.spelling.split(value))[:, None]), None)[0])
        if cell < FIRST or cell > END:
            raise InputError(f"expected a time in the years 1 to 9999, got {shown(value)}")
        return min(cell, LAST)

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
        if self.epoch and series.dtype.is_numeric():
            cells = PLAIN.parse_series(series) / self.epoch
        elif self.epoch and is_text(series):
            cells = parse_distinct(series, self.parse, PLAIN.plain_numbers(series) / self.epoch)
        elif is_text(series) or series.dtype.is_numeric() or series.dtype in (pl.Datetime, pl.Date, pl.Time):
            cells = self._join(self.spelling.split_series(series), series.name)
        else:
            return parse_distinct(series, self.parse)
        _refuse((cells < FIRST) | (cells > END), "expected a time in the years 1 to 9999", series.name)
        return np.minimum(cells, LAST)

    def _join(self, pieces: Pieces, name: str | None) -> Floats:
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
            return np.where(has_zone, written - pieces.offset, zones.to_instant(written, self.zone))
        return np.asarray(written - pieces.offset if self.zone else written)

    def to_series(self, cells: Floats) -> pl.Series:
        dtype = polars_dtype(self.dtype)
        if self.epoch:
            micros = zones.as_datetimes(cells).cast(pl.Int64)
            whole = micros * (self.epoch // 10**6) if self.epoch >= 10**6 else micros // (10**6 // self.epoch)
            numbers = whole if dtype.is_integer() else micros / (10**6 / self.epoch)
            return numbers.cast(dtype, strict=False).alias(self.name)
        if isinstance(dtype, pl.Datetime) and dtype.time_zone:
            stamps = zones.as_datetimes(cells).dt.convert_time_zone(dtype.time_zone)
        else:
            stamps = zones.as_datetimes(zones.to_wall_clock(cells, self.zone))
        return (
            (stamps.dt.to_string(self.spelling.digits or "%Y%m%d") if dtype.is_numeric() else stamps)
            .cast(dtype)
            .alias(self.name)
        )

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

    def as_text(self, cells: Floats, examples: pl.Series, example_cells: Floats) -> pl.Series:
        shown = self.to_series(example_cells)
        if self.kind != "time" and shown.dtype.is_temporal():
            formats = [
                day + clock
                for day in _DAY_FORMATS
                for clock in _CLOCK_FORMATS[: 1 if self.kind == "date" else None]
            ]
            matches = {format: (shown.dt.to_string(format) == examples).sum() for format in formats}
            if matches[best := max(formats, key=matches.__getitem__)]:
                return self.to_series(cells).dt.to_string(best)
        return super().as_text(cells, examples, example_cells)

    def to_mean(self, cell: float) -> Any:
        return self.to_values(np.array([cell]))[0]

    @property
    def scale(self) -> str:
        return "time of day" if self.kind == "time" else "date"

    def between(self, low: Any, high: Any) -> Spans:
        first, last = ends(self, low, high)
        is_day = self.kind == "timestamp" and isinstance(high, str) and ":" not in high and _is_words(high)
        if is_day:  # "At most" a day includes that day.
            following = zones.to_instant(zones.to_wall_clock(np.array([last]), self.zone) + DAY, self.zone)
            last = float(following[0]) - 1e-6
        return self.span(first, last)

    def span(self, low: float, high: float) -> Spans:
        first, last = (0.0, math.nextafter(DAY, 0)) if self.kind == "time" else (FIRST, LAST)
        low, high = max(low, first), min(high, last)
        return np.array([[low, high]]) if low <= high else np.empty((0, 2))


def _is_words(value: object) -> bool:
    return isinstance(value, str) and PLAIN.read(value) is None and not is_missing(value)


def _refuse(wrong: Any, message: str, name: str | None) -> None:
    if np.count_nonzero(wrong):
        raise InputError(message, () if name is None else ("records", int(wrong.argmax()), name))
