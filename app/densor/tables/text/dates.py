"""Dates and times as people write them, read into seconds since 1970 or since midnight."""

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from densor.schemas.errors import InputError
from densor.schemas.layout import Floats
from densor.tables.columns.base import parse_distinct
from densor.tables.text.spelling import shown, without_missing

DAY = 86_400
EPOCH = datetime(1970, 1, 1)

_CLOCK = r"([0-9]{1,2}):([0-9]{2})(?::([0-9]{2}(?:[.,][0-9]+)?))?\s?([AaPp][Mm])?"
_PIECES = (
    r"^(?P<date>[^:]*?)[T,\s]*(?:(?P<clock>[0-9]{1,2}:[0-9:.,]+(?:\s?[AaPp][Mm])?)"
    r"\s*(?P<zone>Z|UTC|GMT|[+-][0-9]{2}(?::?[0-9]{2})?)?)?$"
)
YEAR_LAST = r"^([0-9]{1,2})[-/]([0-9]{1,2})[-/]([0-9]{4}|[0-9]{2})\b"
_OTHER_FORMS = (
    (r"[0-9]{4}([-/.])[0-9]{1,2}\1[0-9]{1,2}", ("%Y %m %d",)),
    (r"[0-9]{1,2}\.[0-9]{1,2}\.[0-9]{4}|([0-9]{2}\.){2}[0-9]{2}", ("%d %m %Y", "%d %m %y")),
    (r"[12][0-9]{7}", ("%Y%m%d",)),
    (r".*[A-Za-z]{3}.*", ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%a %d %b %Y")),
)
_ISO_FORMATS = ("%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f")
_LONGEST = 64


class Pieces(NamedTuple):
    """A moment as written, in seconds, with NaN for a piece that it lacks. Fields are floats or arrays."""

    date: Any
    clock: Any
    offset: Any


def split_value(value: object, day_first: bool | None) -> Pieces:
    if isinstance(value, str):
        return _split_text(value.strip(), day_first)
    if isinstance(value, datetime) and value == value:
        offset = value.utcoffset()
        seconds = np.nan if offset is None else offset.total_seconds()
        return Pieces(_seconds(value.date()), split_value(value.time(), None).clock, seconds)
    if isinstance(value, date) and value == value:
        return Pieces(_seconds(value), np.nan, np.nan)
    if isinstance(value, time):
        return Pieces(np.nan, (datetime.combine(EPOCH, value, None) - EPOCH).total_seconds(), np.nan)
    raise _not_a_moment(value)


def _split_text(text: str, day_first: bool | None) -> Pieces:
    found = re.match(_PIECES, text) if len(text) <= _LONGEST else None
    if not found or not (found["date"] or found["clock"]):
        raise _not_a_moment(text)
    return Pieces(
        _read_date(found["date"], day_first) if found["date"] else np.nan,
        _read_clock(found["clock"]) if found["clock"] else np.nan,
        _read_zone(found["zone"]) if found["zone"] else np.nan,
    )


def split_series(series: pl.Series, day_first: bool | None) -> Pieces:
    """Text is cut into dates, clocks and zones first, of which there are few distinct ones to read."""
    if series.dtype == pl.Datetime:
        stamps = series.dt.epoch("us").cast(pl.Int64)
        clock = (stamps % (DAY * 10**6)).cast(pl.Float64).to_numpy() / 1e6
        days = (stamps // (DAY * 10**6)).cast(pl.Float64).to_numpy()
        return Pieces(days * DAY, clock, days * (0 if series.dtype.time_zone else np.nan))  # type: ignore[attr-defined]
    text = series.cast(pl.String)
    for format in _ISO_FORMATS:
        with suppress(pl.exceptions.InvalidOperationError):
            text.drop_nulls().head(8).str.to_datetime(format)
            if (
                (stamps := text.str.to_datetime(format, time_unit="us"))
                .dt.year()
                .is_between(1000, 9999)
                .all()
            ):
                return split_series(stamps, day_first)
    text = without_missing(text)
    found = text.str.extract_groups(_PIECES).struct.unnest()
    dates, clocks, zones = (found[piece].replace("", None).alias(series.name) for piece in found.columns)
    for row in (text.is_not_null() & dates.is_null() & clocks.is_null()).arg_true().head(1):
        raise InputError(_not_a_moment(text[row]).msg, ("records", row, series.name))
    return Pieces(
        parse_distinct(dates, lambda value: _read_date(value, day_first)),
        parse_distinct(clocks, _read_clock),
        parse_distinct(zones, _read_zone),
    )


def day_order(series: pl.Series) -> set[bool]:
    """What the dates allow `day_first` to be."""
    first, second, _ = series.cast(pl.String).str.strip_chars().str.extract_groups(YEAR_LAST).struct.unnest()
    return {
        day_first for day_first, month in ((True, second), (False, first)) if (month.cast(int) <= 12).all()
    }


def is_moment(text: str) -> bool:
    for day_first in True, False:
        with suppress(InputError):
            return bool(_split_text(text, day_first)) and not text.isdigit()
    return False


@lru_cache(maxsize=4096)
def _read_date(text: str, day_first: bool | None) -> float:
    formats = next((formats for shape, formats in _OTHER_FORMS if re.fullmatch(shape, text)), ())
    if found := re.fullmatch(YEAR_LAST, text):
        first, second, year = int(found[1]), int(found[2]), "%Y" if len(found[3]) == 4 else "%y"
        if day_first is None and first != second and max(first, second) <= 12:
            raise InputError(f"{text!r} may have the day or the month first; write it as YYYY-MM-DD")
        formats = (f"%d %m {year}" if (first > 12 if day_first is None else day_first) else f"%m %d {year}",)
    for format in formats:
        with suppress(ValueError):
            return _seconds(datetime.strptime(re.sub(r"[-/.,\s]+", " ", text), format).date())
    order = f" with the {'day' if day_first else 'month'} first" if found and day_first is not None else ""
    raise InputError(f"expected a date{order}, got {shown(text)}")


def _read_clock(text: str) -> float:
    if found := re.fullmatch(_CLOCK, text):
        hour, minute, second = int(found[1]), int(found[2]), float((found[3] or "0").replace(",", "."))
        if hour < (13 if found[4] else 24) and minute < 60 and second < 60:
            hour = hour % 12 + 12 * (found[4].lower() == "pm") if found[4] else hour
            return hour * 3600 + minute * 60 + second
    raise InputError(f"expected a time of day, got {shown(text)}")


def _read_zone(text: str) -> float:
    digits = text[1:].replace(":", "") if text[0] in "+-" else "0"
    return (-60.0 if text[0] == "-" else 60.0) * (int(digits[:2]) * 60 + int(digits[2:] or 0))


def _seconds(day: date) -> float:
    return (day - EPOCH.date()) / timedelta(seconds=1)


def _not_a_moment(value: object) -> InputError:
    return InputError(f"expected a date or time, got {shown(value)}")


def as_datetimes(seconds: Floats) -> pl.Series:
    return pl.Series(np.rint(seconds * 1e6), nan_to_null=True).cast(pl.Int64).cast(pl.Datetime("us"))


def _as_seconds(datetimes: pl.Series) -> Floats:
    return np.asarray(datetimes.dt.epoch("us").cast(pl.Float64).to_numpy() / 1e6)


def to_wall_clock(instants: Floats, zone: str | None) -> Floats:
    if zone in (None, "UTC"):
        return instants
    return _as_seconds(as_datetimes(instants).dt.convert_time_zone(zone).dt.replace_time_zone(None))


def to_instant(wall_clock: Floats, zone: str | None) -> Floats:
    """A clock time that occurs twice is the earlier one; one that the clocks skip moves on by an hour."""
    if zone in (None, "UTC"):
        return wall_clock

    def placed(seconds: Floats) -> Floats:
        return _as_seconds(
            as_datetimes(seconds).dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        )

    instants = placed(wall_clock)
    skipped = np.isnan(instants) & ~np.isnan(wall_clock)
    return np.where(skipped, placed(wall_clock - DAY) + DAY, instants) if skipped.any() else instants
