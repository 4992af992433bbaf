"""Arguments and options that several commands share."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from densor.schemas.choices import Device
from densor.schemas.errors import InputError

if TYPE_CHECKING:
    from densor.tables.io.sources import Source

DEFAULT_REGISTRY = "models"

ModelArgument = Annotated[str, Argument(metavar="MODEL", help="NAME, NAME@VERSION or NAME@ALIAS.")]
DataArgument = Annotated[
    list[str],
    Argument(
        metavar="DATA...", help="Files, folders, patterns, s3:// addresses, a database URL, or - for CSV."
    ),
]
QueryOption = Annotated[
    str | None, Option("--query", metavar="SQL", help="The rows to read from a database.")
]
LabelOption = Annotated[
    str | None,
    Option(metavar="COLUMN[=VALUE]", help="Known anomalies: rows where COLUMN is 1, yes or true, or VALUE."),
]
AlphaOption = Annotated[float, Option(help="A p-value up to this is an anomaly.")]
SeedOption = Annotated[int | None, Option(help="[default: 0]")]
MaxTimeOption = Annotated[float | None, Option(metavar="SECONDS", help="Finish the fit in this time.")]
IgnoreOption = Annotated[list[str] | None, Option(metavar="COLUMN", help="Leave this column out.")]
TypeOption = Annotated[
    list[str] | None, Option("--type", metavar="COLUMN=KIND", help="Set a column's kind; '*' means all.")
]
NormalOption = Annotated[
    list[str] | None, Option(metavar="COLUMN=VALUE", help="Learn only these rows, without the column.")
]
TimezoneOption = Annotated[str | None, Option(metavar="ZONE", help="The zone of times that name none.")]
EntityOption = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="Judge each row against the earlier rows with its value in this column."),
]
TimeOption = Annotated[
    str | None, Option(metavar="COLUMN", help="When each event happened, if several columns hold times.")
]
LabelDelayOption = Annotated[
    str | None, Option(metavar="DURATION", help="Labels count in history once they are this old, such as 7d.")
]
HistoryOption = Annotated[
    list[str] | None, Option(metavar="DATA", help="Earlier events, for a model trained with --entity.")
]
HistoryQueryOption = Annotated[str | None, Option(metavar="SQL", help="If --history is a database.")]
OutputOption = Annotated[
    str,
    Option(
        "--output", "-o", metavar="OUT", help="A file or s3:// address, in its extension's format; - for CSV."
    ),
]
RegistryOption = Annotated[
    str,
    Option(
        "--registry", envvar="DENSOR_REGISTRY", metavar="DIR", help="The models' folder or s3:// address."
    ),
]
DeviceOption = Annotated[
    Device, Option("--device", envvar="DENSOR_DEVICE", help="auto takes a GPU if there is one.")
]
HistoryUrlOption = Annotated[
    str | None, Option(metavar="URL", help="Keep events in this Redis.  [default: SQLite, beside the models]")
]
PortOption = Annotated[int | None, Option("--port", help="The port to listen on.  [default: 8000]")]


def only_given(**options: Any) -> dict[str, Any]:
    """Drops the options that the user left out, so that their defaults live in one place."""
    return {name: value for name, value in options.items() if value is not None}


def optional_source(addresses: Sequence[str] | None, query: str | None, option: str) -> "Source | None":
    from densor.tables.io.sources import Source

    if query and not addresses:
        raise InputError(f"{option}-query needs a database URL as {option}")
    return Source(*addresses, query=query) if addresses else None


def pairs(texts: Sequence[str] | None, option: str, columns: Collection[str]) -> dict[str, str] | None:
    return dict(split_pair(text, option, columns) for text in texts) if texts else None


def split_pair(text: str, option: str, columns: Collection[str]) -> tuple[str, str]:
    """COLUMN=VALUE as its two parts. Either may hold `=`, so the columns' names decide."""
    if "=" not in text:
        raise InputError(f"{option} takes COLUMN=VALUE, got {text!r}")
    named = [column for column in columns if text.startswith(f"{column}=")]
    column = max(named, key=len, default=text.partition("=")[0])
    return column.strip(), text[len(column) + 1 :].strip()
