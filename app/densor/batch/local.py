"""Runs a job in this process."""

from collections.abc import Callable, Iterator
from pathlib import Path

import polars as pl

from densor.batch.jobs import Batches, Totals
from densor.batch.overlap import one_ahead
from densor.tables.io.writing import write_batches

Report = Callable[[Totals], None]


def write_counted(batches: Batches, output: Path, report: Report) -> None:
    """Writes a job's batches, and reports each."""

    def counted() -> Iterator[pl.DataFrame]:
        for frame, totals in one_ahead(batches):
            yield frame
            report(totals)

    write_batches(counted(), output)
