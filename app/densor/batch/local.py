"""Runs a job in this process."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import polars as pl

from densor.batch.jobs import Batches, Job
from densor.tables.writing import write_batches

Report = Callable[[Counter[str]], object]
"""Told what each finished stretch of a job held: `rows`, and `anomalies` among them."""


def write_counted(job: Job, batches: Batches, output: Path, report: Report) -> None:
    def counted() -> Iterator[pl.DataFrame]:
        for batch in batches:
            yield batch
            report(job.count(batch))

    write_batches(counted(), output)
