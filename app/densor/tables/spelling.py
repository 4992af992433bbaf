"""What a piece of text says: nothing, yes or no, or a number."""

import math
import re

MISSING = frozenset({"", "?", "n/a", "#n/a", "n.a.", "null", "(null)", "nan", "<na>", "\\n"})
MAYBE_MISSING = frozenset({"na", "-", "--", "\u2013", "\u2014", ".", "none", "nil", "nat", "missing"})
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
_LONGEST_NUMBER = 400


def is_missing(text: str) -> bool:
    folded = text.strip().lower()
    return folded in MISSING or folded in MAYBE_MISSING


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


def shown(value: object) -> str:
    """A value as an error message quotes it."""
    if isinstance(value, int) and value.bit_length() > 128:
        return "a huge integer"
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "an object"
    text = ascii(value) if isinstance(value, str) and not value.isprintable() else repr(value)
    return text if len(text) <= 60 else text[:57] + "..."
