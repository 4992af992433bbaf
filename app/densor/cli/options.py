"""Arguments and options that several commands share."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from densor.schemas.choices import Device
from densor.schemas.errors import InputError

DEFAULT_REGISTRY = Path("models")

ModelArgument = Annotated[str, Argument(metavar="MODEL", help="NAME, NAME@VERSION or NAME@ALIAS.")]
DataArgument = Annotated[
    Path, Argument(metavar="DATA", help="CSV, TSV, JSON Lines, Parquet, Arrow, Excel or .npy.")
]
OutputOption = Annotated[
    Path, Option("--output", "-o", metavar="OUT", help="The file to write. Its extension names the format.")
]
RegistryOption = Annotated[
    Path, Option("--registry", envvar="DENSOR_REGISTRY", metavar="DIR", help="The folder of models.")
]
DeviceOption = Annotated[
    Device, Option("--device", envvar="DENSOR_DEVICE", help="auto takes a GPU if there is one.")
]
PortOption = Annotated[int | None, Option("--port", help="The port to listen on.  [default: 8000]")]


def only_given(**options: Any) -> dict[str, Any]:
    """Drops the options that the user left out, so that their defaults live in one place."""
    return {name: value for name, value in options.items() if value is not None}


def split_pair(text: str, option: str, columns: Collection[str]) -> tuple[str, str]:
    """COLUMN=VALUE as its two parts. Either may hold `=`, so the columns' names decide."""
    if "=" not in text:
        raise InputError(f"{option} takes COLUMN=VALUE, got {text!r}")
    named = [column for column in columns if text.startswith(f"{column}=")]
    column = max(named, key=len, default=text.partition("=")[0])
    return column.strip(), text[len(column) + 1 :].strip()
