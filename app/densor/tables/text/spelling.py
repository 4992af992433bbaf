"""What a piece of text says: nothing, yes or no, or a number."""

import math
import re
import unicodedata

import polars as pl

_SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!")
MISSING = frozenset({"", "?", "n/a", "n.a.", "null", "(null)", "nan", "<na>", "\\n", *_SPREADSHEET_ERRORS})
DASHES = frozenset({"-", "--", "\u2013", "\u2014", "."})
MAYBE_MISSING = DASHES | {"na", "none", "nil", "nat", "missing", "unknown"}
"""Empty among numbers and dates, but possibly a label among labels."""

TRUTH = {"true": True, "yes": True, "t": True, "y": True, "false": False, "no": False, "f": False, "n": False}

TWO_READINGS = r"^[^0-9.,]*[1-9][0-9]{0,2}[.,][0-9]{3}[^0-9.,]*$"
"""A number such as 1,234 or 1.234, whose mark may set off either decimals or thousands."""

_PLAIN = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_TWO_READINGS = re.compile(TWO_READINGS)
_UNIT = re.compile(r"^([+-]?)[$€£¥₹]\s?|\s?[$€£¥₹%]$")
_GROUPED = re.compile(
    r"([+-]?[1-9][0-9]{0,2}([.,'\u2019\s])(?:[0-9]{2,3}\2)*[0-9]{3})(?:(?!\2)[.,]([0-9]+))?"
)
_SURELY_DECIMAL = r"""(?x)
    ^[^.,]*[0-9] \{0} ([0-9]{{1,2}}|[0-9]{{4,}}) [^0-9.,]*$  # not three digits after it
    | ^-?(0|[0-9]{{4,}}) \{0} [0-9]+$                        # no group of thousands before it
    | \{1} [0-9]{{3}} [.,] [0-9]                             # the other mark sets off thousands
"""
_CODE = r"^\s*(0[0-9]+|\+[0-9]{8,})\s*$"
_LONGEST_NUMBER = 400


def is_missing(text: str) -> bool:
    text = text.strip().lower()
    return text in MISSING or text in MAYBE_MISSING


def read_number(text: str, thousands: str = ",") -> float | None:
    """The number, or None. `thousands` holds the marks that set off thousands where both readings fit."""
    text = text.strip()
    if len(text) > _LONGEST_NUMBER:
        return None
    if "." in thousands or not _PLAIN.fullmatch(text):
        text = _plain(text, thousands)
        if not _PLAIN.fullmatch(text):
            return None
    return number if math.isfinite(number := float(text)) else None


def _plain(text: str, thousands: str) -> str:
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    text = _UNIT.sub(r"\1", text.replace("\u2212", "-"))
    grouped = _GROUPED.fullmatch(text)
    if grouped and (grouped[2] in thousands or not _TWO_READINGS.match(text)):
        return f"{grouped[1].replace(grouped[2], '')}.{grouped[3] or 0}"
    return text.replace(",", ".")


def decimal_marks(text: pl.Series) -> set[str]:
    """The marks that some value can only be using for decimals."""
    return {
        mark for mark, other in (".,", ",.") if text.str.contains(_SURELY_DECIMAL.format(mark, other)).any()
    }


def without_missing(text: pl.Series) -> pl.Series:
    text = text.cast(pl.String).str.strip_chars()
    return text.set(text.str.to_lowercase().is_in([*MISSING, *MAYBE_MISSING]), None)


def are_codes(series: pl.Series) -> bool:
    """Digits that a number would not keep: leading zeros, or the plus of a phone number."""
    return series.str.contains(_CODE).any() and not series.str.contains(r"[0-9][.,][0-9]").any()


def folded(text: str) -> str:
    """Without letter case, and with one way of writing each accent."""
    return unicodedata.normalize("NFKC", text).casefold()


def gist(text: str) -> object:
    """Equal for texts that mean the same: 0, 0.0, false and No."""
    text = folded(text.strip())
    number = read_number(text)
    return TRUTH.get(text, text) if number is None else number


def shown(value: object) -> str:
    """A value as an error message quotes it."""
    if isinstance(value, int) and value.bit_length() > 128:
        return "a huge integer"
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "an object"
    text = ascii(value) if isinstance(value, str) and not value.isprintable() else repr(value)
    return text if len(text) <= 60 else text[:57] + "..."
