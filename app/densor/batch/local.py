"""Runs a job in this process."""

from collections.abc import Callable, Iterable, Iterator

import polars as pl

from densor.batch.jobs import Batches, Job
from densor.batch.overlap import one_ahead
from densor.batch.totals import Totals
from densor.registry.version import StoredVersion
from densor.schemas.choices import Device
from densor.tables.io.addresses import Address
from densor.tables.io.writing import check_output, write_batches

OnProgress = Callable[[Totals], None]


def run(job: Job, stored: StoredVersion, device: Device, output: Address, report: OnProgress) -> None:
    check_output(output, job.files)
    with job.whole(stored.load(device)) as batches:
        write_counted(batches, output, report)


def write_counted(batches: Batches, output: Address, report: OnProgress) -> None:
    """Writes a job's batches, and reports each."""

    def counted(made: Iterable[tuple[pl.DataFrame, Totals]]) -> Iterator[pl.DataFrame]:
        for frame, totals in made:
            yield frame
            report(totals)

    with one_ahead(batches) as made:
        write_batches(counted(made), output)
