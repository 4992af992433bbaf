"""The one function that sums up history, for files, for the service and for drawn histories.

A summary depends only on an entity's latest events strictly before the record. Sums are taken in integers, so
that not even their rounding depends on what else is in the log.
"""

from collections.abc import Callable
from functools import cache
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from densor.history.log import KNOWN_ANOMALY, Hashes, Log, Recorder, in_order
from densor.schemas.layout import NULL, OMITTED, Floats, Mask
from densor.tables.columns import zones
from densor.tables.columns.number import Number
from densor.tables.columns.time import Time
from densor.tables.events import Summary, TimingKind
from densor.tables.stand_ins.base import Indices, mixed
from densor.tables.text.dates import DAY

LATEST = 16
"""The commonest label, and how many different ones there were, go by so many events."""
_UNIT = 2.0**16
_PRIOR_EVENTS = 2
"""A spread starts from that of all entities, as if so many events had shown it."""


def summarise(
    recorder: Recorder, entity: int, past: Log, now: Log, keys: tuple[Hashes, Hashes] | None = None
) -> Floats:
    """That entity's summaries, as (summaries, rows of `now`). `keys` replace those of the two logs."""
    past_keys, now_keys = keys or (past["keys"][:, entity], now["keys"][:, entity])
    # Searches that go through the past in order stay in the processor's cache, and are five times quicker.
    order = now_keys.argsort(kind="stable")
    view = _View(recorder, entity, *in_order(past, past_keys), now.take(order), now_keys[order])
    own = [summary for summary in recorder.events.summaries if summary.entity == entity]
    with np.errstate(invalid="ignore", divide="ignore"):
        values = np.empty((len(own), len(now)))
        values[:, order] = [view.of(summary) for summary in own]
    is_told = np.array(
        [[summary.kind not in get_args(TimingKind) or summary.kind == "gap"] for summary in own]
    )
    return np.where(is_told, np.where(now["omitted"] >> entity & 1, OMITTED, values), NULL)


def summaries_of(recorder: Recorder, past: Log, now: Log) -> Floats:
    """Every summary. `past` must include `now` if its rows are to be each other's history."""
    return np.vstack(
        [summarise(recorder, entity, past, now) for entity in range(len(recorder.events.entities))]
    )


def _firsts(keys: Hashes) -> Indices:
    """For each of these sorted keys, the place of the first that equals it."""
    places = np.arange(len(keys))
    places[1:] *= keys[1:] != keys[:-1]
    return np.maximum.accumulate(places)


def _place_in(keys: Hashes, wanted: Hashes) -> Indices:
    """Of the first of these sorted keys that equals each, or -1."""
    start = keys.searchsorted(wanted)
    return np.where(keys.take(start, mode="clip") == wanted, start, -1) if len(keys) else start - 1


