"""Sizes a table's history to its data, and adds the summaries to its columns."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, get_args

import numpy as np
import polars as pl

from densor.history.log import Recorder
from densor.history.wording import name_of
from densor.schemas.errors import InputError
from densor.schemas.layout import NULL, Cells, Floats
from densor.schemas.options import TrainOptions
from densor.tables.columns.base import Column
from densor.tables.columns.labels import Labels
from densor.tables.columns.number import Number
from densor.tables.columns.time import HOUR, Time
from densor.tables.events import AT_ONCE, LATER, MOST_TRACKED, NEVER, Entity, Events, OutcomeKind, Summary
from densor.tables.inference.headers import names_a_key
from densor.tables.inference.numbers import fit_number
from densor.tables.labelling import Labelling
from densor.tables.people import FEWEST_PEOPLE, ids_of
from densor.tables.stand_ins.base import Indices
from densor.tables.table import Table
from densor.tables.text.dates import DAY

WINDOWS = (1, 60, 600, HOUR, DAY, 7 * DAY, 30 * DAY, 90 * DAY, 365 * DAY, 1095 * DAY, 3650 * DAY)
FEWEST_KEPT, MOST_KEPT = 32, 256
LEAST_HORIZON = 90 * DAY

_MOST_NUMBERS, _MOST_CONTEXT_LABELS = 3, 64
_LEAST_RECURRENCE = 1.5
_REAL_KINDS = (
    "last gap", "usual gap", "usual", "spread", "last", "deviation", "recent", "time left", "time left now",
)  # fmt: skip


def with_events(table: Table, frame: pl.DataFrame, options: TrainOptions, inherited: Sequence[str]) -> Table:
    """The table with its `events`, but not yet the summaries' columns."""
    time = table.columns[index := table.index(options.time or "", ("--time",))]
    if not isinstance(time, Time) or time.kind == "time":
        raise InputError(
            f"column {time.name!r} holds no dates; --type {time.name}=timestamp reads seconds as such",
            ("--time",),
        )
    times = time.ordinary(time.parse_series(frame[time.name]))
    if np.isnan(times).all():
        raise InputError(f"column {time.name!r} holds no time", ("--time",))
    delay = options.delay_seconds
    tracked = _tracked(table, inherited)
    entities, summaries, gaps = [], [], []
    for place, name in enumerate(options.entity):
        ids = ids_of(frame[name])
        gaps.append(_usual_gap(ids, times, name))
        middle = int(np.clip(np.searchsorted(WINDOWS, gaps[-1]), 1, len(WINDOWS) - 3))
        windows = WINDOWS[middle - 1 : middle + 3]
        reach = windows[-1] + delay if delay is not None else windows[-1]
        entities.append(Entity(name=name, kept=_kept(ids, times, reach), count=int(ids.max()) + 1))
        summaries += [*_context(table, tracked, time)] if place == 0 else []
        summaries += _outcomes(table, tracked, options, place, [float(window) for window in windows], time)
    weekdays = np.bincount(time.part_of(times[~np.isnan(times)], "weekday").astype(int), minlength=7)
    keys = (c.name for c in table.left_out if c.kind == "id" and frame[c.name].n_unique() == frame.height)
    labelling = Labelling.parse(options.label, {}, frame.columns)
    labels = ((name, None if labelling.yes_or_no else value) for name, value in labelling.values.items())
    events = Events(
        entities=tuple(entities),
        time=index,
        key=next(keys, None),
        label=None if delay is None else next(labels),
        label_delay=delay or 0,
        horizon=max(time.high - time.low, LEAST_HORIZON) + (delay or 0),
        gap_in_days=_in_days(time, gaps[0]),
        tracked=tracked,
        summaries=tuple(summaries),
        mean_length=frame.height / entities[0].count,
        weekdays=tuple((weekdays / weekdays.max()).round(2).tolist()),
    )
    return table.changed(events=events)


