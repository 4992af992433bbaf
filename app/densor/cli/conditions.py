"""Reads `--given`, `--rule` and `--conditions` into the conditions of a sample."""

import json
import re
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from densor.cli.options import split_pair
from densor.schemas.conditions import MAX_TERMS, Conditions
from densor.schemas.errors import InputError
from densor.schemas.validation import checked
from densor.tables.table import Table

_RULE = re.compile(r"(.+?)(<=|>=|==|!=|<|>)(.+)")
_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"

Terms = list[tuple[float, list[str]]]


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


def _side(table: Table, text: str) -> str | list[dict[str, Any]]:
    """Names may hold spaces and operators, so the table's own are taken out first."""
    if text in table.names:
        return text
    names = "|".join(map(re.escape, sorted(table.names, key=len, reverse=True)))
    tokens = re.findall(rf"(?i)(?:{names})(?!\w)|{_NUMBER}(?!\w)|[-+*/()]|[^-+*/()\s][^-+*/()]*", text)
    terms = _sum(queue := deque(token.strip() for token in tokens), table.names)
    if queue:
        raise InputError(f"--rule cannot read {text!r} from {queue[0]!r} on")
    return [{"weight": weight, "columns": columns} for weight, columns in terms]


def _sum(tokens: deque[str], names: Sequence[str]) -> Terms:
    terms: Terms = []
    while not terms or (tokens and tokens[0] in "+-"):
        sign = -1.0 if tokens and tokens[0] in "+-" and tokens.popleft() == "-" else 1.0
        terms += [(sign * weight, columns) for weight, columns in _product(tokens, names)]
    return terms


def _product(tokens: deque[str], names: Sequence[str]) -> Terms:
    terms = _factor(tokens, names)
    while tokens and tokens[0] in "*/":
        operator, factor = tokens.popleft(), _factor(tokens, names)
        if operator == "/":
            if len(factor) > 1 or factor[0][1] or not factor[0][0]:
                raise InputError("--rule divides only by a number other than 0; multiply the other side")
            factor = [(1 / factor[0][0], [])]
        if len(terms) * len(factor) > MAX_TERMS:
            raise InputError(f"--rule takes up to {MAX_TERMS} terms, once brackets are multiplied out")
        terms = [(w * v, [*left, *right]) for w, left in terms for v, right in factor]
    return terms


def _factor(tokens: deque[str], names: Sequence[str]) -> Terms:
    if not tokens or tokens[0] in "+-*/)" or tokens.count("(") > MAX_TERMS:
        raise InputError("--rule takes columns and numbers joined by + - * / and brackets")
    token = tokens.popleft()
    if token != "(":
        is_number = token not in names and re.fullmatch(_NUMBER, token)
        return [(float(token), [])] if is_number else [(1.0, [token])]
    terms = _sum(tokens, names)
    if not tokens or tokens.popleft() != ")":
        raise InputError("--rule has a bracket that is never closed")
    return terms
