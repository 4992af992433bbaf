"""Rewrites a table that format 1 stored."""

from itertools import accumulate, groupby

from densor.schemas.frozen import Document


def from_format_1(table: Document) -> Document:
    orders = [{"result": left, "bound": right} for left, right in table["orders"]]
    return table | {
        "columns": [_column(dict(column)) for column in table["columns"]],
        "orders": orders,
        "left_out": list(map(_left_out, table["left_out"])),
    }


def _column(column: Document) -> Document:
    match column.pop("sort"):
        case "number":
            thousands = column.pop("thousands")
            column["spelling"] = {"thousands": thousands, "decimal": "," if thousands == "." else "."}
            column["margin"] = 100.0
        case "labels":
            if column["pooled"] and column["dtype"][0] in ("String", "Categorical"):
                column["stand_in"] = {"kind": "words"}
            column["groups"] = _by_frequency(column.pop("tail_counts"))
        case "moment":
            column["spelling"] = {"order": {True: "dmy", False: "mdy"}.get(column.pop("day_first"))}
            column["count"] = column["count"] and _column(dict(column["count"]))
    return column


def _left_out(column: Document) -> Document:
    column = dict(column)
    first, is_uuid = column.pop("first_id"), column.pop("is_uuid")
    if is_uuid:
        alphabets = [
            {"x": "0123456789abcdef", "y": "89ab"}.get(place, place)
            for place in "xxxxxxxx-xxxx-4xxx-yxxx-xxxxxxxxxxxx"
        ]
        column["stand_in"] = {"kind": "code", "alphabets": alphabets, "count": 16**12}
    elif column["kind"] == "id":
        column["stand_in"] = {
            "kind": "serial",
            "first": first,
            "prefix": "synthetic-" * (column["dtype"] == ["String"]),
        }
    return column


def _by_frequency(counts: list[int]) -> list[list[int]]:
    """Format 1 cut its last labels into 32 groups of about equally many rows."""
    total, before = sum(counts), accumulate(counts, initial=0)
    runs = groupby(zip(counts, before, strict=False), lambda pair: pair[1] * 32 // total)
    return [[count for count, _ in run] for _, run in runs]