def likely_entities(table: Table, frame: pl.DataFrame) -> list[str]:
    """The options that would make events of a table in which many people, or the like, recur over time."""
    times = [c.name for c in table.columns if c.scale == "date" and c.anchor is None]
    if table.events or not times:
        return []
    names = [people.columns[0] for people in table.people]
    names += [column.name for column in (*table.left_out, *table.columns) if names_a_key(column.name)]
    counts = {name: frame[name].n_unique() for name in names}
    entities = [
        name
        for name, count in counts.items()
        if count >= FEWEST_PEOPLE and frame.n_unique([name, times[0]]) >= _LEAST_RECURRENCE * count
    ]
    several = sum(column.scale == "date" for column in table.columns) > 1
    flags = [word for name in entities[:2] for word in ("--entity", name)]
    return flags + ["--time", times[0]] * (several and bool(flags))


def _in_days(time: Time, usual_gap: float) -> bool:
    """Then the hour is modelled too. Quicker events are timed by their gap alone."""
    return time.kind == "date" or usual_gap > 2 * HOUR


def _usual_gap(ids: Indices, times: Floats, name: str) -> float:
    order = np.lexsort([times, ids])
    gaps = np.diff(times[order])[np.diff(ids[order]) == 0]
    if not (gaps > 0).any():
        raise InputError(
            f"no value of {name!r} occurs at two different times, so it has no history", ("--entity",)
        )
    return float(np.median(gaps[gaps > 0]))


def _kept(ids: Indices, times: Floats, reach: float) -> int:
    """Enough for most events to see their longest window whole."""
    line = np.sort((ids + 1j * times)[~np.isnan(times)])
    counts = np.arange(len(line)) - line.searchsorted(line - 1j * reach)
    return int(np.clip(2 ** np.ceil(np.log2(np.quantile(counts, 0.9) + 1)), FEWEST_KEPT, MOST_KEPT))


def _tracked(table: Table, inherited: Sequence[str]) -> tuple[int, ...]:
    """The finest numbers and the richest labels. Those that stored history already has come first."""
    fixed = {
        *table.people[0].traits,
        *(r.result for r in table.relations if r.kind != "formula" and r.share == 1),
    }
    usable = [(i, c) for i, c in enumerate(table.columns) if i not in fixed and not c.calendar]
    numbers = [
        (c.name not in inherited, -(c.high - c.low) / (c.step or 1e-9), i)
        for i, c in usable
        if isinstance(c, Number) and c.low < c.high
    ]
    labels = [
        (c.name not in inherited, -len(c.labels), i)
        for i, c in usable
        if isinstance(c, Labels) and len(c.labels) > 1
    ]
    chosen = [index for *_, index in sorted(numbers)[:_MOST_NUMBERS]]
    return tuple(chosen + [index for *_, index in sorted(labels)[: MOST_TRACKED - len(chosen)]])


def _context(table: Table, tracked: Sequence[int], time: Time) -> Iterator[Summary]:
    yield from (Summary(kind=kind) for kind in ("earlier", "last gap", "usual gap"))
    if time.step <= HOUR:
        yield Summary(kind="last hour")
    for index in tracked:
        column = table.columns[index]
        if not isinstance(column, Labels):
            yield from (Summary(kind=kind, column=index) for kind in ("usual", "spread", "last"))
        elif len(column.labels) <= _MOST_CONTEXT_LABELS:
            yield from (Summary(kind=kind, column=index) for kind in ("last", "commonest"))
    yield from (Summary(kind=kind) for kind in ("time left", "gap", "time left now", "next"))


def _outcomes(
    table: Table,
    tracked: Sequence[int],
    options: TrainOptions,
    entity: int,
    windows: Sequence[float],
    time: Time,
) -> Iterator[Summary]:
    def summary(kind: OutcomeKind, column: int = 0, window: float = 0.0) -> Summary:
        return Summary(kind=kind, entity=entity, column=column, window=window)

    _, middle, long, longest = windows
    yield from (
        summary("count", window=window) for window in windows[: 2 if entity else 3] if window >= time.step
    )
    numbers = [index for index in tracked if table.columns[index].ordered]
    others = [other for other in range(len(options.entity)) if other != entity]
    if entity == 0:
        yield from (summary("deviation", index) for index in numbers)
        yield from (summary("recent", index, long) for index in numbers[:1] if options.label)
        labels = [index for index in tracked if index not in numbers]
        yield from (summary("seen", index) for index in labels)
        yield from (summary("distinct", index, middle) for index in labels[:1])
        yield from (summary("partner seen", other) for other in others)
        yield summary("repeat")
    else:
        yield summary("partners", 0, middle)
    if options.label_delay is not None:
        yield from (summary("known share", window=window) for window in (long, longest))
        yield from (summary("known run", window=longest), summary("known since", window=longest))


