"""Tells keys, codes and free text from values that are worth learning."""

from typing import Literal

import numpy as np
import polars as pl

from densor.tables.columns.base import DType, stored_dtype
from densor.tables.columns.left_out import LeftOut
from densor.tables.inference.headers import may_name_a_code, names_a_code
from densor.tables.inference.labels import LabelCounts
from densor.tables.inference.numbers import FEW_VALUES
from densor.tables.stand_ins.choice import AnyStandIn, for_keys
from densor.tables.stand_ins.words import Words
from densor.tables.text.series import is_text
from densor.tables.text.spelling import without_missing

LONG_INTEGER = 10**14
_ENOUGH_FOR_AN_ID, _ENOUGH_FOR_A_KEY = 10, 20
_EXPECTED_REPEATS = 8
"""Measurements that should repeat this often fail to once in 3,000 tables."""
_FEW_KEPT = 0.2


def are_numeric_codes(series: pl.Series) -> bool:
    if not series.dtype.is_numeric():
        return False
    sizes = series.cast(pl.Float64).fill_nan(None)
    # Beside an empty cell, pandas makes floats of them.
    if not series.dtype.is_integer() and not ((sizes % 1 == 0) & (sizes.abs() < LONG_INTEGER)).all():
        return False
    if names_a_code(series.name) or sizes.abs().ge(LONG_INTEGER).any():
        return True
    # Counts start low and rarely have many values.
    return (
        may_name_a_code(series.name)
        and sizes.ge(0).all()
        and (sizes.ge(100).all() or sizes.n_unique() > 4 * FEW_VALUES)
    )


def is_key(series: pl.Series) -> bool:
    """Whole numbers so close together do not come about by measuring without some repeating."""
    if not series.dtype.is_integer() or series.null_count() or len(series) < _ENOUGH_FOR_A_KEY:
        return False
    gaps = np.diff(np.sort(series.cast(pl.Int64).to_numpy()))
    return bool(gaps.all() and (gaps.mean() < 2 or len(gaps) / (3 * np.median(gaps)) > _EXPECTED_REPEATS))


def identifier_or_text(counted: LabelCounts) -> LeftOut | None:
    """A column whose values hardly ever repeat teaches nothing, and would leak what it holds."""
    labels, series = counted.labels, counted.series
    if counted.present < _ENOUGH_FOR_AN_ID:
        return None
    distinct, kept = len(labels) / counted.present, counted.kept_share()
    words = np.median(labels.head(1000).cast(pl.String).str.count_matches(r"\S+").to_numpy())
    if (distinct >= 0.9 and words > 1) or (kept < 0.1 and words > 4):
        return free_text(series, "free text: values hardly ever repeat")
    is_code = may_name_a_code(series.name) or not is_text(series)
    # Whether a label is there at all can be worth learning, however rare each one is.
    is_always_new = distinct >= 0.7 and counted.present > 0.9 * len(series)
    refers = kept > 0 and distinct < 0.5  # To another table, most likely.
    if distinct >= 0.9 or (kept < _FEW_KEPT and ((is_code and not refers) or is_always_new)):
        return identifier(series, "an ID: values hardly ever repeat")
    return None


def free_text(series: pl.Series, reason: str) -> LeftOut:
    texts = present(series).cast(pl.String)
    return left_out(series, "text", reason, Words.like(texts) if len(texts) else Words())


def identifier(series: pl.Series, reason: str) -> LeftOut:
    return left_out(series, "id", reason, for_keys(present(series)))


def present(series: pl.Series) -> pl.Series:
    if is_text(series):
        return without_missing(series).drop_nulls()
    return (series.fill_nan(None) if series.dtype.is_float() else series).drop_nulls()


def left_out(
    series: pl.Series, kind: Literal["id", "text", "personal"], reason: str, stand_in: AnyStandIn
) -> LeftOut:
    dtype: DType = ("String",)
    if series.dtype.is_numeric() and stand_in.kind in ("serial", "code", "spread"):
        dtype = stored_dtype(series.dtype) if series.dtype in (pl.UInt64, pl.Float64) else ("Int64",)
    empty_share = 1 - len(present(series)) / len(series)
    return LeftOut(
        name=series.name, kind=kind, reason=reason, dtype=dtype, stand_in=stand_in, empty_share=empty_share
    )
