"""Which formats there are, and how a file's name tells them apart."""

from pathlib import Path
from typing import Literal

from densor.schemas.errors import InputError

Format = Literal["csv", "tsv", "parquet", "arrow", "jsonl", "xlsx", "npy"]

DELIMITERS = {"csv": ",", "tsv": "\t"}
TEXT_FORMATS = (*DELIMITERS, "jsonl")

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


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def format_of(path: Path) -> Format:
    """The format that the extension names. A folder stands for partitioned Parquet."""
    if path.is_dir():
        return "parquet"
    format = _EXTENSIONS.get((path.with_suffix("") if is_gzipped(path) else path).suffix.lower())
    if format is None or (is_gzipped(path) and format not in TEXT_FORMATS):
        raise InputError(
            f"{path}: unknown file type; use .csv, .tsv or .jsonl (each also with .gz), "
            ".parquet, .arrow, .xlsx or .npy"
        )
    return format
