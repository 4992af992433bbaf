"""Dates, times and timestamps, split one-to-one into variables that a network can learn from.

On its own, a moment is a weekday, an hour and a week. With an anchor (another moment of the record) it is the
gap to that anchor: in its own steps, or in days and then an hour. The place within the hour is uniform.
"""

import math
from functools import cached_property
from typing import Any, Literal

import numpy as np

from densor.schemas.layout import OMITTED, Floats, Limit
from densor.tables.columns.base import Spans
from densor.tables.columns.clock import FIRST, LAST, Clock
from densor.tables.columns.labels import Labels
from densor.tables.columns.number import Number
from densor.tables.text import dates
from densor.tables.text.dates import DAY

HOUR = 3600
_MONDAY = 3
"""1970 began on a Thursday."""

TimePart = Literal["gap", "weekday", "hour", "week"]


class Time(Clock):
    sort: Literal["moment"] = "moment"
    low: float = 0.0
    high: float = 0.0
    count: Number | None = None
    """The week, or the gap if there is an anchor. A time of day has neither."""
    anchor: int | None = None
    gap_in_days: bool = False
    reference: float | None = None
    """Stands in for an empty anchor, if training had any."""

    @cached_property
    def pieces(self) -> tuple[TimePart, ...]:
        """The first says whether the cell is empty."""
        hour: tuple[TimePart, ...] = ("hour",) if self.step <= HOUR else ()
        if self.kind == "time":
            return hour
        if self.anchor is not None:
            return ("gap", *hour) if self.gap_in_days else ("gap",)
        return "weekday", *hour, "week"

    @cached_property
    def parts(self) -> list[Labels | Number]:
        def part(piece: TimePart) -> Labels | Number:
            if self.count and piece in ("gap", "week"):
                return self.count
            labels, nullable = tuple(range(24 if piece == "hour" else 7)), piece == self.pieces[0]
            return Labels(name=self.name, kind=piece, labels=labels, nullable=nullable and self.nullable)

        return [part(piece) for piece in self.pieces]

    @property
    def _gap_unit(self) -> float:
        return DAY if self.gap_in_days else self.step

    def _gap_count(self, cells: Floats) -> Floats:
        return _floor(dates.to_wall_clock(cells, self.zone) if self.gap_in_days else cells, self._gap_unit)

    def _start(self, anchor: Floats) -> Floats:
        """Where each gap starts: NaN for an anchor that is omitted, or empty as it never was in training."""
        reference = np.nan if self.reference is None else self.reference
        return self._gap_count(
            np.where(np.isnan(anchor), reference, np.where(anchor == OMITTED, np.nan, anchor))
        )

    def split(self, cells: Floats, anchor: Floats) -> tuple[list[Floats], Floats]:
        """The cells of each piece, and the log-probability of what the pieces leave open."""
        present = np.isfinite(cells)
        known = np.where(present, cells, self.low)
        days, seconds = np.divmod(dates.to_wall_clock(known, self.zone) + 4e-7, DAY)
        week, weekday = np.divmod(days + _MONDAY, 7)
        values = {"week": week, "weekday": weekday, "hour": seconds // HOUR}
        offset = present * (math.log(self.step / HOUR) if "hour" in self.pieces else 0.0)
        if self.anchor is not None:
            gap = self._gap_count(known) - self._start(anchor)
            lost = np.isnan(gap)
            values["gap"] = np.where(lost, OMITTED, gap)
            offset += (present & lost) * self._log_unanchored(known)
        first, *rest = (values[piece] for piece in self.pieces)
        return [np.where(present, first, cells), *(np.where(present, v, OMITTED) for v in rest)], offset

    def _log_unanchored(self, cells: Floats) -> Floats:
        """With no anchor to measure from, a wide Cauchy around the training period takes the gap's place."""
        scale = max(self.high - self.low, 30 * DAY)
        distance = (cells - (self.low + self.high) / 2) / scale
        return np.asarray(math.log(self._gap_unit / (math.pi * scale)) - np.log1p(distance**2))

    def _places(self, hours: Floats, spans: Spans | None) -> tuple[Floats, Floats]:
        """The first place that may be drawn in each hour of the day, and how many may.

        A span shorter than a day meets each hour once, so draws can keep to it and need not be rejected.
        """
        first, count = np.zeros_like(hours), np.full_like(hours, round(HOUR / self.step))
        if spans is None or len(spans) != 1:
            return first, count
        low, high = dates.to_wall_clock(spans[0], self.zone)
        if not 0 <= high - low < DAY - HOUR:
            return first, count
        first_hour = _floor(low, HOUR)
        start = (first_hour + (np.nan_to_num(hours) - first_hour) % 24) * HOUR
        first = -_floor(start - low, self.step).clip(max=0)
        return first, (np.minimum(_floor(high - start, self.step) + 1, count) - first).clip(0)

    def join(
        self, pieces: list[Floats], anchor: Floats, spans: Spans | None, rng: np.random.Generator
    ) -> Floats:
        """The reverse of `split`, with the place within the hour drawn."""
        values = dict(zip(self.pieces, pieces, strict=True))
        clock = np.zeros_like(pieces[0])
        if "hour" in values:
            first, count = self._places(values["hour"], spans)
            clock = values["hour"] * HOUR + (first + np.floor(rng.random(len(clock)) * count)) * self.step
        if self.kind == "time":
            return clock.round(6)
        if self.anchor is None:
            start = (values["week"] * 7 + values["weekday"] - _MONDAY) * DAY
        else:
            start = (self._start(anchor) + values["gap"]) * self._gap_unit
        cells = (start + clock).clip(FIRST, LAST).round(6)
        return dates.to_instant(cells, self.zone) if self.anchor is None or self.gap_in_days else cells

    def anchor_for(self, cell: float, gap: Floats, drawn: Floats) -> Floats:
        """The drawn anchors, moved so that they lie the drawn gaps before `cell`."""
        shift = self._gap_count(np.array([cell])) - gap - self._gap_count(drawn)
        return np.asarray((drawn + np.nan_to_num(shift) * self._gap_unit).clip(FIRST, LAST))

    def anchor_span(self, spans: Spans) -> Spans:
        """Where the anchor lies when this moment is within the spans, going by the gaps that training had."""
        assert self.count is not None
        gaps = np.array([self.count.high + 2, self.count.low - 2]) * self._gap_unit
        return np.array([[spans.min(), spans.max()] - gaps]).clip(FIRST, LAST)

    def limits(self, spans: Spans, null: bool) -> list[Limit]:
        """For each piece, at least every value that the spans touch; an hour may count only in part."""
        ends = dates.to_wall_clock(spans.ravel(), self.zone).reshape(-1, 2)
        hours = _floor(ends, HOUR) + 24 * _MONDAY
        of_week = np.arange(7 * 24)
        touched = ((of_week - hours[:, :1]) % len(of_week) <= np.diff(hours)).any(axis=0).reshape(7, 24)
        allowed = {
            "weekday": np.flatnonzero(touched.any(axis=1)),
            "hour": np.flatnonzero(touched.any(axis=0)),
        }
        limits = []
        for piece, part in zip(self.pieces, self.parts, strict=True):
            if piece in allowed:
                within = np.repeat(allowed[piece], 2).reshape(-1, 2).astype(np.float64)
            elif piece == "week" and len(spans):
                within = part.span(hours.min() // len(of_week), hours.max() // len(of_week))
            else:
                within = part.span(-math.inf, math.inf) if len(spans) else spans
            limits.append(part.limit(within, null))
            if piece == "hour":
                limits[-1].classes[:24] *= self._places(np.arange(24.0), spans)[1] * self.step / HOUR
        return limits

    def describe(self) -> dict[str, Any]:
        low, high = self.to_values(np.array([self.low, self.high]))
        return super().describe() | {"min": low, "max": high, "step": self.step, "zone": self.zone}


def _floor(seconds: Floats, unit: float) -> Floats:
    # Half a microsecond makes up for fractions of a second that are not exact as floats.
    return np.asarray(np.floor((seconds + 5e-7) / unit))
