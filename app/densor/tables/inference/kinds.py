"""Decides what kind of column a series is."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from densor.schemas.errors import InputError
from densor.tables.columns.base import PRIVACY_FLOOR, Column, stored_dtype
from densor.tables.columns.labels import Labels
from densor.tables.columns.left_out import LeftOut
from densor.tables.columns.number import EXACT_INTEGERS, Number
from densor.tables.columns.time import Time
from densor.tables.inference import keys, labels, spellings, times
from densor.tables.inference.calendar import are_periods
from densor.tables.inference.labels import LabelCounts
from densor.tables.inference.numbers import fit_number
from densor.tables.inference.spellings import Reading
from densor.tables.stand_ins.base import Indices
from densor.tables.text.dates import DateSpelling
from densor.tables.text.dialect import Spelling
from densor.tables.text.numbers import PLAIN, NumberSpelling
from densor.tables.text.series import is_flat, is_text, parse_distinct
from densor.tables.text.spelling import are_codes, is_missing, without_missing

NUMBER_KINDS = ("number", "integer", "decimal", "real")
TIME_KINDS = ("date", "time", "timestamp", "dmy", "mdy", "past", "future")
KINDS = ("category", "boolean", *NUMBER_KINDS, *TIME_KINDS, "calendar", "id", "text", "personal")

_MANY_VALUES = 30
"""A column of numbers or dates with more distinct ones than this makes no sense as labels."""


@dataclass
class ColumnInference:
    """`asked` is the kind that `--type` gives the column, and `old` the column that it succeeds."""

    series: pl.Series
    reading: Reading | None
    asked: str | None = None
    old: Column | LeftOut | None = None
    zone: str | None = None
    people: Indices | None = None

    def column(self) -> Column | LeftOut:
        series = self.series
        if not is_flat(series):
            return LeftOut(
                name=series.name, kind="ignored", reason=f"values of type {series.dtype.base_type()}"
            )
        if series.dtype == pl.Null:
            self.series = series.cast(pl.String)
        if self.asked and self.asked != "calendar":
            return self._as(self.asked, "set by --type")
        if self.old and _has_a_kind(self.old):
            return self._inherited(self.old.kind)
        return self._inferred()

    def _as(self, kind: str, reason: str) -> Column | LeftOut:
        if kind == "text":
            return keys.free_text(self.series, f"free text: {reason}")
        if kind in NUMBER_KINDS:
            return self._number(self._numbers(), reason)
        if kind in TIME_KINDS:
            return self._time(self._typed(), kind if kind in TIME_KINDS[:3] else None, reason)
        if kind == "id":
            return keys.identifier(self._typed(), f"an ID: {reason}")
        counted = self._counted(self._typed())
        if kind == "category":
            return labels.category(counted, reason, are_codes=keys.are_numeric_codes(counted.series))
        if column := labels.boolean(counted, lenient=True):
            return column
        raise InputError(f"column {self.series.name!r} holds more than true and false; make it a category")

    def _inherited(self, kind: str) -> Column | LeftOut:
        if kind == "boolean":
            return labels.boolean(self._counted(self._typed()), lenient=True) or self._inferred()
        try:
            return self._as(kind, "as in the live version")
        except InputError as error:
            advice = f"; the live version's kind is {kind}, which --type changes"
            raise InputError(error.msg + advice, error.loc) from None

    def _inferred(self) -> Column | LeftOut:
        series = self._typed(strict=True)
        if series.dtype in (pl.Date, pl.Time, pl.Datetime):
            return self._time(series, None)
        if times.digit_format(series):
            return self._time(series, None, "dates written as digits")
        if is_text(series):
            return self._from_text(series)
        if series.dtype == pl.Duration:
            return self._number(series, "a duration, in seconds")
        if series.head(1000).cast(pl.Float64).fill_nan(None).is_in([0.0, 1.0]).all():
            counted = self._counted(series)
            if not counted.present:
                return labels.category(counted, "always empty")
            if column := labels.boolean(counted):
                return column
        if times.is_epoch(series) or times.is_serial(series):
            return self._time(series, None, "numbers that read as times")
        if series.dtype.is_integer() and are_periods(series.drop_nulls().unique().head(1000).to_list()):
            return labels.category(self._counted(series), "years and months")
        if keys.are_numeric_codes(series):
            counted = self._counted(series)
            return keys.identifier_or_text(counted) or labels.category(
                counted, "numeric codes", are_codes=True
            )
        if keys.is_key(series):
            return keys.identifier(series, "an ID: whole numbers that never repeat")
        return self._number(series, "")

    def _counted(self, typed: pl.Series) -> LabelCounts:
        """Labels have no spelling, so they stay text where it takes one to read them as numbers."""
        spelling = self._number_spelling if is_text(self.series) and not is_text(typed) else PLAIN
        is_plain = not spelling.words and "." not in spelling.thousands
        return LabelCounts(typed if is_plain else self.series, self.people)

    def _from_text(self, series: pl.Series) -> Column | LeftOut:
        reading = self.reading
        if reading and isinstance(reading.spelling, DateSpelling):
            try:
                return self._time(series, None)
            except InputError as error:
                if not error.loc or reading.share >= 0.9 or series.n_unique() > _MANY_VALUES:
                    raise _with_advice(error, series.name) from None
        counted = LabelCounts(series, self.people)
        count = len(counted.labels)
        reason = {0: "always empty", 1: "always the same"}.get(count, f"{count:,} distinct labels")
        column = (
            labels.boolean(counted) or keys.identifier_or_text(counted) or labels.category(counted, reason)
        )
        if reading is None:
            return column
        what = "dates" if isinstance(reading.spelling, DateSpelling) else "numbers"
        why = (
            f"{reading.share:.0%} read as {what}, but not all"
            if reading.share < 1
            else "digits taken as codes"
        )
        return column.changed(reason=f"{column.reason}; {why}")

    def _typed(self, strict: bool = False) -> pl.Series:
        """The series as numbers, if it is text that holds nothing else. `strict` makes a slip an error."""
        series, was_text = self.series, isinstance(self.old, Labels) and self.old.holds_text
        is_numbers = self.reading is not None and isinstance(self.reading.spelling, NumberSpelling)
        if series.dtype != pl.String or was_text or not is_numbers or are_codes(series):
            return series
        try:
            return self._numbers()
        except InputError as error:
            if strict and (not error.loc or self._are_amounts_with_slips()):
                raise _with_advice(error, series.name) from None
            return series

    def _are_amounts_with_slips(self) -> bool:
        """As against labels or codes of which many happen to be digits."""
        spelling, series = self._number_spelling, self.series
        is_slip = parse_distinct(
            series,
            lambda text: float(not is_missing(text) and spelling.read(text) is None),
            spelling.plain_numbers(series) * 0,
        )
        slips, numbers = series.filter(is_slip == 1), series.filter(is_slip == 0)
        if numbers.n_unique() <= (8 if len(slips) < PRIVACY_FLOOR else _MANY_VALUES):
            return False
        return slips.n_unique() <= 10 or 2 * numbers.str.contains("[0-9][.,][0-9]").sum() > len(numbers)

    def _spelling_or(self, kind: type[Column]) -> Spelling | None:
        """The one that was read, or else the old column's if that was of this `kind`."""
        if self.reading:
            return self.reading.spelling
        return self.old.spelling if isinstance(self.old, kind) else None

    @property
    def _number_spelling(self) -> NumberSpelling:
        spelling = self._spelling_or(Number) or PLAIN
        if isinstance(spelling, NumberSpelling):
            return spellings.number_spelling(self.series, spelling)
        return PLAIN

    def _numbers(self) -> pl.Series:
        """Integers where the text has no decimals. Those too long for a float keep every digit."""
        if not is_text(self.series):
            return self.series
        text = self.series.cast(pl.String)
        if (integers := text.cast(pl.Int64, strict=False)).null_count() == text.null_count():
            return integers
        spelling = self._number_spelling
        values = spelling.parse_series(text)
        numbers = pl.Series(text.name, values, nan_to_null=True)
        has_decimals = (
            spelling.thousands != ".," and text.str.contains(f"[{spelling.decimal}][0-9]|[0-9][eE]").any()
        )
        if np.nansum(values % 1) or has_decimals:
            return numbers
        if not (abs(values) >= EXACT_INTEGERS).any():
            return numbers.cast(pl.Int64)
        text = without_missing(text)
        exact = (text.cast(dtype, strict=False) for dtype in (pl.Int64, pl.UInt64))
        return next((digits for digits in exact if digits.null_count() == text.null_count()), text)

    def _number(self, series: pl.Series, reason: str) -> Number:
        old = self.old if isinstance(self.old, Number) and not self.asked else None
        step = {"real": 0.0, "integer": 1.0}.get(self.asked or "", 0.0 if old and not old.step else None)
        needs_decimals = step == 0 or bool(old and old.step % 1)
        keeps_type = not is_text(series) and not (series.dtype.is_integer() and needs_decimals)
        spelling = self._number_spelling
        number = fit_number(
            spelling.parse_series(series),
            step=step,
            old_step=old.step if old else 0.0,
            people=self.people,
            masses=self.asked != "real",
            name=series.name,
            dtype=stored_dtype(series.dtype) if keeps_type else ("Float64",),
        )
        return number.changed(
            reason=reason or _why(number, spelling), spelling=_for_scoring(spelling, number, self.series)
        )

    def _time(self, series: pl.Series, kind: str | None, reason: str = "") -> Time:
        found = self._spelling_or(Time)
        spelling = found if isinstance(found, DateSpelling) else DateSpelling()
        century = self.asked if self.asked in ("past", "future") else None
        if is_text(series):
            spelling = spellings.date_spelling(series, spelling, century)
        return times.fit_time(series, kind, self.zone, spelling, century, reason)


