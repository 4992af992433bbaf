"""Dates and times as people write them, read into seconds since 1970 or since midnight."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import cached_property, lru_cache
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
import polars as pl

from densor.schemas.errors import InputError
from densor.tables.text.dialect import Spelling
from densor.tables.text.series import parse_distinct
from densor.tables.text.spelling import is_missing, shown, without_missing

DAY = 86_400
EPOCH = datetime(1970, 1, 1)

DIGIT_FORMATS = ("%Y%m%d", "%Y%m%d%H%M%S", "%Y%m%d%H%M", "%d%m%Y", "%m%d%Y", "%y%m%d")
"""Dates without separators. The first three tell themselves by their length."""

NEVER = r"^(0+|0{1,4}([-/.]0{1,4}){2}([T ][0:.]+Z?)?)$"
"""MySQL and SAP write zeros for no date."""

_CLOCK = r"([0-9]{1,2}):([0-9]{2})(?::([0-9]{2}(?:[.,][0-9]+)?))?\s?([AaPp][Mm])?"
_PIECES = (
    r"^(?P<date>[^:]*?)[T,\s]*(?:(?P<clock>[0-9]{1,2}:[0-9:.,]+(?:\s?[AaPp][Mm])?)"
    r"\s*(?P<zone>Z|UTC|GMT|[+-][0-9]{2}(?::?[0-9]{2})?)?)?$"
)
_YEAR_LAST = r"^\s*({})[-/]({})[-/]([0-9]{{4}}|[0-9]{{2}})\b"
_MONTH, _PAST_TWELVE = "0?[1-9]|1[0-2]", "1[3-9]|2[0-9]|3[01]"
_SERIAL = re.compile(r"([1-9][0-9]{4}|2958465)([.,][0-9]+)?")
"""A spreadsheet's count of days, from 1927 to 2173, or its last one."""
_SERIAL_1970 = 25_569
_ISO_FORMATS = ("%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f")
_STRICTLY_ISO = (
    r"^[1-9][0-9]{3}(-[0-9]{2}-[0-9]{2}[ T][0-9]{2}:[0-9]{2}:[0-5][0-9](\.[0-9]{1,6})?|[0-9]{10})$"
)
_LONGEST = 64


class Pieces(NamedTuple):
    """A time as written, in seconds, with NaN for a piece that it lacks. Fields are floats or arrays."""

    date: Any
    clock: Any
    offset: Any


_EMPTY = Pieces(np.nan, np.nan, np.nan)


