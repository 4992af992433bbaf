"""How options from several places combine: the live version, then a recipe, then the caller."""

from collections.abc import Collection
from typing import Any, NamedTuple

from densor.schemas.options import TrainOptions
from densor.tables.table import Table


class Predecessor(NamedTuple):
    """What a retrained model takes over from the one that it succeeds."""

    options: TrainOptions
    table: Table


def layered(below: TrainOptions, above: TrainOptions) -> TrainOptions:
    """What `above` sets wins. An ignored column stays ignored unless `above` gives it a type."""
    lower, upper = below.model_dump(exclude_unset=True), above.model_dump(exclude_unset=True)
    if "family" in lower and upper.get("family", below.family) != below.family:
        lower.pop("recipe", None)  # Sizes that suit one family may not suit another.
    if above.normal:
        lower.pop("normal", None)
    merged = _merged(lower, upper)
    if ignore := [*(name for name in below.ignore if name not in above.types), *above.ignore]:
        merged["ignore"] = tuple(dict.fromkeys(ignore))
    else:
        merged.pop("ignore", None)
    return TrainOptions(**merged)


def inheritable(options: TrainOptions, columns: Collection[str]) -> TrainOptions:
    """An earlier version's options, less its device and whatever concerns columns that have gone."""
    kept = options.model_dump(exclude_unset=True, exclude={"device"})
    kept["ignore"] = [name for name in options.ignore if name in columns]
    kept["types"] = {name: kind for name, kind in options.types.items() if name == "*" or name in columns}
    return TrainOptions(**{"family": options.family} | kept)


def _merged(lower: dict[str, Any], upper: dict[str, Any]) -> dict[str, Any]:
    nested = {
        key: _merged(lower[key], upper[key]) for key in lower.keys() & upper if type(upper[key]) is dict
    }
    return lower | upper | nested