def foresight(recorder: Recorder, log: np.ndarray, summaries: Floats) -> dict[int, Floats]:
    """By their place, the summaries that look ahead. Only training may be told them."""
    events, times, keys = recorder.events, log["time"], log["keys"][:, 0]
    time = recorder.table.columns[events.time]
    low, high = time.extent
    order = np.lexsort([times, keys])
    is_followed = np.r_[(np.diff(keys[order]) == 0) & (keys[order][1:] > 0), False]
    following = np.empty(len(log))
    following[order] = np.where(
        is_followed, np.where(np.r_[np.diff(times[order]), 1] == 0, AT_ONCE, LATER), NEVER
    )
    line = keys[order].searchsorted(keys[order]) + 1j * np.nan_to_num(times[order], nan=np.inf)
    previous = np.empty(len(log))
    previous[order] = times[order][line.searchsorted(line) - 1]
    has_history = summaries[events.place("earlier")] > 0
    found = {
        "time left": high - np.where(has_history, previous, low),
        "time left now": high - times,
        "next": following,
    }
    return {place: values for kind, values in found.items() if (place := events.place(kind)) is not None}


def with_summaries(table: Table, values: Cells) -> Table:
    """`values` are the summaries of the training rows."""
    events = table.events
    assert events is not None
    added = [_column(table, summary, own) for summary, own in zip(events.summaries, values, strict=True)]
    places = {summary.kind: len(table.columns) + place for place, summary in enumerate(events.summaries)}
    timing = [places["time left"], places["gap"], events.time, places["time left now"], places["next"]]
    context = [len(table.columns) + place for place in range(timing[0] - len(table.columns))]
    order = [
        *context,
        *table.people[0].traits,
        *timing,
        *table.order,
        *range(len(table.columns) + len(added)),
    ]
    events = events.changed(summaries=tuple(map(_with_tail, events.summaries, values)))
    return table.changed(columns=(*table.columns, *added), order=tuple(dict.fromkeys(order)), events=events)


def _with_tail(summary: Summary, values: Floats) -> Summary:
    values = values[np.isfinite(values)]
    if summary.kind not in ("deviation", "count", "distinct", "partners", "repeat") or not len(values):
        return summary
    # Unlike a mean, a quantile is not stretched by the anomalies among the training rows.
    start, further = np.quantile(values, [0.9, 0.99]).tolist()
    least = 0.1 if summary.kind == "deviation" else math.sqrt(start + 1)
    return summary.changed(tail=(start, max((further - start) / math.log(10), least)))


def _column(table: Table, summary: Summary, values: Floats) -> Column:
    is_outcome = summary.kind in get_args(OutcomeKind)
    fields: dict[str, Any] = {
        "name": name_of(table, summary),
        "summary": "outcome" if is_outcome else "context",
        "calendar": not is_outcome and summary.kind != "gap",
    }
    source = table.columns[summary.column]
    if summary.kind == "next":
        return Labels.model_validate({"labels": (LATER, AT_ONCE, NEVER), "nullable": True, **fields})
    if summary.kind in ("last", "commonest") and isinstance(source, Labels):
        return source.changed(nullable=True, pooled=source.pooled or 1, **fields)
    is_real = summary.kind in _REAL_KINDS
    step = 0.0 if is_real else {"known share": 0.01, "known since": 0.1}.get(summary.kind, 1.0)
    # Only counts get point masses: a value that one entity repeats must not be remembered.
    return fit_number(np.r_[values, NULL], step=step, masses=not is_real, **fields)