class DateSpelling(Spelling):
    order: Literal["dmy", "mdy"] | None = None
    last_year: int = 2068
    """The latest year that two digits can mean."""
    digits: str | None = None
    """The format of a date written as digits alone."""

    DOUBTFUL: ClassVar[str] = _YEAR_LAST.format(_MONTH, _MONTH)
    SURE: ClassVar[Mapping[str, str]] = {
        "dmy": _YEAR_LAST.format(_PAST_TWELVE, _MONTH),
        "mdy": _YEAR_LAST.format(_MONTH, _PAST_TWELVE),
    }
    SETTLE_WITH: ClassVar[tuple[str, str]] = "dmy", "mdy"

    @property
    def answer(self) -> str | None:
        return self.order

    def answering(self, answer: str) -> Self:
        return self.changed(order=answer)

    def reading(self, doubtful: str) -> float | None:
        with suppress(InputError):
            return float(self.split(doubtful).date)
        return None

    @cached_property
    def departure(self) -> str:
        if self.order is None:
            return _YEAR_LAST.format("[0-9]{1,2}", "[0-9]{1,2}")
        return self.SURE["mdy" if self.order == "dmy" else "dmy"]

    def split(self, value: object) -> Pieces:
        if isinstance(value, datetime) and value == value:
            offset = value.utcoffset()
            seconds = np.nan if offset is None else offset.total_seconds()
            return Pieces(_seconds(value.date()), self.split(value.time()).clock, seconds)
        if isinstance(value, date) and value == value:
            return Pieces(_seconds(value), np.nan, np.nan)
        if isinstance(value, time):
            return Pieces(np.nan, (datetime.combine(EPOCH, value, None) - EPOCH).total_seconds(), np.nan)
        if isinstance(value, bool) or not isinstance(value, str | int | float | np.number):
            raise _not_a_time(value)
        if isinstance(value, int) and value.bit_length() > 128:
            raise _not_a_time(value)
        text = str(value).strip()
        if is_missing(text) or re.match(NEVER, text.removesuffix(".0")):
            return _EMPTY
        found = re.match(_PIECES, text) if len(text) <= _LONGEST else None
        if not found or not (found["date"] or found["clock"]):
            raise _not_a_time(text)
        return _carried(
            self._date(found["date"]) if found["date"] else np.nan,
            _read_clock(found["clock"]) if found["clock"] else np.nan,
            _read_zone(found["zone"]) if found["zone"] else np.nan,
        )

    def split_series(self, series: pl.Series) -> Pieces:
        """Text is cut into dates, clocks and zones first, of which there are few distinct ones to read."""
        if series.dtype == pl.Datetime:
            stamps = series.dt.epoch("us").cast(pl.Int64)
            clock = (stamps % (DAY * 10**6)).cast(pl.Float64).to_numpy() / 1e6
            days = (stamps // (DAY * 10**6)).cast(pl.Float64).to_numpy()
            return Pieces(days * DAY, clock, days * (0 if series.dtype.time_zone else np.nan))  # type: ignore[attr-defined]
        text = (series.fill_nan(None) if series.dtype.is_float() else series).cast(pl.String)
        for format in (*_ISO_FORMATS, *([self.digits] if "%S" in (self.digits or "") else [])):
            with suppress(pl.exceptions.InvalidOperationError):
                text.drop_nulls().head(8).str.to_datetime(format)
                stamps = text.str.to_datetime(format, time_unit="us")
                # Polars also takes fields of one digit and stray spaces, which a single value may not have.
                if text.str.contains(_STRICTLY_ISO).all():
                    return self.split_series(stamps)
        text = without_missing(text)
        text = text.set(text.str.strip_suffix(".0").str.contains(NEVER), None)
        found = text.str.extract_groups(_PIECES).struct.unnest()
        dates, clocks, zones = (found[piece].replace("", None).alias(series.name) for piece in found.columns)
        unread = dates.is_null() & clocks.is_null() | (text.str.len_chars() > _LONGEST)
        for row in (text.is_not_null() & unread).arg_true().head(1):
            raise InputError(_not_a_time(text[row]).msg, ("records", row, series.name))
        return _carried(
            parse_distinct(dates, self._date),
            parse_distinct(clocks, _read_clock),
            parse_distinct(zones, _read_zone),
        )

    def _date(self, text: str) -> float:
        return _read_date(text, self.order, self.stated, self.last_year, self.digits)


def is_time(text: str) -> bool:
    """Whether it is written as a date or a time of day, rather than as a number."""
    with suppress(InputError):
        return bool(_ANY_ORDER.split(text)) and not re.fullmatch(r"[0-9]+([.,][0-9]+)?", text)
    return False


_ANY_ORDER = DateSpelling(order="dmy")


def _carried(day: Any, clock: Any, offset: Any) -> Pieces:
    """Serial and compact dates bring their time of day with them."""
    rest = day % DAY
    return Pieces(day - rest, np.where(rest > 0, rest, clock)[()], offset)


@lru_cache(maxsize=4096)
def _read_date(text: str, order: str | None, stated: bool, last_year: int, digits: str | None) -> float:
    def full(year: int) -> int:
        return last_year - (last_year - year) % 100

    fields = _in_numbers(text, order, stated) or _in_words(text)
    with suppress(ValueError, OverflowError):
        if (moment := _from_digits(text, digits)) is not None:
            year = full(moment.year) if "%y" in (digits or "") and len(text) < 8 else moment.year
            return (moment.replace(year=year) - EPOCH).total_seconds()
        if _SERIAL.fullmatch(text):
            return float(round((float(text.replace(",", ".")) - _SERIAL_1970) * DAY))
        if fields:
            written_year, month, day = fields
            year = full(int(written_year)) if len(written_year) == 2 else int(written_year)
            return _seconds(date(year, month, day))
    how = f" with the {'day' if order == 'dmy' else 'month'} first" if stated else ""
    raise InputError(f"expected a date{how}, got {shown(text)}")


def _from_digits(text: str, format: str | None) -> datetime | None:
    text = re.sub(r"(?<=^[0-9]{8})[T _]|\.0$", "", text)
    if not (text.isascii() and text.isdigit()):
        return None
    for known in filter(None, (format, *DIGIT_FORMATS[:3])):
        width = len(EPOCH.strftime(known))
        # An integer has lost the zero before its day or month.
        if len(text) == width or (len(text) == width - 1 and not known.startswith("%Y")):
            with suppress(ValueError):
                return datetime.strptime(text.zfill(width), known)
    return None


def _in_numbers(text: str, order: str | None, stated: bool) -> tuple[str, int, int] | None:
    year_first = r"([0-9]{4})([-/.]|[年년] ?)([0-9]{1,2})(?:\2|[月월] ?)([0-9]{1,2})[日일]?"
    if found := re.fullmatch(year_first, text):
        return found[1], int(found[3]), int(found[4])
    dotted, short = r"([0-9]{1,2})\. ?([0-9]{1,2})\. ?([0-9]{4})", r"([0-9]{2})\.([0-9]{2})\.([0-9]{2})"
    if found := re.fullmatch(dotted, text) or re.fullmatch(short, text):
        return found[3], int(found[2]), int(found[1])
    if not (found := re.fullmatch(_YEAR_LAST.format("[0-9]{1,2}", "[0-9]{1,2}"), text)):
        return None
    first, second = int(found[1]), int(found[2])
    is_doubtful = first != second and max(first, second) <= 12
    if is_doubtful and order is None:
        raise InputError(f"{text!r} may have the day or the month first; write it as YYYY-MM-DD")
    day_first = order == "dmy" if is_doubtful or stated else first > 12
    return (found[3], second, first) if day_first else (found[3], first, second)


def _in_words(text: str) -> tuple[str, int, int] | None:
    numbers, words = re.findall(r"[0-9]+", text), re.findall(r"[^\W\d_]{3,}", text)
    if len(numbers) != 2 or not 0 < len(words) <= 2:
        return None
    from densor.tables.text.locales import month_number  # Its tables take a fifth of a second to load.

    # A weekday comes first, and Spanish shortens Tuesday as English does March.
    month = next(filter(None, map(month_number, reversed(words))), None)
    year, day = numbers if len(numbers[0]) == 4 else numbers[::-1]
    return (year, month, int(day)) if month and len(year) in (2, 4) and len(day) <= 2 else None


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


def _not_a_time(value: object) -> InputError:
    return InputError(f"expected a date or time, got {shown(value)}")
