"""Runs a job on Dask. The workers must see the registry, the data and the output at the same addresses."""

from functools import lru_cache
from pathlib import Path

from distributed import Client, KilledWorker, as_completed

from densor.batch.jobs import Job, Task
from densor.batch.local import OnProgress, write_counted
from densor.batch.parts import part_name, replacing_folder
from densor.batch.totals import Totals
from densor.engine.threads import set_threads
from densor.model import Model
from densor.registry.version import StoredVersion
from densor.schemas.choices import Device
from densor.schemas.errors import DensorError, InputError, RegistryError
from densor.tables.io.addresses import Address, AnyPath

_CONNECT_SECONDS = 10


def run(
    job: Job, stored: StoredVersion, device: Device, output: Address, scheduler: str, report: OnProgress
) -> None:
    """Writes a folder of Parquet parts, one for each task, whose names keep the order of the rows."""
    table, version = stored.table(), (stored.path.absolute(), stored.digest, device)
    with replacing_folder(output) as folder, _connect(scheduler) as client, job.tasks(table, folder) as tasks:
        futures = [
            client.submit(_run_task, task, version, folder / part_name(index), pure=False)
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


def _run_task(task: Task, version: tuple[AnyPath, str, Device], output: AnyPath) -> Totals:
    batches = task(_load(*version))
    # Another task may have failed while this one waited, and the folder must then stay removed.
    if isinstance(output, Path) and not output.parent.is_dir():
        raise InputError(f"a Dask worker cannot see {output.parent.parent}; use a shared file system")
    totals = Totals()
    write_counted(batches, output, totals.add)
    return totals


@lru_cache(maxsize=1)
def _load(path: AnyPath, digest: str, device: Device) -> Model:
    set_threads(1)  # Dask already runs a task on each core.
    if (stored := StoredVersion.open(path, live=False)).digest != digest:
        raise RegistryError(f"a Dask worker finds another model at {path}")
    return stored.load(device)
