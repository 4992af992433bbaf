"""Seconds since 1970 as instants, as wall clocks and as months."""

import numpy as np
import polars as pl

from densor.schemas.layout import Floats
from densor.tables.text.dates import DAY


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


def months_of(seconds: Floats) -> Floats:
    """Whole months since January 1970."""
    months = np.nan_to_num(seconds).astype("datetime64[s]").astype("datetime64[M]").astype(np.float64)
    return np.where(np.isnan(seconds), np.nan, months)


def day_in(months: Floats, day: int) -> Floats:
    """That day of each month, or its last."""
    month = np.nan_to_num(months).clip(-1969 * 12, 8030 * 12 - 1).astype("datetime64[M]")
    first, following = (start.astype("datetime64[s]").astype(np.float64) for start in (month, month + 1))
    return np.where(np.isnan(months), np.nan, np.minimum(first + (day - 1) * DAY, following - DAY))
