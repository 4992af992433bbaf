"""Finds how a column writes its times: their form, their step and the dates that mean never."""

from typing import Any

import numpy as np
import polars as pl

from densor.schemas.errors import InputError
from densor.schemas.layout import Floats
from densor.tables.columns import zones
from densor.tables.columns.base import PRIVACY_FLOOR, DType, stored_dtype
from densor.tables.columns.clock import LAST
from densor.tables.columns.time import HOUR, Time
from densor.tables.inference.headers import may_name_a_code, names_a_date, names_a_time
from densor.tables.inference.spellings import first_reading, last_year
from densor.tables.text.dates import DAY, DIGIT_FORMATS, EPOCH, NEVER, DateSpelling
from densor.tables.text.series import is_text
from densor.tables.text.spelling import without_missing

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
_ENOUGH_DATES, _MOST_SENTINELS = 10, 8
_YEAR = 365 * DAY
_EPOCH_UNITS = (1, 10**3, 10**6, 10**9)
_YEARS_1990_TO_2100, _YEARS_2010_TO_2035 = (6.3e8, 4.1e9), (1.26e9, 2.05e9)


def is_epoch(series: pl.Series) -> bool:
    """Whether numbers look like seconds (or ms, us, ns) since 1970."""
    if names_a_time(series.name):
        return bool(_epoch_unit(series, _YEARS_1990_TO_2100))
    is_plausible = _epoch_unit(series, _YEARS_2010_TO_2035) in (1, 1000) and not may_name_a_code(series.name)
    return is_plausible and series.n_unique() > max(20, len(series) / 2)


def _epoch_unit(series: pl.Series, seconds: tuple[float, float]) -> int:
    numbers = series.cast(pl.Float64).fill_nan(None)
    low, high = np.array([numbers.min(), numbers.max()], np.float64)
    return next((unit for unit in _EPOCH_UNITS if seconds[0] <= low / unit and high / unit <= seconds[1]), 0)


def is_serial(series: pl.Series) -> bool:
    """Whether numbers under a date's name look like a spreadsheet's days from 1990 to 2049."""
    return (
        names_a_date(series.name)
        and series.cast(pl.Float64).is_between(32_874, 54_788).all()
        and series.n_unique() > _ENOUGH_DATES
    )


def digit_format(series: pl.Series) -> str | None:
    """The format in which every value is a date, such as %Y%m%d. Few other numbers pass by chance."""
    if not (series.dtype.is_numeric() or is_text(series)):
        return None
    for part in series.drop_nulls().head(20), series.drop_nulls().unique():
        text = without_missing(part).drop_nulls().str.strip_suffix(".0")
        text = text.filter(~text.str.contains(NEVER))
        if not text.str.contains("^[0-9]{5,14}$").all():
            return None
    is_named = names_a_time(series.name)
    if text.is_empty() or (not is_named and (len(text) < _ENOUGH_DATES or may_name_a_code(series.name))):
        return None
    passing = [format for format in DIGIT_FORMATS if _are_dates(text, format, is_named)]
    if passing[:2] == ["%d%m%Y", "%m%d%Y"]:
        raise InputError(
            f"column {series.name!r}: {text[0]!r} may have the day or the month first; write it as YYYY-MM-DD"
        )
    return next(iter(passing), None)


def _are_dates(text: pl.Series, format: str, is_named: bool) -> bool:
    width = len(EPOCH.strftime(format))
    if not text.str.len_chars().is_between(width - (not format.startswith("%Y")), width).all():
        return False
    dates = text.str.zfill(width).str.to_datetime(format, strict=False)
    # Two digits of a year prove little, so such dates must also span months.
    is_telling = (
        is_named or "%Y" in format or (dates.dt.month().n_unique() > 2 and len(text) > 3 * _ENOUGH_DATES)
    )
    is_likely = dates.dt.year().is_between(1899, 2100) | (dates.dt.ordinal_day() >= 365)
    return (
        is_telling
        and not dates.has_nulls()
        and is_likely.all()
        and dates.dt.year().is_between(1899, 2100).any()
    )


