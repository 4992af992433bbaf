"""Numbers as people and banks write them."""

import math
import re
import unicodedata
from collections.abc import Mapping
from datetime import timedelta
from decimal import Decimal
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
import polars as pl

from densor.schemas.errors import InputError
from densor.schemas.layout import NULL, Floats
from densor.tables.text.dialect import Spelling
from densor.tables.text.series import is_text, parse_distinct
from densor.tables.text.spelling import SURELY_DECIMAL, is_missing, shown

LARGEST = float(np.finfo(np.float64).max)

_LONGEST = 400
_PLAIN = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_DOUBTFUL = r"^([^0-9]*[^0-9.,]|[^0-9]+\.)?[1-9][0-9]{{0,2}}[{}][0-9]{{3}}([^0-9.,][^0-9]*)?$"
_GROUPED = re.compile(r"([1-9][0-9]{0,2}([.,'\u2019\s])(?:[0-9]{2,3}\2)*[0-9]{3})(?:(?!\2)[.,]([0-9]+))?")
_DIGITS = re.compile(r"(?:(?<![^\W\d_])[.,])?[0-9](?:[0-9.,'\u2019\s]*[0-9])?(?:[.,]?[eE][+-]?[0-9]+)?")
_NUMBERED = re.compile(r"\D+\d+\s*|\D*")
_AFFIX = re.compile(r"[+\-()%]|[^\s+\-()%]+")
_SIGNS = str.maketrans("\u2212\u2013\u066b\u066c", "--.,", "\u200e\u200f")
_DEBIT, _CREDIT = {"dr", "db", "d", "s", "debit", "soll"}, {"cr", "c", "h", "credit", "haben"}


class Written(NamedTuple):
    """A number, cut into its digits and the signs and words around them."""

    digits: str
    negative: bool
    words: list[str]
    """Whatever is no sign or currency."""

    @classmethod
    def of(cls, text: str) -> Self | None:
        if not text.isascii():
            text = unicodedata.normalize("NFKC", text).translate(_SIGNS)
            text = re.sub(r"\d", lambda digit: str(int(digit[0])), text)
        if len(text) > _LONGEST or not (found := _DIGITS.search(text)):
            return None
        before, after = _AFFIX.findall(text[: found.start()]), _AFFIX.findall(text[found.end() :])
        is_whole = found[0].isdigit()
        if is_whole and re.search(r"[A-Za-z]-?$", text[: found.start()]) and before[0] != "Rp":
            return None  # USD100 and FR-12 are codes.
        if not is_whole and before[-1:] == ["R"]:
            before.pop()  # The rand.
        affixes = before + after
        bracketed = "(" in before and ")" in after
        signs = affixes.count("-") + affixes.count("+") + bracketed
        words = [word for word in affixes if word not in "+-" and not (bracketed and word in "()")]
        if signs > 1 or len(words) > 2:
            return None
        return cls(found[0], bracketed or "-" in affixes, [word for word in words if not _is_unit(word)])


def _is_unit(word: str) -> bool:
    is_short = len(word) <= 4 and not any(map(str.isdigit, word))
    if word == "%" or (is_short and "Sc" in map(unicodedata.category, word)):
        return True
    from densor.tables.text.locales import is_currency  # Its tables take a fifth of a second to load.

    return is_currency(word)


