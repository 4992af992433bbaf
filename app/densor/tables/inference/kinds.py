"""Decides what kind of column a series is."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from densor.schemas.errors import InputError
from densor.tables.columns.base import is_flat, is_text, stored_dtype
from densor.tables.columns.labels import Labels
from densor.tables.columns.left_out import LeftOut
from densor.tables.columns.number import Number, parse_numbers
from densor.tables.columns.time import Time
from densor.tables.conditions.regions import AnyColumn
from densor.tables.inference import labels, times, written
from densor.tables.inference.labels import LabelCounts
from densor.tables.inference.numbers import fit_number
from densor.tables.text.spelling import are_codes

NUMBER_KINDS = ("number", "integer", "decimal", "real")
MOMENT_KINDS = ("date", "time", "timestamp", "dmy", "mdy")
KINDS = ("category", "boolean", *NUMBER_KINDS, *MOMENT_KINDS, "id", "text")

LONG_INTEGER = 10**14
_ENOUGH_FOR_A_COUNTER = 20


@dataclass
class Reader:
    """`asked` is the kind that `--type` gives the column, and `old` the column that it succeeds."""

    series: pl.Series
    conventions: written.Conventions
    asked: str | None = None
    old: AnyColumn | LeftOut | None = None
    zone: str | None = None

    def column(self) -> AnyColumn | LeftOut:
        series = self.series
        if not is_flat(series):
            reason = f"values of type {series.dtype.base_type()}"
            return LeftOut(name=series.name, kind="ignored", reason=reason)
        if series.dtype == pl.Null:
            self.series = series.cast(pl.String)
        if self.asked:
            return self._as(self.asked, "set by --type")
        if self.old and _has_a_kind(self.old):
            return self._inherited(self.old.kind)
        return self._inferred()

    def _as(self, kind: str, reason: str) -> AnyColumn | LeftOut:
        if kind == "text":
            return LeftOut(name=self.series.name, kind="text", reason=f"free text: {reason}")
        if kind in NUMBER_KINDS:
            return self._number(self._numbers(), reason)
        if kind in MOMENT_KINDS:
            return self._moment(self._typed(), kind, reason)
        if kind == "id":
            return labels.identifier(self._typed(), f"an ID: {reason}")
        counted = LabelCounts(self._typed())
        if kind == "category":
            return labels.category(counted, reason, are_codes=_are_numeric_codes(counted.series))
        if column := labels.boolean(counted, lenient=True):
            return column
        raise InputError(f"column {self.series.name!r} holds more than true and false; make it a category")

    def _inherited(self, kind: str) -> AnyColumn | LeftOut:
        if kind == "boolean":
            return labels.boolean(LabelCounts(self._typed()), lenient=True) or self._inferred()
        try:
            return self._as(kind, "as in the live version")
        except InputError as error:
            advice = f"; the live version's kind is {kind}, which --type changes"
            raise InputError(error.msg + advice, error.loc) from None

    def _inferred(self) -> AnyColumn | LeftOut:
        series = self._typed(strict=True)
        if series.dtype in (pl.Date, pl.Time, pl.Datetime):
            return self._moment(series, None)
        if is_text(series):
            return self._from_text(series)
        if series.dtype == pl.Duration:
            return self._number(series, "a duration, in seconds")
        if series.head(1000).cast(pl.Float64).fill_nan(None).is_in([0.0, 1.0]).all():
            counted = LabelCounts(series)
            if not counted.present:
                return labels.category(counted, "always empty")
            if column := labels.boolean(counted):
                return column
        if times.is_time_number(series):
            return self._moment(series, None, "numbers that read as times")
        if _are_numeric_codes(series):
            counted = LabelCounts(series)
            return labels.identifier_or_text(counted) or labels.category(
                counted, "numeric codes", are_codes=True
            )
        if _counts_rows(series):
            return labels.identifier(series, "an ID: it numbers the rows")
        return self._number(series, "")

    def _from_text(self, series: pl.Series) -> AnyColumn | LeftOut:
        if written.are_moments(written.probe(series)):
            try:
                return self._moment(series, None)
            except InputError as error:
                raise _with_advice(error, series.name) from None
        counted = LabelCounts(series)
        reason = "always empty" if not counted.present else f"{len(counted.labels):,} distinct labels"
        return (
            labels.boolean(counted) or labels.identifier_or_text(counted) or labels.category(counted, reason)
        )

    def _typed(self, strict: bool = False) -> pl.Series:
        """The series as numbers, if it is text that holds nothing else. `strict` makes a slip an error."""
        series, was_text = self.series, isinstance(self.old, Labels) and self.old.holds_text
        if series.dtype != pl.String or was_text:
            return series
        if not written.are_numbers(written.probe(series)) or are_codes(series):
            return series
        try:
            return self._numbers()
        except InputError as error:
            if strict and (not error.loc or written.has_only_slips(series)):
                raise _with_advice(error, series.name) from None
            return series

    @cached_property
    def _thousands(self) -> str:
        inherited = self.old.thousands if isinstance(self.old, Number) else None
        return self.conventions.thousands(self.series, self.asked, inherited) if is_text(self.series) else ","

    def _numbers(self) -> pl.Series:
        return written.as_numbers(self.series, self._thousands) if is_text(self.series) else self.series

    def _number(self, series: pl.Series, reason: str) -> Number:
        old = self.old if isinstance(self.old, Number) and not self.asked else None
        step = {"real": 0.0, "integer": 1.0}.get(self.asked or "", 0.0 if old and not old.step else None)
        needs_decimals = step == 0 or bool(old and old.step % 1)
        keeps_type = not is_text(series) and not (series.dtype.is_integer() and needs_decimals)
        number = fit_number(
            parse_numbers(series, self._thousands),
            step=step,
            old_step=old.step if old else 0.0,
            masses=self.asked != "real",
            name=series.name,
            dtype=stored_dtype(series.dtype) if keeps_type else ("Float64",),
            thousands=self._thousands,
        )
        return number.changed(reason=reason or _why(number), thousands=_marks(number))

    def _moment(self, series: pl.Series, kind: str | None, reason: str = "") -> Time:
        if kind in ("dmy", "mdy"):
            return times.fit_moment(series, None, self.zone, kind == "dmy", reason)
        inherited = self.old.day_first if isinstance(self.old, Time) else None
        day_first = self.conventions.day_first(series, inherited)
        return times.fit_moment(series, kind, self.zone, day_first, reason)


def _has_a_kind(old: AnyColumn | LeftOut) -> bool:
    """A column that was ignored, or always empty, has nothing to pass on."""
    return bool(old.labels or old.pooled) if isinstance(old, Labels) else old.kind != "ignored"


def _are_numeric_codes(series: pl.Series) -> bool:
    if not series.dtype.is_integer():
        return False
    return labels.is_named_as_code(series.name) or series.cast(pl.Float64).abs().ge(LONG_INTEGER).any()


def _counts_rows(series: pl.Series) -> bool:
    """Distinct integers that fill most of their range do not come about by measuring."""
    if not series.dtype.is_integer() or series.null_count() or len(series) < _ENOUGH_FOR_A_COUNTER:
        return False
    values = series.cast(pl.Int64).to_numpy()
    return bool(np.ptp(values) < 2 * len(values) and (np.diff(np.sort(values)) > 0).all())


def _why(number: Number) -> str:
    step = f"multiples of {number.step:g}" if number.step else "no common step"
    count = len(number.atoms)
    return step + (f", {count} point mass{'es' * (count > 1)}" if count else "")


def _marks(number: Number) -> str:
    """In a column with three decimals, a mark before three digits is a decimal mark in any file."""
    return "" if not number.step or round(number.step * 100, 9) % 1 else number.thousands


def _with_advice(error: InputError, name: str) -> InputError:
    """An error without a record is about the whole column, and brings its own advice."""
    return (
        InputError(f"{error.msg}; correct it, or pass --type {name}=category", error.loc)
        if error.loc
        else error
    )
