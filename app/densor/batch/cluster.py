"""Runs a job on Dask. The workers must see the registry, the data and the output at the same paths."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from distributed import Client, KilledWorker, as_completed

from densor.batch.jobs import Job, Task, Totals
from densor.batch.local import Report, write_counted
from densor.engine.threads import set_threads
from densor.model import Model
from densor.registry.version import StoredVersion
from densor.schemas.choices import Device
from densor.schemas.errors import DensorError, InputError, RegistryError
from densor.tables.io.writing import partial_beside

_CONNECT_SECONDS = 10
_PART = re.compile(r"part-\d{6}\.parquet")


def run(
    job: Job, stored: StoredVersion, device: Device, output: Path, scheduler: str, report: Report
) -> None:
    """Writes a folder of Parquet parts, one for each task, whose names keep the order of the rows."""
    tasks, version = job.tasks(), (stored.path.absolute(), stored.digest, device)
    with _replacing_folder(output.absolute()) as folder, _connect(scheduler) as client:
        futures = [
            client.submit(_run_task, task, version, folder / f"part-{index:06}.parquet", pure=False)
            for index, task in enumerate(tasks)
        ]
        try:
            for future in as_completed(futures, loop=client.loop):
                report(future.result())
        except KilledWorker as error:
            raise DensorError("Dask workers kept dying; give each thread at least 1 GB") from error


def _connect(scheduler: str) -> Client:
    try:
        return Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise DensorError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from error


def _run_task(task: Task, version: tuple[Path, str, Device], output: Path) -> Totals:
    batches = task(_load(*version))
    # Another task may have failed while this one waited, and the folder must then stay removed.
    if not output.parent.is_dir():
        raise InputError(f"a Dask worker cannot see {output.parent.parent}; use a shared file system")
    totals = Totals()
    write_counted(batches, output, totals.add)
    return totals


@lru_cache(maxsize=1)
def _load(path: Path, digest: str, device: Device) -> Model:
    set_threads(1)  # Dask already runs a task on each core.
    if (stored := StoredVersion.open(path, live=False)).digest != digest:
        raise RegistryError(f"a Dask worker finds another model at {path}")
    return stored.load(device)


@contextmanager
def _replacing_folder(path: Path) -> Iterator[Path]:
    """A new folder that takes the place of `path` if the block ends well. It replaces only our own parts."""
    if path.suffix.lower() not in ("", ".parquet"):
        raise InputError(f"on Dask the output is a folder of Parquet files, which {path.name} does not name")
    if path.exists() and not (path.is_dir() and all(_PART.fullmatch(part.name) for part in path.iterdir())):
        raise InputError(f"{path} exists and is not an earlier output; name a new folder")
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
