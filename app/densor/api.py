"""`densor.fit`, `densor.scan`, `densor.load` and `densor.save`."""

import os
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, TypedDict, Unpack

from densor.batch.review import beside, review
from densor.model import Model
from densor.registry.store import Registry
from densor.schemas.api import UnusualRequest
from densor.schemas.choices import Device, Family
from densor.schemas.options import TrainOptions
from densor.schemas.validation import checked
from densor.tables.io.frames import frame_like, to_polars
from densor.training import fit as training
from densor.training.inheritance import Predecessor, layered
from densor.training.recipes import load_recipe

StrPath = str | os.PathLike[str]


class FitOptions(TypedDict, total=False):
    """The options of `densor train`. `recipe` is a TOML file, or its tables as a dict."""

    family: Family
    seed: int
    max_time: float | None
    ignore: Sequence[str]
    types: Mapping[str, str]
    normal: Mapping[str, object]
    label: str | None
    entity: str | Sequence[str]
    time: str | None
    label_delay: str | timedelta | None
    timezone: str | None
    device: Device
    recipe: StrPath | Mapping[str, Any]


def fit(
    data: Any, *, valid: Any = None, inherit: Model | None = None, **options: Unpack[FitOptions]
) -> Model:
    """Learns a table: a pandas, polars or Arrow frame, a NumPy array, or a file's path.

    `valid` holds rows to validate on, in place of a share of `data`. `inherit` is a model whose column kinds
    and options carry over, as when `densor train` retrains a name.
    """
    predecessor = Predecessor(inherit.card.options, inherit.table) if inherit else None
    return training.fit(data, _train_options(**options), valid, predecessor)


def scan(data: Any, *, top: int = 20, alpha: float = 0.01, **options: Unpack[FitOptions]) -> Any:
    """Learns a table and returns its rows, in order, with their scores and reasons.

    The `top` most unusual have a `rank`. Each stands for its `look_alikes` too.
    """
    checked(UnusualRequest, records=[], top=top, alpha=alpha)
    frame = to_polars(data)
    return frame_like(beside(frame, review(fit(frame, **options), frame, top, alpha)), data)


def _train_options(**options: Any) -> TrainOptions:
    if "normal" in options:
        options["normal"] = {name: str(value) for name, value in options["normal"].items()}
    is_file = isinstance(options.get("recipe"), str | os.PathLike)
    recipe = load_recipe(options.pop("recipe")) if is_file else TrainOptions()
    return layered(recipe, checked(TrainOptions, **options))


def load(model: str, registry: StrPath = "models", device: Device = "auto") -> Model:
    """Opens `name`, `name@3` or `name@alias`."""
    return Registry(registry).load(model, device)


def save(model: Model, name: str, registry: StrPath = "models", promote: bool = False) -> str:
    """Stores the next version of `name` and returns it, as `name@3`.

    A first version goes live. A later one does with `promote`, unless it would reject records that the live
    one accepts: it is then stored all the same, and a `RegistryError` says why it is not live.
    """
    store = Registry(registry)
    version = str(store.register(name, model))
    if promote:
        store.promote(version)
    return version