class _View:
    """For each row of `now`, the events from `first` up to `end` are its history."""

    def __init__(
        self, recorder: Recorder, entity: int, past: Log, keys: Hashes, now: Log, now_keys: Hashes
    ) -> None:
        self.recorder, self.events, self.columns = recorder, recorder.events, recorder.table.columns
        # A spare last event gives the place -1 something to point at.
        self.past, self.now = np.concatenate([past, np.zeros(1, past.dtype)]), now
        self.times = np.ascontiguousarray(self.past["time"])
        self.time = np.where(np.isfinite(now["time"]), now["time"], -1e18)
        # Complex numbers sort by their real part first.
        self._line = _firsts(keys) + 1j * past["time"]
        self._start = _place_in(keys, now_keys)
        self.end = self._before(self.time)
        self.first = np.maximum(
            self._before(self.time - self.events.horizon), self.end - self.events.entities[entity].kept
        )
        self.count = self.end - self.first
        self.is_anomaly = self.past["verdict"] == KNOWN_ANOMALY
        self.z, self.since = cache(self._z), cache(self._since)
        self.mean, self.known = cache(self._mean), cache(self._known)

    def _before(self, times: Floats, side: str = "left") -> Indices:
        return self._line.searchsorted(self._start + 1j * times, side)  # type: ignore[no-any-return]

    def _since(self, seconds: float) -> Indices:
        return self._before(self.time - seconds).clip(self.first, self.end)

    def _sum(self, values: Floats | Mask, first: Indices, end: Indices) -> Floats:
        running = np.concatenate([[0], np.rint(values * _UNIT).astype(np.int64).cumsum()])
        return np.asarray((running[end] - running[first]) / _UNIT)

    def _latest(self, values: NDArray[np.generic], first: Indices) -> tuple[NDArray[np.generic], Mask]:
        """(LATEST, rows): the last few values, newest first, and which of them exist."""
        places = self.end - 1 - np.arange(LATEST)[:, None]
        return values[places.clip(-1)], places >= first

    def _z(self, column: int, of_now: bool = False) -> tuple[Floats, Mask]:
        number = self.columns[column]
        assert isinstance(number, Number)
        bits, has_value = self.recorder.values(self.now if of_now else self.past, column)
        return number.to_z(np.where(has_value, bits.view(np.float32), 0)).clip(-30, 30) * has_value, has_value

    def _mean(self, column: int) -> tuple[Floats, Floats]:
        z, has_value = self.z(column)
        count = self._sum(has_value, self.first, self.end)
        return self._sum(z, self.first, self.end) / count, count

    def _spread(self, column: int) -> Floats:
        mean, count = self.mean(column)
        squares = self._sum(self.z(column)[0] ** 2, self.first, self.end) - count * mean**2
        return np.asarray(np.sqrt((squares.clip(0) + _PRIOR_EVENTS * 0.5) / (count - 1 + _PRIOR_EVENTS)))

    def _times_seen(self, earlier: Hashes, own: Hashes, has_value: Mask) -> Floats:
        order = earlier.argsort(kind="stable")
        line, start = _firsts(ranked := earlier[order]) + 1j * order, _place_in(ranked, own)
        seen = line.searchsorted(start + 1j * self.end) - line.searchsorted(start + 1j * self.first)
        return np.where(has_value & (self.count > 0), seen, NULL)

    def _distinct(self, values: NDArray[np.generic], window: float) -> Floats:
        latest, exists = self._latest(values, self.since(window))
        ranked = np.sort(np.where(exists, latest, 0), axis=0)
        return np.asarray((np.diff(ranked, axis=0, prepend=ranked[:1] * 0) != 0).sum(axis=0), np.float64)

    def of(self, summary: Summary) -> Floats:
        compute: Callable[[Summary], Floats] | None = getattr(
            self, summary.kind.replace(" ", "_") + "_of", None
        )
        return np.full(len(self.now), NULL) if compute is None else compute(summary)

    def earlier_of(self, _: Summary) -> Floats:
        return self.count.astype(np.float64)

    def gap_of(self, _: Summary) -> Floats:
        time, has_any = self.columns[self.events.time], self.count > 0
        assert isinstance(time, Time)
        ends = np.where(has_any, [self.time, self.times[self.end - 1]], 0)
        if self.events.gap_in_days:
            ends = zones.to_wall_clock(ends.ravel(), time.zone).reshape(2, -1) // DAY
        return np.where(
            has_any, np.rint((ends[0] - ends[1]) / (1 if self.events.gap_in_days else time.step)), NULL
        )

    def last_gap_of(self, _: Summary) -> Floats:
        return np.where(self.count > 1, self.times[self.end - 1] - self.times[(self.end - 2).clip(-1)], NULL)

    def usual_gap_of(self, _: Summary) -> Floats:
        return np.where(
            self.count > 1, (self.times[self.end - 1] - self.times[self.first]) / (self.count - 1), NULL
        )

    def last_hour_of(self, _: Summary) -> Floats:
        time = self.columns[self.events.time]
        assert isinstance(time, Time)
        return time.part_of(np.where(self.count > 0, self.times[self.end - 1], NULL), "hour")

    def usual_of(self, summary: Summary) -> Floats:
        number = self.columns[summary.column]
        assert isinstance(number, Number)
        return number.warp.inverse(self.mean(summary.column)[0])

    def spread_of(self, summary: Summary) -> Floats:
        return self._spread(summary.column)

    def last_of(self, summary: Summary) -> Floats:
        bits, has_value = self.recorder.values(self.past, summary.column)
        last, exists = bits[self.end - 1], has_value[self.end - 1] & (self.count > 0)
        is_label = summary.column in self.recorder.label_hashes
        return np.where(
            exists,
            self.recorder.label_cells(summary.column, last) if is_label else last.view(np.float32),
            NULL,
        )

    def commonest_of(self, summary: Summary) -> Floats:
        bits, has_value = self.recorder.values(self.past, summary.column)
        latest, exists = self._latest(bits * has_value, self.first)
        latest = latest * exists
        shared = np.array([(latest == value).sum(axis=0) * (value > 0) for value in latest])
        commonest = np.take_along_axis(latest, shared.argmax(axis=0)[None], 0)[0]
        return np.where(commonest > 0, self.recorder.label_cells(summary.column, commonest), NULL)

    def count_of(self, summary: Summary) -> Floats:
        return (self.end - self.since(summary.window)).astype(np.float64)

    def deviation_of(self, summary: Summary) -> Floats:
        z, has_value = self.z(summary.column, True)
        return self._deviation(summary.column, np.where(has_value, z, NULL))

    def recent_of(self, summary: Summary) -> Floats:
        """The highest deviation among the window's events, since a stolen card is used more than once."""
        z, has_value = self.z(summary.column)
        latest, exists = self._latest(np.where(has_value, z, NULL), self.since(summary.window))
        return self._deviation(summary.column, np.fmax.reduce(np.where(exists, latest, NULL)))

    def _deviation(self, column: int, z: Floats) -> Floats:
        """How many times the usual value above it. A short history is drawn towards that of all entities."""
        number, (mean, count) = self.columns[column], self.mean(column)
        assert isinstance(number, Number)
        usual = number.warp.inverse(mean * count / (count + _PRIOR_EVENTS / 4))
        return np.asarray((number.warp.inverse(z) - usual) / np.maximum(abs(usual), number.warp.scale / 4))

    def seen_of(self, summary: Summary) -> Floats:
        (earlier, had_value), (own, has_value) = (
            self.recorder.values(log, summary.column) for log in (self.past, self.now)
        )
        return self._times_seen((earlier * had_value).astype(np.uint64), own.astype(np.uint64), has_value)

    def distinct_of(self, summary: Summary) -> Floats:
        bits, has_value = self.recorder.values(self.past, summary.column)
        return self._distinct(bits * has_value, summary.window)

    def partner_seen_of(self, summary: Summary) -> Floats:
        earlier, own = (log["keys"][:, summary.column] for log in (self.past, self.now))
        return self._times_seen(earlier, own, own > 0)

    def partners_of(self, summary: Summary) -> Floats:
        return self._distinct(self.past["keys"][:, summary.column], summary.window)

    def repeat_of(self, _: Summary) -> Floats:
        earlier, own = (
            mixed(log["keys"].sum(axis=1, dtype=np.uint64)) + log["content"] for log in (self.past, self.now)
        )
        return np.nan_to_num(self._times_seen(earlier, own, own > 0))

    def _known(self, window: float) -> tuple[Indices, Indices]:
        """The events whose labels are old enough to count, as far back as the window."""
        end = self._before(self.time - self.events.label_delay, "right").clip(self.first, self.end)
        return np.minimum(self.since(self.events.label_delay + window), end), end

    def known_share_of(self, summary: Summary) -> Floats:
        first, end = self.known(summary.window)
        return np.asarray((self._sum(self.is_anomaly, first, end) / (end - first).clip(1)).round(2))

    def known_run_of(self, summary: Summary) -> Floats:
        """How many of the latest labelled events in a row were anomalies."""
        first, end = self.known(summary.window)
        places = np.arange(len(self.past))
        last_normal = np.r_[-1, np.maximum.accumulate(np.where(self.is_anomaly, -1, places))][end]
        return np.asarray(end - np.maximum(last_normal + 1, first), np.float64)

    def known_since_of(self, summary: Summary) -> Floats:
        """The days since the window's first known anomaly."""
        first, end = self.known(summary.window)
        anomalies = np.r_[np.flatnonzero(self.is_anomaly), len(self.past) - 1]
        earliest = anomalies[anomalies.searchsorted(first)]
        return np.where(earliest < end, ((self.time - self.times[earliest]) / DAY).round(1), 0)
