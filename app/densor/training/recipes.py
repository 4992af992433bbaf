"""Training options from a TOML file."""

import difflib
import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from densor.schemas.errors import InputError
from densor.schemas.options import Architecture, Recipe, Schedule, TrainOptions
from densor.tables.io.encoding import encoding_of

_SETTINGS = [
    *(name for name in TrainOptions.model_fields if name != "recipe"),
    *Recipe.model_fields,
    *(f"architecture.{name}" for name in Architecture.model_fields),
    *(f"schedule.{name}" for name in Schedule.model_fields),
]


def load_recipe(path: Path | str) -> TrainOptions:
    """The options that the file sets: those of `densor train`, then `[architecture]` and `[schedule]`."""
    settings = _read(Path(path))
    if tables := {name: settings.pop(name) for name in Recipe.model_fields if name in settings}:
        settings["recipe"] = tables
    try:
        return TrainOptions.model_validate(settings)
    except ValidationError as error:
        raise InputError(f"recipe {path}: {_first_fault(error)}") from None


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            encoding = encoding_of(file)
        return tomllib.loads(path.read_text(encoding))
    except OSError as error:
        raise InputError(f"cannot read recipe {path}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"recipe {path} is not TOML: {error}") from None


def _first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    name = ".".join(str(part) for part in fault["loc"] if part != "recipe")
    if fault["type"] != "extra_forbidden":
        return f"{name} = {fault['input']!r}: {fault['msg']}"
    misplaced = [known for known in _SETTINGS if known.split(".")[-1] == fault["loc"][-1]]
    nearest = misplaced or difflib.get_close_matches(name, _SETTINGS, 1)
    return f"there is no setting {name!r}" + (f"; did you mean {nearest[0]!r}?" if nearest else "")
