"""What a piece of text says whatever its column: nothing, yes or no, or a code."""

import unicodedata

import polars as pl

_SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!")
MISSING = frozenset({"", "?", "n/a", "n.a.", "null", "(null)", "nan", "<na>", "\\n", *_SPREADSHEET_ERRORS})
DASHES = frozenset({"-", "--", "\u2013", "\u2014", "."})
MAYBE_MISSING = DASHES | {
    "na",
    "none",
    "nil",
    "nat",
    "missing",
    "unknown",
    "n/d",
    "n.d.",
    "n.v.",
    "k.a.",
    "s/d",
}
"""Empty among numbers and dates, but possibly a label among labels."""

SPACE = " \t\r\n\0\u00a0\u202f\u3000"

TRUTH = {"true": True, "yes": True, "t": True, "y": True, "false": False, "no": False, "f": False, "n": False}

SURELY_DECIMAL = {
    mark: "|".join(
        [
            rf"^[^0-9]*[0-9][^.,]*\{mark}([0-9]{{1,2}}|[0-9]{{4,}})([^0-9.,][^0-9]*)?$",
            rf"^[^0-9]*(0|[0-9]{{4,}})\{mark}[0-9]+([^0-9.,][^0-9]*)?$",
            rf"\{other}[0-9]{{3}}[.,][0-9]",
        ]
    )
    for mark, other in (".,", ",.")
}
"""The mark has other than three digits after it, or no group of thousands before it, or follows one."""

_CODE = r"^\s*(0[0-9]+|\+[0-9]{8,})\s*$"


def is_missing(text: str) -> bool:
    text = text.strip().lower()
    return text in MISSING or text in MAYBE_MISSING


def decimal_marks(text: pl.Series) -> set[str]:
    """The marks that some value can only be using for decimals."""
    return {mark for mark, pattern in SURELY_DECIMAL.items() if text.str.contains(pattern).any()}


def without_missing(text: pl.Series) -> pl.Series:
    text = text.cast(pl.String).str.strip_chars()
    return text.set(text.str.to_lowercase().is_in([*MISSING, *MAYBE_MISSING]), None)


def are_codes(series: pl.Series) -> bool:
    """Digits that a number would not keep: leading zeros, or the plus of a phone number."""
    return series.str.contains(_CODE).any() and not series.str.contains(r"[0-9][.,][0-9]").any()


def folded(text: str) -> str:
    """Without letter case, and with one way of writing each accent."""
    return unicodedata.normalize("NFKC", text).casefold()


def shown(value: object) -> str:
    """A value as an error message quotes it."""
    if isinstance(value, int) and value.bit_length() > 128:
        return "a huge integer"
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "an object"
    text = ascii(value) if isinstance(value, str) and not value.isprintable() else repr(value)
    return text if len(text) <= 60 else text[:57] + "..."
