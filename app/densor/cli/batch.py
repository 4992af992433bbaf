"""`densor score` and `densor sample`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from densor.cli.options import (
    DEFAULT_REGISTRY,
    DataArgument,
    DeviceOption,
    ModelArgument,
    OutputOption,
    RegistryOption,
)
from densor.schemas.choices import Device
from densor.schemas.errors import DensorError

if TYPE_CHECKING:
    from densor.batch.jobs import Job, Totals
    from densor.registry.version import StoredVersion

SchedulerOption = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster. OUT is then a folder of Parquet.")
]


def score(
    model: ModelArgument,
    data: DataArgument,
    output: OutputOption,
    alpha: Annotated[float, Option(help="A p-value up to this is an anomaly.")] = 0.01,
    explain: Annotated[bool, Option("--explain", help="Add unseen, and reasons for anomalies.")] = False,
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Pass on a column that the model does not know.")
    ] = None,
    prefix: Annotated[str, Option(help="Put this before the names of the new columns.")] = "",
    scheduler: SchedulerOption = None,
    device: DeviceOption = "auto",
    registry: RegistryOption = DEFAULT_REGISTRY,
) -> None:
    """Write a file's rows with log_prob, p_value, risk and anomaly added."""
    from densor.cli.output import say
    from densor.registry.store import Registry
    from densor.schemas.api import ScoreOptions
    from densor.schemas.validation import checked

    checked(ScoreOptions, alpha=alpha)
    stored = Registry(registry).resolve(model)

    from densor.batch.jobs import ScoreJob

    job = ScoreJob(data, alpha, explain, tuple(keep or ()), prefix)
    totals = _run(job, stored, device, output, scheduler)
    if totals.missing:
        say(f"Not in the file, so treated as unobserved: {_listed(sorted(totals.missing))}.", "yellow")
    if totals.unseen:
        counts = [f"{rows:,} in {name}" for name, rows in totals.unseen.most_common()]
        say(f"Values that were rare or absent in training: {_listed(counts)}.", "yellow")
    share = totals.anomalies / max(1, totals.rows)
    say(
        f"Scored {totals.rows:,} rows with {stored} into {output}. "
        f"Anomalies at alpha {alpha:g}: {totals.anomalies:,} ({share:.2%})."
    )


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
    from densor.cli.output import say
    from densor.registry.store import Registry
    from densor.schemas.api import SampleRequest
    from densor.schemas.validation import checked

    checked(SampleRequest, seed=seed)
    stored = Registry(registry).resolve(model)
    wanted = parse_conditions(stored.table(), given or [], rule or [], conditions, unrestricted)

    from densor.batch.jobs import SampleJob
    from densor.queries.sample import new_seed

    job = SampleJob(n, new_seed() if seed is None else seed, wanted)
    _run(job, stored, device, output, scheduler)
    say(f"Drew {n:,} records from {stored} into {output} with --seed {job.seed}.")


def _listed(items: list[str], most: int = 10) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def _run(
    job: "Job", stored: "StoredVersion", device: Device, output: Path, scheduler: str | None
) -> "Totals":
    from importlib.util import find_spec

    from densor.batch.jobs import Totals
    from densor.batch.local import write_counted
    from densor.cli.output import errors, progress_bar

    totals = Totals()
    with progress_bar(str(stored), job.estimate_rows() if errors.is_terminal else None) as update:

        def report(done: Totals) -> None:
            totals.add(done)
            update(completed=totals.rows, note=f"{totals.rows:,} rows")

        if scheduler is None:
            write_counted(job.whole(stored.load(device)), output, report)
        elif find_spec("distributed"):
            from densor.batch import cluster

            cluster.run(job, stored, device, output, scheduler, report)
        else:
            raise DensorError("--scheduler needs Dask: install Densor with its `dask` extra")
    return totals