def _has_a_kind(old: Column | LeftOut) -> bool:
    """A column that was ignored, or always empty, has nothing to pass on."""
    return (
        bool(old.labels or old.pooled) if isinstance(old, Labels) else old.kind not in ("ignored", "personal")
    )


def _why(number: Number, spelling: NumberSpelling) -> str:
    step = f"multiples of {number.step:g}" if number.step else "no common step"
    count = len(number.atoms)
    negative = [f", {word.upper()} as negative" for word, sign in spelling.words.items() if sign < 0]
    return step + (f", {count} point mass{'es' * (count > 1)}" if count else "") + "".join(negative)


def _for_scoring(spelling: NumberSpelling, number: Number, series: pl.Series) -> NumberSpelling:
    """Among three decimals, a mark before three digits is a decimal mark unless training shows otherwise."""
    if spelling.stated or (number.step and not round(number.step * 100, 9) % 1):
        return spelling
    has_groups = (
        is_text(series)
        and series.cast(pl.String).str.contains(f"[0-9][{spelling.thousands or ','}][0-9]").any()
    )
    return spelling if has_groups else spelling.changed(thousands="")


def _with_advice(error: InputError, name: str) -> InputError:
    """An error without a record is about the whole column, and brings its own advice."""
    if not error.loc:
        return error
    return InputError(f"{error.msg}; correct it, or pass --type {name}=category", error.loc)
