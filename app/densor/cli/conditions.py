"""Reads `--given`, `--rule` and `--conditions` into the conditions of a sample."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from densor.cli.options import split_pair
from densor.schemas.conditions import Conditions
from densor.schemas.errors import InputError
from densor.schemas.validation import checked
from densor.tables.table import Table

_RULE = re.compile(r"(.+?)(<=|>=|==|!=|<|>)(.+)")


def parse_conditions(
    table: Table, given: Sequence[str], rules: Sequence[str], file: Path | None, unrestricted: bool
) -> Conditions:
    """The options add to what the file says."""
    base = checked(Conditions, **_read_object(file)) if file else Conditions()
    return checked(
        Conditions,
        given=base.given | _parse_given(table, given),
        rules=[*base.rules, *(_parse_rule(table, rule) for rule in rules)],
        restrict=base.restrict and not unrestricted,
    )


def _read_object(file: Path) -> dict[str, Any]:
    try:
        content = json.loads(file.read_bytes())
    except ValueError as error:
        raise InputError(f"{file}: not JSON: {error}") from None
    if not isinstance(content, dict):
        raise InputError(f"{file}: expected an object with given, rules or restrict")
    return content


def _parse_given(table: Table, pairs: Sequence[str]) -> dict[str, Any]:
    values: dict[str, list[str | None]] = {}
    for name, text in (split_pair(pair, "--given", table.names) for pair in pairs):
        values.setdefault(name, []).append(text or None)
    return {name: _condition(table, name, texts) for name, texts in values.items()}


def _condition(table: Table, name: str, texts: list[str | None]) -> Any:
    if len(texts) > 1:
        return {"in": texts}
    low, dots, high = (texts[0] or "").partition("..")
    # A category's label may hold two dots.
    if dots and table.columns[table.index(name, ("given", name))].ordered:
        return {"min": low or None, "max": high or None}
    return texts[0]


def _parse_rule(table: Table, text: str) -> dict[str, Any]:
    if not (match := _RULE.fullmatch(text)):
        raise InputError(f"--rule takes a comparison such as 'tip <= fare', got {text!r}")
    left, op, right = (part.strip() for part in match.groups())
    return {"left": _side(table, left), "op": op, "right": _side(table, right)}


def _side(table: Table, text: str) -> str | float:
    try:
        return text if text in table.names else float(text)
    except ValueError:
        return text
