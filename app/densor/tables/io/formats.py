"""Which formats there are, and how a file's name tells them apart."""

from pathlib import PurePath
from typing import Literal

from densor.schemas.errors import InputError
from densor.tables.io.addresses import AnyPath

Format = Literal["csv", "tsv", "parquet", "arrow", "jsonl", "xlsx", "npy"]

DELIMITERS = {"csv": ",", "tsv": "\t"}
TEXT_FORMATS = (*DELIMITERS, "jsonl")
GZIP_MAGIC = b"\x1f\x8b"

_EXTENSIONS: dict[str, Format] = {
    ".csv": "csv",
    ".txt": "csv",
    ".tsv": "tsv",
    ".parquet": "parquet",
    ".arrow": "arrow",
    ".feather": "arrow",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".xlsx": "xlsx",
    ".npy": "npy",
}


def is_gzipped(name: str) -> bool:
    return name.lower().endswith(".gz")


def extension_of(name: str) -> str:
    """In lower case, and less any `.gz`."""
    return PurePath(name.lower().removesuffix(".gz")).suffix


def known_format(name: str) -> Format | None:
    format = _EXTENSIONS.get(extension_of(name))
    return None if is_gzipped(name) and format not in TEXT_FORMATS else format


def format_of(location: AnyPath) -> Format:
    if (format := known_format(location.name)) is None:
        raise InputError(
            f"{location}: unknown file type; use .csv, .tsv or .jsonl (each also with .gz), "
            ".parquet, .arrow, .xlsx or .npy"
        )
    return format
