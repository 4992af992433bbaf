"""The files that a folder or a pattern stands for."""

import glob
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path, PurePath
from urllib.parse import unquote

from densor.schemas.errors import InputError
from densor.tables.io.addresses import AnyPath, without_secrets
from densor.tables.io.formats import extension_of, known_format
from densor.tables.io.s3 import S3Path

Keys = dict[str, str | None]
"""The columns that folders named `key=value` stand for."""

_WILDCARD = re.compile(r"[*?[]")
_BOOKKEEPING = ("_", ".", "~$")
"""Spark, Dask and Excel keep their own files under such names."""
_EMPTY_KEY = "__HIVE_DEFAULT_PARTITION__"
_LOGS = {
    "_delta_log/*": "a Delta Lake table",
    "metadata/*.metadata.json*": "an Iceberg table",
    ".hoodie/*": "a Hudi table",
    "snapshot/snapshot-*": "a Paimon table",
    "_spark_metadata/*": "the output of a Spark stream",
}
"""Such a table keeps removed and unfinished files beside the live ones, and only its log tells them apart."""


def find_files(location: AnyPath) -> list[tuple[AnyPath, Keys]]:
    """In the order of their names, where part.9 comes before part.10."""
    root, pattern = _split(location)
    # Only a pattern that asks for such names gets them.
    skipped = () if any(part.startswith(_BOOKKEEPING) for part in pattern.split("/")) else _BOOKKEEPING
    names = [
        name
        for name in _matches(root, pattern)
        if known_format(name) and not any(part.startswith(skipped) for part in name.split("/"))
    ]
    # Beside other tables, a .txt file is a note.
    names = [name for name in names if extension_of(name) != ".txt"] or names
    _check(location, root, names)
    names.sort(key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
    return [(root / name, _keys(name)) for name in names]


def _split(location: AnyPath) -> tuple[AnyPath, str]:
    """The last folder without a wildcard, and the pattern below it."""
    root, parts = location, list[str]()
    while _WILDCARD.search(str(root)) and not (isinstance(root, Path) and root.is_dir()):
        root, parts = root.parent, [root.name, *parts]
    return root, "/".join(parts) or "*"


def _matches(root: AnyPath, pattern: str) -> Iterator[str]:
    """The files that match, and those within folders that match."""
    if isinstance(root, S3Path):
        start, parts = _WILDCARD.split(pattern)[0], pattern.split("/")
        return (key for key in root.keys(start) if _starts_like(key.split("/"), parts))
    patterns = (pattern, f"{pattern}/**")
    found = {name for each in patterns for name in glob.iglob(each, root_dir=root, recursive=True)}  # noqa: PTH207
    return (PurePath(name).as_posix() for name in found if not (root / name).is_dir())


def _starts_like(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    if not pattern or not parts:
        return not pattern
    if pattern[0] == "**":
        return _starts_like(parts, pattern[1:]) or _starts_like(parts[1:], pattern)
    return fnmatchcase(parts[0], pattern[0]) and _starts_like(parts[1:], pattern[1:])


def _check(location: AnyPath, root: AnyPath, names: Sequence[str]) -> None:
    extensions = {known_format(name): extension_of(name) for name in names}
    if not names:
        if isinstance(location, Path) and location.is_dir():
            raise InputError(f"{location}: the folder holds no table")
        shown = without_secrets(str(location))
        raise InputError(f"{shown}: no table matches" if root != location else f"{shown}: no such file")
    if "parquet" in extensions:
        parts = [name for name in names if known_format(name) == "parquet"]
        _refuse_logged(location, {root / min(parts), root / max(parts)})
    if len(extensions) > 1:
        first, second, *_ = sorted(extensions.values())
        raise InputError(f"{location} holds both {first} and {second} files; pick one kind, as in *{first}")


def _refuse_logged(location: AnyPath, files: set[AnyPath]) -> None:
    folders = {folder for file in files for folder in _ancestors(file.absolute()) if "=" not in folder.name}
    tables = ["a DuckLake table" for file in files if file.name.startswith("ducklake-")]
    for folder in folders:
        with suppress(OSError):  # A user may be allowed to list only their own part of a bucket.
            tables += [table for log, table in _LOGS.items() if next(_matches(folder, log), None)]
    if tables:
        raise InputError(
            f"{location} belongs to {tables[0]}, whose folder also holds removed rows; "
            "export the table, or name its live files one by one"
        )


def _ancestors(location: AnyPath) -> Iterator[AnyPath]:
    while location != location.parent:
        yield (location := location.parent)


def _keys(name: str) -> Keys:
    pairs = (folder.partition("=") for folder in name.split("/")[:-1])
    return {
        unquote(key): None if value == _EMPTY_KEY else unquote(value)
        for key, equals, value in pairs
        if equals
    }
