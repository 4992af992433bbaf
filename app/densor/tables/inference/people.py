"""Finds a table's personal columns, which of them belong together, and what to make up in their place."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from densor.schemas.cancellation import checkpoint
from densor.schemas.layout import Cells
from densor.tables.columns.left_out import LeftOut
from densor.tables.inference.keys import left_out, present
from densor.tables.inference.personal import Personal, best_locale, personal
from densor.tables.inference.spellings import first_reading
from densor.tables.people import FEWEST_PEOPLE, People, ids_of
from densor.tables.stand_ins.base import Indices
from densor.tables.stand_ins.choice import AnyStandIn, are_codes, for_keys
from densor.tables.stand_ins.codes import Code, IpAddress
from densor.tables.stand_ins.names import Name
from densor.tables.stand_ins.words import Spread, Words
from densor.tables.text.dates import DAY, DateSpelling
from densor.tables.text.series import is_flat, is_text

_LEAST_REPEATS = 1.1
_FIXED, _NEARLY_UNIQUE = 0.98, 0.9
"""Birthdays are one-to-one with people, although some coincide."""
_SURVEYED_ROWS = 200_000


class Found(NamedTuple):
    columns: dict[str, LeftOut]
    people: tuple[People, ...]
    ids: Indices | None
    """Whose each row is."""


def find_people(
    frame: pl.DataFrame,
    stated: Collection[str],
    cleared: Collection[str],
    known: Collection[str],
    entities: Sequence[str],
) -> Found:
    """`stated` columns are personal, `cleared` ones are not, and `known` ones were in the last version."""
    candidates = [
        series
        for series in frame
        if is_flat(series) and (series.name not in cleared or series.name in entities)
    ]
    found: dict[str, Personal] = {}
    for series in candidates:
        checkpoint()
        why = "as in the live version" if series.name in known else None
        why = "set by --type" if series.name in stated else why
        form = personal(series)
        if form is None and why:
            form = Personal("identifier" if _is_discrete(series) else "detail", why)
        if form:
            found[series.name] = form._replace(why=why or form.why)
    for name in entities:
        found[name] = found.get(name, Personal("identifier", ""))._replace(
            why="an entity, known by its history", rank=0
        )
    ids = {name: _ids(frame[name]) for name in found}
    repeating = [
        name for name in found if name in entities or _LEAST_REPEATS * (ids[name].max() + 1) <= len(ids[name])
    ]
    if any(form.rank == 0 and name not in repeating for name, form in found.items()):
        # Each row is somebody else, and two of them only happen to share a first name.
        repeating = [name for name in repeating if found[name].rank < 2]
    for series in candidates if repeating else ():
        own = _ids(series)
        for name in [name for name in repeating if series.name not in found and found[name].rank < 2]:
            if _is_one_to_one(ids[name], own):
                found[series.name] = Personal("detail", f"one-to-one with {name}", 2)
                ids[series.name] = own
                repeating.append(series.name)
                break
    people = _sets(repeating, found, ids, entities)
    names = [
        text
        for name, form in found.items()
        if "name" in form.form or "," in form.form
        for text in present(frame[name]).head(200)
    ]
    name_lengths = [
        _longest(frame[name]) // 2 - 2
        for name, form in found.items()
        if form.form in ("full name", "last, first")
    ]
    style = {
        "locale": best_locale(names)[0] if names else "en_US",
        "longest_name": min(name_lengths, default=20),
    }
    columns = {name: _left_out(frame[name], form, style) for name, form in found.items()}
    is_enough = people and ids[people[0].columns[0]].max() + 1 >= FEWEST_PEOPLE
    return Found(columns, people, ids_of(frame[people[0].columns[0]]) if is_enough else None)


def _ids(series: pl.Series) -> Indices:
    return ids_of(series.head(_SURVEYED_ROWS))


def _is_discrete(series: pl.Series) -> bool:
    return series.dtype.is_integer() or (is_text(series) and not _is_date(series))


def _is_date(series: pl.Series) -> bool:
    reading = first_reading(series, None, None) if is_text(series) else None
    return series.dtype in (pl.Date, pl.Datetime) or (
        reading is not None and isinstance(reading.spelling, DateSpelling)
    )


def _fixes(cause: Indices, effect: Indices) -> float:
    """Among the rows that repeat a cause, the share that repeat its effect."""
    order = cause.argsort(kind="stable")
    is_pair = np.diff(cause[order]) == 0
    return float((np.diff(effect[order])[is_pair] == 0).mean()) if is_pair.sum() >= FEWEST_PEOPLE else 0.0


def _is_one_to_one(people: Indices, other: Indices) -> bool:
    count = people.max() + 1
    return bool(
        count >= FEWEST_PEOPLE
        and other.max() + 1 >= _NEARLY_UNIQUE * count
        and _fixes(people, other) >= _FIXED
    )


def _sets(
    names: Sequence[str], found: Mapping[str, Personal], ids: Mapping[str, Indices], entities: Sequence[str]
) -> tuple[People, ...]:
    """Each set is led by the column that best tells people apart, and holds those that it fixes."""
    waiting = sorted(
        names, key=lambda name: (ids[name].max() + 1 < FEWEST_PEOPLE, found[name].rank, -ids[name].max())
    )
    waiting = [*entities, *(name for name in waiting if name not in entities)]
    sets: list[People] = []
    while waiting:
        leader = waiting.pop(0)
        members = [
            name
            for name in waiting
            if found[leader].rank == 2 or _fixes(ids[leader], ids[name]) >= _NEARLY_UNIQUE
        ]
        members = [name for name in members if name not in entities]
        waiting = [name for name in waiting if name not in members]
        people = People.of((leader, *members), ids[leader])
        if sets and _fixes(ids[leader], main := ids[sets[0].columns[0]]) >= _NEARLY_UNIQUE:
            people = people.changed(per_person=max(round((ids[leader].max() + 1) / (main.max() + 1), 2), 1))
        sets.append(people)
    return tuple(sets)


def traits(ids: Indices, cells: Cells, derived: Collection[int]) -> tuple[int, ...]:
    """The columns that vary between people but not within one. A derived one follows its inputs anyway."""
    codes = (np.unique(row, return_inverse=True)[1] for row in cells)
    return tuple(
        index
        for index, own in enumerate(codes)
        if index not in derived
        and 1 - _fixes(ids, own) <= (1 - _FIXED) * (1 - (own == np.roll(own, len(own) // 2)).mean())
        and own.any()
    )


def _longest(series: pl.Series) -> int:
    return int(present(series).cast(pl.String).str.len_chars().max() or 1)  # type: ignore[arg-type]


def _left_out(series: pl.Series, found: Personal, style: Mapping[str, object]) -> LeftOut:
    reason = f"personal: {found.why}"
    if (
        series.dtype == pl.String
        and found.form in ("identifier", "card", "detail")
        and not series.str.contains(r"^\s*[0+]").any()
    ):
        numbers = (present(series).cast(dtype, strict=False) for dtype in (pl.Int64, pl.Float64))
        dtype = next((found.dtype for found in numbers if not found.has_nulls()), pl.String)
        series = series.cast(dtype, strict=False)
    if found.form == "detail" and _is_date(series):
        seconds = DateSpelling(order="dmy", last_year=2030).split_series(present(series)).date
        return left_out(series, "personal", reason, Spread.like(seconds[~np.isnan(seconds)] / DAY)).changed(
            dtype=("Date",)
        )
    return left_out(series, "personal", reason, _stand_in(series, found, style))


def _stand_in(series: pl.Series, found: Personal, style: Mapping[str, object]) -> AnyStandIn:
    values = present(series)
    texts = values.unique(maintain_order=True).cast(pl.String)
    match found.form:
        case "full name" | "last, first" | "first name" | "last name" | "email" | "address":
            is_upper = (
                found.form != "email"
                and (texts == texts.str.to_uppercase()).all()
                and texts.str.contains("[A-Z]").any()
            )
            return Name.model_validate(
                {"form": found.form, "longest": _longest(series), "upper": is_upper, **style}
            )
        case "ip":
            return IpAddress(version=6 if texts.str.contains(":").all() else 4)
        case "card" | "iban":
            return Code.like(texts, "luhn" if found.form == "card" else "iban") or for_keys(values)
        case "detail" if values.dtype.is_float():
            return Spread.like(values.to_numpy())
        case "detail" if not values.dtype.is_numeric() and not are_codes(texts):
            return Words.like(texts)
        case _ if values.dtype.is_integer() and texts.str.len_chars().min() >= 7:  # type: ignore[operator]
            return Code.like(texts, digits_only=True) or for_keys(values)
    return for_keys(values)