class NumberSpelling(Spelling):
    decimal: Literal[".", ","] | None = "."
    """None until training has seen the column."""
    thousands: str = ","
    """The marks that set off thousands in a doubtful value. A column with three decimals has none."""
    words: Mapping[str, int] = {}
    """Further words that may go with a number, each with the sign that it gives: kg, or CR."""

    DOUBTFUL: ClassVar[str] = _DOUBTFUL.format(".,")
    SURE: ClassVar[Mapping[str, str]] = SURELY_DECIMAL
    SETTLE_WITH: ClassVar[tuple[str, str]] = "integer", "decimal"

    @property
    def answer(self) -> str | None:
        return self.decimal

    def answering(self, answer: str) -> Self:
        return self.changed(decimal=answer, thousands="," if answer == "." else ".")

    def reading(self, doubtful: str) -> float | None:
        return None if self.decimal is None and "," in doubtful else self.read(doubtful)

    @cached_property
    def departure(self) -> str:
        other = "." if self.decimal == "," else ","
        if self.decimal is None:
            return "[.,]"
        return SURELY_DECIMAL[other] if self.thousands else re.escape(other)

    def departs(self, text: str) -> bool:
        return (self.decimal != "." or "," in text) and super().departs(text)

    def any_departs(self, text: pl.Series) -> bool:
        return (self.decimal != "." or text.str.contains(",", literal=True).any()) and super().any_departs(
            text
        )

    def read(self, text: str) -> float | None:
        text, sign = text.strip(), 1
        if "." in self.thousands or len(text) > _LONGEST or not _PLAIN.fullmatch(text):
            if (written := Written.of(text)) is None:
                return None
            for word in written.words:
                sign *= self._signs.get(word.casefold().rstrip(".,"), 0)
            text, sign = self._plain(written.digits), -abs(sign) if written.negative else sign
            if not sign or not _PLAIN.fullmatch(text):
                return None
        return sign * number if math.isfinite(number := float(text)) else None

    @cached_property
    def _signs(self) -> dict[str, int]:
        return {"dr": -1, "cr": 1, "": 1, **self.words}

    def _plain(self, digits: str) -> str:
        grouped = _GROUPED.fullmatch(digits)
        if grouped and (grouped[2] in self.thousands or not re.match(self.DOUBTFUL, digits)):
            return f"{grouped[1].replace(grouped[2], '')}.{grouped[3] or 0}"
        return digits.replace(",", ".")

    def parse(self, value: Any) -> float:
        if value is None or (isinstance(value, str) and is_missing(value)):
            return NULL
        if isinstance(value, timedelta):
            return value.total_seconds()
        number = self.read(value) if isinstance(value, str) else value
        if isinstance(number, bool) or not isinstance(
            number, int | float | Decimal | np.integer | np.floating
        ):
            raise InputError(f"expected a number, got {shown(value)}")
        number = number if isinstance(number, int) else float(number)
        if not -LARGEST <= number <= LARGEST:
            raise InputError(f"expected a finite number, got {shown(value)}")
        return float(number)

    def parse_series(self, series: pl.Series) -> Floats:
        if series.dtype == pl.Duration:
            return np.asarray(series.dt.total_microseconds().cast(pl.Float64).to_numpy() / 1e6)
        if series.dtype.is_numeric():
            values = series.cast(pl.Float64).to_numpy()
            if series.dtype.is_float() and np.isinf(values).any():
                parse_distinct(series, self.parse, np.where(np.isinf(values), np.nan, values))
            return values
        return parse_distinct(series, self.parse, self.plain_numbers(series) if is_text(series) else None)

    def plain_numbers(self, text: pl.Series) -> Floats:
        """The cells that polars can read unaided, and NaN for the others."""
        text = text.cast(pl.String)
        numbers = text.cast(pl.Float64, strict=False)
        if "." in self.thousands or numbers.null_count() > text.null_count():
            text = text.str.strip_chars()
            numbers = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
            if self.thousands:
                numbers = numbers.set(text.str.contains(_DOUBTFUL.format(self.thousands)), None)
        values = numbers.to_numpy()
        return np.where(np.isinf(values), np.nan, values)


PLAIN = NumberSpelling()


def words_in(texts: list[str], least_distinct: int) -> dict[str, int]:
    """What the words beside a column's numbers mean: debit and credit, or one unit for all."""
    numbers = [written for written in map(Written.of, texts) if written]
    words = {word.casefold().rstrip(".") for written in numbers for word in written.words}
    debits, credits = words & _DEBIT, words & _CREDIT
    if debits and (credits or "dr" in debits):
        return dict.fromkeys(credits, 1) | dict.fromkeys(debits, -1)
    if words == {"cr"} and not all(written.words for written in numbers):
        return {"cr": -1}  # A card statement marks only its credits, which lower the balance.
    # K and M multiply. Fewer distinct values, such as 36 months and 60 months, are labels. So is Store 12.
    if len(words) != 1 or len(set(texts)) < least_distinct or all(map(_NUMBERED.fullmatch, texts)):
        return {}
    is_unit = all(written.words for written in numbers) and not any(map(str.isdigit, min(words)))
    return dict.fromkeys(words, 1) if is_unit else {}
