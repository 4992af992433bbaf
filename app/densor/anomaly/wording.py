"""A reason in a sentence."""

from typing import Any


def sentence(
    column: str, value: Any, expected: Any, *, is_new: bool, is_general: bool, broken: str | None
) -> str:
    """A new label is not repeated, since its cell does not hold it. `broken` is a relation in words."""
    found = f"{column} is {'a rare or new value' if is_new else _spelled(value)}"
    if is_general:
        return f"{found}; it is typically {_spelled(expected)}."
    breach = f', which breaks the rule "{broken}"' if broken else ""
    suggested = "no value" if expected is None else _spelled(expected)
    return f"{found}{breach}; the rest of the record suggests {suggested}."


def _spelled(value: Any) -> str:
    if value is None:
        return "empty"
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.10g}" if isinstance(value, float) else str(value)
