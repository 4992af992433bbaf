"""Finds the numbers and dates in text columns, and settles how the file writes them."""

import re
from functools import cached_property

import numpy as np
import polars as pl

from densor.schemas.errors import InputError
from densor.tables.columns.base import PRIVACY_FLOOR, is_text, parse_distinct
from densor.tables.columns.number import EXACT_INTEGERS, parse_numbers, plain_numbers
from densor.tables.text import dates
from densor.tables.text.spelling import TWO_READINGS, decimal_marks, is_missing, read_number, without_missing

_PROBE = 300


def probe(series: pl.Series) -> list[str]:
    """Some values of a text column, from all over it."""
    present = series.drop_nulls()
    sample = present.gather_every(len(present) // _PROBE + 1).cast(pl.String).to_list()
    texts = [text.strip() for text in sample if not is_missing(text)]
    if len(texts) < 20 < len(present) - len(sample):
        return without_missing(present).drop_nulls().head(_PROBE).to_list()
    return texts


def mostly(flags: list[bool]) -> bool:
    return bool(flags) and sum(flags) >= 0.9 * len(flags)


def are_numbers(texts: list[str]) -> bool:
    return mostly([read_number(text) is not None for text in texts])


def are_moments(texts: list[str]) -> bool:
    return mostly([bool(re.search(r"[0-9]", text)) and dates.is_moment(text) for text in texts[:100]])


class Conventions:
    """What one column leaves open, the others may settle."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self.texts = [series for series in frame if is_text(series)]

    @cached_property
    def _marks(self) -> set[str]:
        return {
            mark
            for series in self.texts
            if are_numbers(probe(series))
            for mark in decimal_marks(series.cast(pl.String))
        }

    @cached_property
    def _orders(self) -> set[bool]:
        orders = [dates.day_order(series) for series in self.texts if are_moments(probe(series))]
        return {True, False}.intersection(*orders)

    def thousands(self, series: pl.Series, kind: str | None, inherited: str | None) -> str:
        """The mark that sets off thousands in this column's 1,234 or 1.234."""
        text = series.cast(pl.String)
        unclear = text.filter(text.str.contains(r"[.,][0-9]{3}") & text.str.contains(TWO_READINGS))
        if unclear.is_empty():
            return ","
        mark, other = (",", ".") if "," in unclear[0] else (".", ",")
        own = decimal_marks(text)
        if len(own) == 1:
            return other if mark in own else mark
        if kind in ("integer", "decimal", "real"):
            return mark if kind == "integer" else other
        if len(self._marks) == 1:
            return other if mark in self._marks else mark
        if inherited or mark == "." or text.str.contains(r"^[^.,]*[0-9][^.,]*$").any():
            return inherited or ","
        raise InputError(
            f"column {series.name!r}: the comma in {unclear[0]!r} may mark thousands or decimals; "
            f"settle it with --type {series.name}=integer or --type {series.name}=decimal"
        )

    def day_first(self, series: pl.Series, inherited: bool | None) -> bool | None:
        if not is_text(series) or not any(re.match(dates.YEAR_LAST, text) for text in probe(series)):
            return inherited
        orders = dates.day_order(series)
        if len(orders) == 2:
            orders = self._orders if inherited is None else {inherited}
        if len(orders) == 1:
            return next(iter(orders))
        raise InputError(
            f"column {series.name!r}: {probe(series)[0]!r} may have the day or the month first; "
            f"settle it with --type {series.name}=dmy or --type {series.name}=mdy"
        )


def as_numbers(series: pl.Series, thousands: str) -> pl.Series:
    """Integers where the text has no decimals. Those too long for a float keep every digit."""
    integers = series.cast(pl.String).cast(pl.Int64, strict=False)
    if integers.null_count() == series.null_count():
        return integers
    values = parse_numbers(series, thousands)
    numbers = pl.Series(series.name, values, nan_to_null=True)
    decimal_mark = "," if thousands == "." else "."
    if np.nansum(values % 1) or series.cast(pl.String).str.contains(f"[{decimal_mark}][0-9]|[0-9][eE]").any():
        return numbers
    if not (abs(values) >= EXACT_INTEGERS).any():
        return numbers.cast(pl.Int64)
    text = without_missing(series)
    exact = (text.cast(dtype, strict=False) for dtype in (pl.Int64, pl.UInt64))
    return next((digits for digits in exact if digits.null_count() == text.null_count()), text)


def has_only_slips(series: pl.Series) -> bool:
    """Whether the values that are not numbers are mere slips, rather than labels."""
    plain = plain_numbers(series, ",")
    is_slip = parse_distinct(
        series, lambda text: float(not is_missing(text) and read_number(text) is None), plain * 0
    )
    slips = series.filter(is_slip == 1)
    return slips.n_unique() <= 10 and series.n_unique() > (8 if len(slips) < PRIVACY_FLOOR else 30)
