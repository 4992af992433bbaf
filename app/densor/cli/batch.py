"""`densor score`, `densor impute` and `densor sample`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from densor.cli.options import (
    DEFAULT_REGISTRY,
    AlphaOption,
    DataArgument,
    DeviceOption,
    HistoryOption,
    HistoryQueryOption,
    ModelArgument,
    OutputOption,
    QueryOption,
    RegistryOption,
    optional_source,
)
from densor.schemas.choices import Device

if TYPE_CHECKING:
    from densor.batch.jobs import Job
    from densor.batch.totals import Totals
    from densor.registry.version import StoredVersion

SchedulerOption = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster. OUT is then a folder of Parquet.")
]


def score(
    model: ModelArgument,
    data: DataArgument,
    output: OutputOption,
    query: QueryOption = None,
    history: HistoryOption = None,
    history_query: HistoryQueryOption = None,
    alpha: AlphaOption = 0.01,
    explain: Annotated[bool, Option("--explain", help="Add unseen, and reasons for anomalies.")] = False,
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Pass on a column without the model seeing it.")
    ] = None,
    prefix: Annotated[str, Option(help="Put this before the names of the new columns.")] = "",
    scheduler: SchedulerOption = None,
    device: DeviceOption = "auto",
    registry: RegistryOption = DEFAULT_REGISTRY,
) -> None:
    """Write the rows with log_prob, p_value, risk and anomaly added."""
    from densor.cli.output import say, writing_to
    from densor.registry.store import Registry
    from densor.schemas.api import ScoreOptions
    from densor.schemas.validation import checked
    from densor.tables.io.sources import Source

    checked(ScoreOptions, alpha=alpha)
    stored, source = Registry(registry).resolve(model), Source(*data, query=query)
    earlier = optional_source(history, history_query, "--history")

    from densor.batch.jobs import RowJob
    from densor.batch.scoring import AddScores

    with writing_to(output) as destination:
        job = RowJob(source, AddScores(alpha, explain, prefix), tuple(keep or ()), earlier)
        totals = run_job(job, stored, device, output, scheduler)
        share = totals.anomalies / max(1, totals.rows)
        say(
            f"Scored {totals.rows:,} rows with {stored} into {destination}. "
            f"Anomalies at alpha {alpha:g}: {totals.anomalies:,} ({share:.2%})."
        )


def impute(
    model: ModelArgument,
    data: DataArgument,
    output: OutputOption,
    query: QueryOption = None,
    seed: Annotated[int | None, Option(help="Draw the values. Each seed gives another imputation.")] = None,
    history: HistoryOption = None,
    history_query: HistoryQueryOption = None,
    scheduler: SchedulerOption = None,
    device: DeviceOption = "auto",
    registry: RegistryOption = DEFAULT_REGISTRY,
) -> None:
    """Write the rows with their empty cells filled, by the likeliest label and the median."""
    from densor.cli.output import say, writing_to
    from densor.registry.store import Registry
    from densor.schemas.api import SampleRequest
    from densor.schemas.validation import checked
    from densor.tables.io.sources import Source

    checked(SampleRequest, seed=seed)
    stored, source = Registry(registry).resolve(model), Source(*data, query=query)
    earlier = optional_source(history, history_query, "--history")

    from densor.batch.imputing import FillCells
    from densor.batch.jobs import RowJob

    with writing_to(output) as destination:
        totals = run_job(RowJob(source, FillCells(seed), history=earlier), stored, device, output, scheduler)
        say(f"Filled {totals.filled:,} cells in {totals.rows:,} rows with {stored}, into {destination}.")


def sample(
    model: ModelArgument,
    n: Annotated[int, Option("-n", min=1, metavar="N", help="How many records.")],
    output: OutputOption,
    seed: Annotated[int | None, Option(help="The same seed gives the same records.")] = None,
    given: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN=VALUE",
            help="A value, a range as LOW..HIGH, or nothing for an empty cell. Repeat a column for a set.",
        ),
    ] = None,
    rule: Annotated[
        list[str] | None, Option(metavar="'A <= B'", help="A comparison that every record must pass.")
    ] = None,
    conditions: Annotated[
        Path | None, Option(metavar="FILE.json", help="given, rules and restrict, as /sample takes them.")
    ] = None,
    unrestricted: Annotated[
        bool, Option("--no-restrict", help="Allow values outside the ranges and orders seen in training.")
    ] = False,
    scheduler: SchedulerOption = None,
    device: DeviceOption = "auto",
    registry: RegistryOption = DEFAULT_REGISTRY,
) -> None:
    """Write synthetic records."""
    from densor.cli.conditions import parse_conditions
    from densor.cli.output import say, writing_to
    from densor.registry.store import Registry
    from densor.schemas.api import SampleRequest
    from densor.schemas.validation import checked

    checked(SampleRequest, seed=seed)
    stored = Registry(registry).resolve(model)
    wanted = parse_conditions(stored.table(), given or [], rule or [], conditions, unrestricted)

    from densor.batch.jobs import SampleJob
    from densor.queries.sample import new_seed

    job = SampleJob(n, new_seed() if seed is None else seed, wanted)
    with writing_to(output) as destination:
        run_job(job, stored, device, output, scheduler)
        say(f"Drew {n:,} records from {stored} into {destination} with --seed {job.seed}.")


def run_job(
    job: "Job", stored: "StoredVersion", device: Device, output: str, scheduler: str | None
) -> "Totals":
    """Writes a job's rows under a progress bar, and then says what the user should know about the input."""
    from densor.batch import local
    from densor.batch.totals import Totals
    from densor.cli.output import errors, progress_bar, say
    from densor.tables.io.extras import require

    totals = Totals()
    with progress_bar(str(stored), job.estimate_rows() if errors.is_terminal else None) as update:

        def report(done: Totals) -> None:
            totals.add(done)
            update(completed=totals.rows, note=f"{totals.rows:,} rows")

        if scheduler is None:
            local.run(job, stored, device, output, report)
        else:
            require("distributed", "dask", "--scheduler")
            from densor.batch import cluster

            cluster.run(job, stored, device, output, scheduler, report)
    for notice in totals.notices():
        say(notice, "yellow")
    return totals
