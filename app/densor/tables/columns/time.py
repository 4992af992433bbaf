"""Dates, times and timestamps, split one-to-one into variables that a network can learn from.

On its own, a time is a weekday, an hour and a week, or just a month if it always falls on one day of it. With
an anchor (another time of the record) it is the gap to that anchor: in its own steps, in months, or in days
and then an hour. The place within the hour is uniform.
"""

import math
from functools import cached_property
from typing import Any, Literal

import numpy as np

from densor.schemas.errors import InputError
from densor.schemas.layout import OMITTED, Floats, Limit
from densor.tables.columns import zones
from densor.tables.columns.base import LOG_UNSEEN, Noise, PlainColumn, Spans, within
from densor.tables.columns.clock import FIRST, LAST, Clock
from densor.tables.columns.labels import Labels
from densor.tables.columns.number import Number
from densor.tables.text.dates import DAY
from densor.tables.text.spelling import shown

HOUR = 3600
MONTH = 365.25 / 12 * DAY
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MONDAY = 3
"""1970 began on a Thursday."""

TimePart = Literal["sentinel", "gap", "weekday", "hour", "week", "month"]
DatePart = Literal["year", "quarter", "month", "day", "weekday", "hour"]


class Time(Clock):
    low: float = 0.0
    high: float = 0.0
    count: Number | None = None
    """The week, the month, or the gap if there is an anchor. A time of day has none."""
    gap_in_days: bool = False
    reference: float | None = None
    """Stands in for an empty anchor, if training had any."""
    sentinels: tuple[float, ...] = ()
    """Point masses that mean never or still open, such as 9999-12-31."""
    day_of_month: int | None = None
    """The day that all its dates fall on, with 31 for a month's last."""

    @property
    def counted_piece(self) -> TimePart:
        return "gap" if self.anchor is not None else "month" if self.day_of_month else "week"

    @cached_property
    def pieces(self) -> tuple[TimePart, ...]:
        hour: tuple[TimePart, ...] = ("hour",) if self.step <= HOUR else ()
        first: tuple[TimePart, ...] = ("sentinel",) if self.sentinels else ()
        if self.kind == "time":
            return hour
        if self.counted_piece == "week":
            return *first, "weekday", *hour, "week"
        return *first, self.counted_piece, *(hour if self.gap_in_days else ())

    @cached_property
    def parts(self) -> list[PlainColumn]:
        def part(piece: TimePart) -> PlainColumn:
            if self.count and piece == self.counted_piece:
                return self.count.changed(calendar=piece != "gap")
            size = {"hour": 24, "weekday": 7}.get(piece, 1 + len(self.sentinels))
            return Labels(
                name=self.name, labels=tuple(range(size)), nullable=piece == self.pieces[0] and self.nullable
            )

        return [part(piece) for piece in self.pieces]

    @property
    def first_valueless(self) -> int | None:
        return 1 if self.sentinels else super().first_valueless

    def ordinary(self, cells: Floats) -> Floats:
        return np.where(np.isin(cells, self.sentinels), np.nan, cells) if self.sentinels else cells

    @property
    def extent(self) -> tuple[float, float]:
        return self.low, self.high

    @property
    def shifts(self) -> Floats:
        step = max(self.step, HOUR)
        reach = 3.5 * DAY // step
        return np.arange(-reach, reach + 1) * step if "week" in self.pieces else np.empty(0)

    def contrast(self, cell: float, expected: float) -> tuple[str, str] | None:
        both = np.array([cell, expected])
        if not len(self.shifts) or not abs(np.diff(self.ordinary(both))[0]) <= self.shifts.max():
            return None
        day, other_day = (f"a {_WEEKDAYS[int(weekday)]}" for weekday in self.part_of(both, "weekday"))
        if "hour" not in self.pieces:
            return day, other_day
        minutes = int(zones.to_wall_clock(both, self.zone)[0] % DAY // 60)
        hour = int(self.part_of(both, "hour")[1])
        changes = [other_day] * (other_day != day) + [f"about {hour:02}:30"] * (hour != minutes // 60)
        return (f"{day} at {minutes // 60:02}:{minutes % 60:02}", " at ".join(changes)) if changes else None

    def weeks_later(self, cells: Floats, weeks: Floats) -> Floats:
        return zones.to_instant(zones.to_wall_clock(cells, self.zone) + 7 * DAY * weeks, self.zone)

    @property
    def cycles(self) -> dict[int, float]:
        lengths = {"hour": DAY, "weekday": 7 * DAY}
        return {place: lengths[piece] for place, piece in enumerate(self.pieces) if piece in lengths}

    @property
    def is_noisy(self) -> bool:
        return "hour" in self.pieces

    @property
    def resolution(self) -> float:
        """The usual distance between its values, in seconds."""
        return MONTH if self.day_of_month else self.step

    def snap(self, cells: Floats) -> Floats:
        """The value of the step or month that each instant lies in."""
        if self.day_of_month:
            return zones.day_in(zones.months_of(cells), self.day_of_month)
        return np.asarray((_floor(cells, self.step) * self.step).round(6))

    def part_of(self, cells: Floats, part: DatePart) -> Floats:
        """As a calendar counts it, with Monday as 0. NaN where there is no time."""
        known = np.where(np.isfinite(cells), self.ordinary(cells), np.nan)
        clock = zones.to_wall_clock(known, self.zone)
        months, days = zones.months_of(clock), clock // DAY
        match part:
            case "year" | "quarter" | "month":
                return {
                    "year": months // 12 + 1970,
                    "quarter": months % 12 // 3 + 1,
                    "month": months % 12 + 1,
                }[part]
            case "day":
                return np.asarray(days - zones.day_in(months, 1) // DAY + 1)
            case "weekday":
                return np.asarray((days + _MONDAY) % 7)
            case "hour":
                return np.asarray(clock % DAY // HOUR)

    def gaps(self, cells: Floats, anchor: Floats) -> Floats:
        """In whole units; NaN where either time is missing."""
        is_known = np.isfinite(self.ordinary(cells))
        return np.where(
            is_known, self.to_units(np.where(is_known, cells, self.low)) - self._start(anchor), np.nan
        )

    @property
    def spread(self) -> float:
        """In seconds, how widely its gap varies, or the time itself if it has no anchor."""
        if self.count is None or self.anchor is None:
            return (self.high - self.low) * 2 / 3
        return float(np.ptp(self.count.warp.inverse([-1, 1]))) * self.gap_unit

    @property
    def gap_unit(self) -> float:
        return DAY if self.gap_in_days and not self.day_of_month else self.resolution

    def to_units(self, cells: Floats) -> Floats:
        """Whole units of a gap since 1970."""
        if self.day_of_month:
            return zones.months_of(cells)
        return _floor(zones.to_wall_clock(cells, self.zone) if self.gap_in_days else cells, self.gap_unit)

    def from_units(self, units: Floats) -> Floats:
        """The reverse, where a fraction is a place within the unit."""
        if self.day_of_month:
            first, following = (zones.day_in(np.floor(units) + ahead, 1) for ahead in (0, 1))
            return np.asarray(first + units % 1 * (following - first))
        cells = (units * self.gap_unit).clip(FIRST, LAST)
        return zones.to_instant(cells, self.zone) if self.gap_in_days else cells

    def _start(self, anchor: Floats) -> Floats:
        """Where each gap starts: NaN for an anchor that is omitted, or empty as it never was in training."""
        if self.anchor is None:
            return self.to_units(np.array([self.low]))
        reference = np.nan if self.reference is None else self.reference
        return self.to_units(
            np.where(np.isnan(anchor), reference, np.where(anchor == OMITTED, np.nan, anchor))
        )

    def split(self, cells: Floats, anchor: Floats) -> tuple[list[Floats], Floats]:
        present = np.isfinite(self.ordinary(cells))
        known = np.where(present, cells, self.low)
        days, seconds = np.divmod(zones.to_wall_clock(known, self.zone) + 4e-7, DAY)
        week, weekday = np.divmod(days + _MONDAY, 7)
        values = {"week": week, "weekday": weekday, "hour": seconds // HOUR}
        offset = present * (math.log(self.step / HOUR) if "hour" in self.pieces else 0.0)
        if self.counted_piece != "week":
            gap = self.to_units(known) - self._start(anchor)
            lost = np.isnan(gap)
            values[self.counted_piece] = np.where(lost, OMITTED, gap)
            if (unanchored := present & lost & (anchor != OMITTED)).any():
                offset += unanchored * self._log_unanchored(known)
        if self.day_of_month:
            offset += LOG_UNSEEN * (self.snap(known) != known)
        parts = [np.where(present, values.get(piece, 0), OMITTED) for piece in self.pieces]
        parts[0] = np.where(present, parts[0], cells)
        for place, sentinel in enumerate(self.sentinels, 1):
            parts[0][cells == sentinel] = place
        return parts, offset

    def _log_unanchored(self, cells: Floats) -> Floats:
        """With no anchor to measure from, a wide Cauchy around the training period takes the gap's place."""
        scale = max(self.high - self.low, 30 * DAY)
        distance = (cells - (self.low + self.high) / 2) / scale
        return np.asarray(math.log(self.gap_unit / (math.pi * scale)) - np.log1p(distance**2))

    def _places(self, hours: Floats, spans: Spans | None) -> tuple[Floats, Floats]:
        """The first place that may be drawn in each hour of the day, and how many may.

        A span shorter than a day meets each hour once, so draws can keep to it and need not be rejected.
        """
        first, count = np.zeros_like(hours), np.full_like(hours, round(HOUR / self.step))
        if spans is None or len(spans := self._without_sentinels(spans)) != 1:
            return first, count
        low, high = zones.to_wall_clock(spans[0], self.zone)
        if not 0 <= high - low < DAY - HOUR:
            return first, count
        first_hour = _floor(low, HOUR)
        start = (first_hour + (np.nan_to_num(hours) - first_hour) % 24) * HOUR
        first = -_floor(start - low, self.step).clip(max=0)
        return first, (np.minimum(_floor(high - start, self.step) + 1, count) - first).clip(0)

    def join(self, parts: list[Floats], anchor: Floats, spans: Spans | None, noise: Noise) -> Floats:
        values = dict(zip(self.pieces, parts, strict=True))
        clock = np.zeros_like(parts[0])
        if "hour" in values:
            first, count = self._places(values["hour"], spans)
            clock = values["hour"] * HOUR + (first + np.floor(noise() * count)) * self.step
        if self.kind == "time":
            return clock.round(6)
        if self.day_of_month:
            cells = zones.day_in(self._start(anchor) + values[self.counted_piece], self.day_of_month)
        else:
            days = values["week"] * 7 + values["weekday"] - _MONDAY if self.anchor is None else None
            start = (self._start(anchor) + values["gap"]) * self.gap_unit if days is None else days * DAY
            cells = (start + clock).clip(FIRST, LAST).round(6)
            cells = zones.to_instant(cells, self.zone) if self.anchor is None or self.gap_in_days else cells
        if not self.sentinels:
            return cells
        points = np.array([np.nan, *self.sentinels, np.nan])
        return np.where(parts[0] == 0, cells, points[np.fmin(parts[0], len(points) - 1).astype(np.intp)])

    def exactly(self, value: Any) -> float:
        cell = self.parse(value)
        if (
            self.day_of_month
            and np.isfinite(known := self.ordinary(np.array([cell])))
            and self.snap(known) != cell
        ):
            raise InputError(
                f"the column's dates fall on one day of the month, unlike {shown(value)}", type="impossible"
            )
        return cell

    @property
    def trained(self) -> Spans:
        outside = [(cell, cell) for cell in self.sentinels if not self.low <= cell <= self.high]
        return np.array(sorted([*self.span(self.low, self.high).tolist(), *map(list, outside)]))

    def _without_sentinels(self, spans: Spans) -> Spans:
        return np.asarray(spans[(spans[:, 0] < spans[:, 1]) | ~np.isin(spans[:, 0], self.sentinels)])

    def anchor_span(self, spans: Spans) -> Spans | None:
        """Where the anchor lies when this time is within the spans, going by the gaps that training had."""
        if self.count is None or not len(spans) or within(spans, np.array(self.sentinels)).any():
            return None
        gaps = np.array([self.count.high + 2, self.count.low - 2]) * self.gap_unit
        return np.array([[spans.min(), spans.max()] - gaps]).clip(FIRST, LAST)

    def limits(self, spans: Spans, null: bool) -> list[Limit]:
        """An hour may count only in part."""
        sentinels, spans = within(spans, np.array(self.sentinels)), self._without_sentinels(spans)
        ends = zones.to_wall_clock(spans.ravel(), self.zone).reshape(-1, 2)
        hours = _floor(ends, HOUR) + 24 * _MONDAY
        of_week = np.arange(7 * 24)
        touched = ((of_week - hours[:, :1]) % len(of_week) <= np.diff(hours)).any(axis=0).reshape(7, 24)
        allowed = {
            "sentinel": np.flatnonzero(np.r_[len(spans) > 0, sentinels]),
            "weekday": np.flatnonzero(touched.any(axis=1)),
            "hour": np.flatnonzero(touched.any(axis=0)),
        }
        limits = []
        for piece, part in zip(self.pieces, self.parts, strict=True):
            if piece in allowed:
                inside = np.repeat(allowed[piece], 2).reshape(-1, 2).astype(np.float64)
            elif piece == "week" and len(spans):
                inside = part.span(hours.min() // len(of_week), hours.max() // len(of_week))
            elif piece == "month" and len(spans):
                inside = part.span(*(self.to_units(np.array([spans.min(), spans.max()])) - self._start(ends)))
            else:
                inside = part.span(-math.inf, math.inf) if len(spans) else spans
            limits += part.limits(inside, null)
            if piece == "hour":
                limits[-1].classes[:24] *= self._places(np.arange(24.0), spans)[1] * self.step / HOUR
        return limits

    def describe(self) -> dict[str, Any]:
        low, high, *sentinels = self.to_values(np.array([self.low, self.high, *self.sentinels]))
        facts = {"min": low, "max": high, "step": self.step, "zone": self.zone}
        if self.epoch or self.spelling.digits:
            facts |= {"epoch": self.epoch, "digits": self.spelling.digits}
        return super().describe() | facts | ({"point_masses": sentinels} if sentinels else {})


def _floor(seconds: Floats, unit: float) -> Floats:
    # Half a microsecond makes up for fractions of a second that are not exact as floats.
    return np.asarray(np.floor((seconds + 5e-7) / unit))