def fit_time(
    series: pl.Series,
    kind: str | None,
    zone: str | None,
    spelling: DateSpelling,
    century: str | None,
    reason: str,
) -> Time:
    """A time that can read its column. `link` then gives it its variables."""
    spelling = spelling.changed(digits=digit_format(series) or spelling.digits)
    if "%y" in (spelling.digits or ""):
        years = (series.cast(pl.Int64, strict=False).drop_nulls() // 10_000).unique().to_numpy()
        spelling = spelling.changed(last_year=last_year(years, series.name, century))
    if (
        series.dtype.is_numeric()
        and not spelling.digits
        and not series.cast(pl.Float64).is_between(10_000, 99_999).all()
    ):
        unit = _epoch_unit(series, (-1e10, 1e11)) or 1
        dtype: DType = ("Int64",) if series.dtype.is_integer() else ("Float64",)
        fields: dict[str, Any] = {"kind": "timestamp", "epoch": unit, "dtype": dtype, "zone": zone or "UTC"}
    else:
        fields = _written_form(series, kind, zone, spelling)
    assumes_zone = zone is not None and fields["kind"] == "timestamp"
    time = Time(**fields, name=series.name, spelling=spelling, assumes_zone=assumes_zone)
    cells = time.parse_series(series)
    present = cells[~np.isnan(cells)] if not np.isnan(cells).all() else np.zeros(1)
    sentinels = np.empty(0) if time.kind == "time" else _sentinels(present, time.zone)
    present = present[~np.isin(present, sentinels)]
    micros = np.rint(np.r_[present, zones.to_wall_clock(present, time.zone)] * 1e6).astype(np.int64)
    common = int(np.gcd.reduce(micros))
    step = next(step for step in list(_STEPS)[time.kind != "date" :] if common % round(step * 1e6) == 0)
    day = _day_of_month(present) if time.kind == "date" else None
    steps = f"in steps of {_STEPS[step]}"
    if day is not None:
        steps = f"on day {day} of a month" if day < 31 else "at month ends"
    first, last = (1970 + zones.months_of(np.array([present.min(), present.max()])) // 12).tolist()
    return time.changed(
        reason=reason or f"{_WHAT[time.kind]}, {steps}",
        step=float(step),
        low=float(present.min()),
        high=float(present.max()),
        nullable=bool(np.isnan(cells).any()),
        sentinels=tuple(sentinels.tolist()),
        day_of_month=day,
        # In files to come, two digits mean the year nearest the trained ones.
        spelling=spelling.changed(last_year=int(min(max(last, (first + last) // 2 + 49), first + 99))),
    )


def _sentinels(present: Floats, zone: str | None) -> Floats:
    """Dates that stand for never or still open: far from all others, or a year's end that many rows share."""
    values, counts = np.unique(present, return_counts=True)
    if len(values) < 3:
        return np.empty(0)
    low, high = np.quantile(values, [0.2, 0.8], method="nearest")
    distance = np.maximum(low - values, values - high)
    days = zones.as_datetimes(zones.to_wall_clock(values, zone))
    is_round = ((days.dt.ordinal_day() == 1) | (days.dt.ordinal_day() >= 364)).to_numpy()
    is_far = distance > max(4 * (high - low), 10 * _YEAR)
    is_shared = counts >= PRIVACY_FLOOR
    is_spike = is_shared & (counts > max(20 * np.median(counts), 0.02 * len(present)))
    is_sentinel = (is_far & (is_round | is_shared)) | (is_round & is_spike)
    if is_sentinel.sum() > _MOST_SENTINELS:
        is_sentinel = is_round & is_far
    return np.asarray(values[is_sentinel][-_MOST_SENTINELS:])


def _day_of_month(present: Floats) -> int | None:
    """The day that every date falls on, with 31 for a month's last."""
    values = np.unique(present)
    months = zones.months_of(values)
    day = int((values - zones.day_in(months, 1)).max() // DAY) + 1
    days = (31, day) if len(values) >= 3 else ()
    return next((day for day in days if (zones.day_in(months, day) == values).all()), None)


def _written_form(
    series: pl.Series, kind: str | None, zone: str | None, spelling: DateSpelling
) -> dict[str, Any]:
    pieces = spelling.split_series(series)
    has_date, has_zone = ~np.isnan(pieces.date), ~np.isnan(pieces.offset)
    if kind is None:
        # The last second of 9999 does not make timestamps of dates.
        is_last = pieces.date > LAST - DAY
        has_clock = np.nan_to_num(pieces.clock)[~is_last | (len(np.unique(pieces.date)) < 3)].any()
        kind = "time" if not has_date.any() else "timestamp" if has_clock or has_zone.any() else "date"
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
    keeps_type = series.dtype.is_temporal() or (series.dtype.is_numeric() and spelling.digits)
    dtype = stored_dtype(series.dtype) if keeps_type else dtypes[kind]
    return {"kind": kind, "dtype": dtype, "zone": (zone or own_zone) if kind == "timestamp" else None}


def holds_times(series: pl.Series) -> bool:
    """Whether inference would take it for dates or timestamps."""
    if series.dtype.is_numeric():
        return is_epoch(series) or is_serial(series) or digit_format(series) is not None
    reading = first_reading(series, None, None) if is_text(series) else None
    if reading is None:
        return series.dtype in (pl.Date, pl.Datetime)
    if isinstance(reading.spelling, DateSpelling):
        return not series.cast(pl.String).str.contains(r"^\s*[0-9]{1,2}:").any()
    return holds_times(series.cast(pl.String).cast(pl.Float64, strict=False).drop_nulls())
