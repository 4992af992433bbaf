"""Finds how a column writes its times, and which other column each is best measured from."""

import re
from typing import Any

import numpy as np
import polars as pl

from densor.schemas.errors import InputError
from densor.schemas.layout import Floats
from densor.tables.columns.base import DType, is_text, stored_dtype
from densor.tables.columns.time import HOUR, Time
from densor.tables.inference.labels import is_named_as_code, words_of
from densor.tables.inference.numbers import fit_number
from densor.tables.text import dates
from densor.tables.text.dates import DAY

_STEPS: dict[float, str] = {
    DAY: "a day",
    HOUR: "an hour",
    **{60 * minutes: f"{minutes} minutes" for minutes in (30, 15, 10, 5)},
    60: "a minute",
    1: "a second",
    1e-3: "a millisecond",
    1e-6: "a microsecond",
}
_WHAT = {"date": "dates", "time": "times of day", "timestamp": "dates with a time of day"}
_TIME_NAME = re.compile(r"time|date|epoch|stamp|creat|updat|\b(ts|at|when|day|dob)\b")
_EPOCH_UNITS = (1, 10**3, 10**6, 10**9)
_YEARS_1990_TO_2100, _YEARS_2010_TO_2035 = (6.3e8, 4.1e9), (1.26e9, 2.05e9)


def is_time_number(series: pl.Series) -> bool:
    """Whether numbers look like seconds (or ms, us, ns) since 1970, or like 20240131."""
    if _TIME_NAME.search(words_of(series.name)):
        return bool(_epoch_unit(series, _YEARS_1990_TO_2100)) or _is_compact_date(series)
    is_plausible = _epoch_unit(series, _YEARS_2010_TO_2035) in (1, 1000) and not is_named_as_code(series.name)
    return is_plausible and series.n_unique() > max(20, len(series) / 2)


def _epoch_unit(series: pl.Series, seconds: tuple[float, float]) -> int:
    numbers = series.cast(pl.Float64).fill_nan(None)
    low, high = np.array([numbers.min(), numbers.max()], np.float64)
    return next((unit for unit in _EPOCH_UNITS if seconds[0] <= low / unit and high / unit <= seconds[1]), 0)


def _is_compact_date(series: pl.Series) -> bool:
    if not (series.dtype.is_integer() and series.cast(pl.Int128).is_between(19_000_101, 21_001_231).all()):
        return False
    return series.cast(pl.String).str.to_date("%Y%m%d", strict=False).null_count() == series.null_count()


def fit_moment(
    series: pl.Series, kind: str | None, zone: str | None, day_first: bool | None, reason: str
) -> Time:
    """A moment that can read its column. `link` then gives it its variables."""
    fields: dict[str, Any] = {"name": series.name, "day_first": day_first}
    if series.dtype.is_numeric() and not _is_compact_date(series):
        unit = _epoch_unit(series, (-1e10, 1e11)) or 1
        dtype: DType = ("Int64",) if series.dtype.is_integer() else ("Float64",)
        fields |= {"kind": "timestamp", "epoch": unit, "dtype": dtype, "zone": zone or "UTC"}
    else:
        fields |= _written_form(series, kind, zone, day_first)
    moment = Time(**fields, assumes_zone=zone is not None and fields["kind"] == "timestamp")
    cells = moment.parse_series(series)
    present = cells[~np.isnan(cells)] if not np.isnan(cells).all() else np.zeros(1)
    micros = np.rint(np.r_[present, dates.to_wall_clock(present, moment.zone)] * 1e6).astype(np.int64)
    common = int(np.gcd.reduce(micros))
    step = next(step for step in list(_STEPS)[moment.kind != "date" :] if common % round(step * 1e6) == 0)
    moment = moment.changed(reason=reason or f"{_WHAT[moment.kind]}, in steps of {_STEPS[step]}")
    nullable = bool(np.isnan(cells).any())
    return moment.changed(
        step=float(step), low=float(present.min()), high=float(present.max()), nullable=nullable
    )


def _written_form(
    series: pl.Series, kind: str | None, zone: str | None, day_first: bool | None
) -> dict[str, Any]:
    pieces = dates.split_series(series, day_first)
    has_date, has_zone = ~np.isnan(pieces.date), ~np.isnan(pieces.offset)
    if kind is None:
        is_date = not np.nan_to_num(pieces.clock).any() and not has_zone.any()
        kind = "time" if not has_date.any() else "date" if is_date else "timestamp"
    if kind == "timestamp" and zone is None and has_zone.any() and (has_date & ~has_zone).any():
        raise InputError(
            f"column {series.name!r} mixes times with and without a zone; "
            "say which zone the latter are in with --timezone"
        )
    own_zone = getattr(series.dtype, "time_zone", None) or ((zone or "UTC") if has_zone.any() else None)
    dtypes: dict[str, DType] = {
        "date": ("Date",),
        "time": ("Time",),
        "timestamp": ("Datetime", "us", own_zone),
    }
    dtype = dtypes[kind] if is_text(series) else stored_dtype(series.dtype)
    return {"kind": kind, "dtype": dtype, "zone": (zone or own_zone) if kind == "timestamp" else None}


def link(moments: dict[int, Time], cells: dict[int, Floats]) -> dict[int, Time]:
    """Each moment is measured from the anchor that it follows most closely, or else is an anchor itself."""
    linked = {index: moment for index, moment in moments.items() if moment.kind == "time"}
    anchors: list[int] = []

    def precedence(index: int) -> tuple[float, ...]:
        moment, present = moments[index], cells[index][~np.isnan(cells[index])]
        return moment.nullable, moment.kind == "date", float(np.median(present)) if len(present) else 0.0

    for index in sorted(moments.keys() - linked.keys(), key=precedence):
        moment, own = moments[index], cells[index]
        spreads = {anchor: _spread(own - cells[anchor]) for anchor in anchors}
        anchor = min(spreads, key=spreads.__getitem__, default=None)
        if anchor is None or not spreads[anchor] <= 1.5 * _spread(own):
            anchors.append(index)
            linked[index] = _counted(moment, own, own)
            continue
        in_days = moment.kind == "date" or spreads[anchor] > 2 * DAY
        reference = moments[anchor].low if moments[anchor].nullable else None
        linked[index] = _counted(
            moment.changed(anchor=anchor, gap_in_days=in_days, reference=reference), own, cells[anchor]
        )
    return linked


def _spread(values: Floats) -> float:
    values = values[~np.isnan(values)]
    return float(np.ptp(np.quantile(values, [0.1, 0.9]))) if len(values) else np.inf


def _counted(moment: Time, cells: Floats, anchor: Floats) -> Time:
    """Fits the week, or the gap. Only a gap can be empty, and only a gap has point masses."""
    pieces, _ = moment.split(cells, anchor)
    is_gap = moment.anchor is not None
    counts = pieces[0] if is_gap else pieces[-1][np.isfinite(pieces[-1])]
    step = None if is_gap else 1.0
    number = fit_number(counts, step=step, old_step=1.0, masses=is_gap, name=moment.name, dtype=("Int64",))
    return moment.changed(count=number)
