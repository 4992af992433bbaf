"""Rewrites a table that format 1 stored."""

from typing import Any


def from_format_1(table: dict[str, Any]) -> dict[str, Any]:
    return table
