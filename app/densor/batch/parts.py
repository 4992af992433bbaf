"""The output of a cluster: a folder of Parquet parts, which replaces only an earlier output."""

import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from densor.schemas.errors import InputError
from densor.tables.io.addresses import STANDARD_STREAM, Address, AnyPath, locate
from densor.tables.io.s3 import S3Path
from densor.tables.io.writing import partial_beside

_PART = re.compile(r"(_draft-\w+/)?part-\d{6}\.parquet")


def part_name(index: int) -> str:
    return f"part-{index:06}.parquet"


def replacing_folder(address: Address) -> AbstractContextManager[AnyPath]:
    """A draft folder, whose parts take the address if the block ends well."""
    location = locate(address).absolute()
    if address == STANDARD_STREAM or Path(location.name).suffix.lower() not in ("", ".parquet"):
        raise InputError(
            f"on Dask the output is a folder of Parquet files, which {location.name} does not name"
        )
    return _on_disk(location) if isinstance(location, Path) else _in_bucket(location)


def _check_is_ours(location: AnyPath, names: Iterable[str]) -> None:
    if location.is_file() or not all(map(_PART.fullmatch, names)):
        raise InputError(f"{location} exists and is not an earlier output; name a new folder")


@contextmanager
def _on_disk(path: Path) -> Iterator[AnyPath]:
    _check_is_ours(path, (part.name for part in path.glob("*")))
    draft, old = partial_beside(path), partial_beside(path)
    draft.mkdir(parents=True)
    try:
        yield draft
        if path.exists():
            shutil.copymode(path, draft)
            path.rename(old)
        draft.rename(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    shutil.rmtree(old, ignore_errors=True)


@contextmanager
def _in_bucket(folder: S3Path) -> Iterator[AnyPath]:
    """A bucket has no renaming, so the finished parts are copied into place one by one."""
    _check_is_ours(folder, old := set(folder.keys()))
    draft = folder / f"_draft-{secrets.token_hex(4)}"
    try:
        yield draft
        for name in (new := set(draft.keys())):
            (draft / name).copy_to(folder / name)
        for name in old - new:
            (folder / name).unlink()
    finally:
        with suppress(OSError):
            for name in list(draft.keys()):
                (draft / name).unlink()
