"""Chooses the time that each other time is measured from."""

import numpy as np

from densor.schemas.layout import Floats
from densor.tables.columns.time import Time
from densor.tables.inference.numbers import fit_number
from densor.tables.stand_ins.base import Indices
from densor.tables.text.dates import DAY

_TOLERATED_SPREAD = 1.5
"""A gap keeps two times in order, so it is preferred even where it spreads a little more than the time."""


def link(
    times: dict[int, Time], cells: dict[int, Floats], people: Indices | None, root: str | None
) -> dict[int, Time]:
    """Grows a tree of the tightest gaps from the fullest, earliest time, as Prim's algorithm does."""
    linked = {index: time for index, time in times.items() if time.kind == "time"}
    ordinary = {index: time.ordinary(cells[index]) for index, time in times.items()}

    def precedence(index: int) -> tuple[float, ...]:
        time, empty = times[index], np.isnan(ordinary[index])
        return (
            time.name != root,
            bool(empty.any()),
            time.kind == "date",
            0.0 if empty.all() else float(np.median(ordinary[index][~empty])),
        )

    waiting = sorted(times.keys() - linked.keys(), key=precedence)
    own = {index: _spread(ordinary[index]) for index in waiting}
    offers: dict[int, tuple[float, int]] = {}
    while waiting:
        # Of near equals the earlier time goes first, so that gaps run forwards.
        costs = {index: offers[index][0] * 1.1**rank for rank, index in enumerate(waiting) if index in offers}
        index = min(costs, key=costs.__getitem__, default=waiting[0])
        waiting.remove(index)
        time, anchor = times[index], index
        if index in offers:
            spread, anchor = offers[index]
            in_days = time.kind == "date" or spread > 2 * DAY
            reference = times[anchor].low if np.isnan(ordinary[anchor]).any() else None
            reason = f"{time.reason}, measured from {times[anchor].name}"
            time = time.changed(anchor=anchor, gap_in_days=in_days, reference=reference, reason=reason)
        linked[index] = _counted(time, cells[index], ordinary[anchor], people)
        starts = np.nan_to_num(ordinary[index], nan=times[index].low)
        for other in waiting:
            spread = _spread(ordinary[other] - starts)
            if spread <= _TOLERATED_SPREAD * own[other] < np.inf:
                offers[other] = min(offers.get(other, (np.inf, index)), (spread, index))
    return linked


def _spread(values: Floats) -> float:
    values = values[~np.isnan(values)]
    return float(np.ptp(np.quantile(values, [0.05, 0.95]))) if len(values) else np.inf


def _counted(time: Time, cells: Floats, anchor: Floats, people: Indices | None) -> Time:
    """Fits the week, the month or the gap. A week has no point masses."""
    counts = time.split(cells, anchor)[0][time.pieces.index(time.counted_piece)]
    is_week = time.counted_piece == "week"
    number = fit_number(
        counts[counts != np.inf],
        step=1.0 if is_week else None,
        old_step=0.0 if time.day_of_month else 1.0,
        masses=not is_week,
        people=None if people is None else people[counts != np.inf],
        name=time.name,
        dtype=("Int64",),
    )
    return time.changed(count=number)
