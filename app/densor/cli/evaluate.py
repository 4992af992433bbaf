"""densor evaluate"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Option

from densor.cli.options import (
    DEFAULT_REGISTRY,
    DataArgument,
    DeviceOption,
    LabelOption,
    ModelArgument,
    QueryOption,
    RegistryOption,
)
from densor.schemas.errors import InputError

if TYPE_CHECKING:
    from densor.evaluation.measure import Evaluation


def evaluate(
    model: ModelArgument,
    data: DataArgument,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="REPORT.html", help="The page to write.")
    ] = None,
    query: QueryOption = None,
    label: LabelOption = None,
    seed: Annotated[int, Option(min=0, max=2**32 - 1, metavar="N", help="For the synthetic rows.")] = 0,
    registry: RegistryOption = DEFAULT_REGISTRY,
    device: DeviceOption = "auto",
) -> None:
    """Measure a model on rows it was not trained on, and write a report."""
    from densor.cli.output import progress_bar, say, writing_to
    from densor.registry.store import Registry
    from densor.tables.io.addresses import STANDARD_STREAM, locate
    from densor.tables.io.sources import Source
    from densor.tables.io.writing import replacing

    if output and output != STANDARD_STREAM and not locate(output).name.lower().endswith((".html", ".htm")):
        raise InputError(f"{output}: the report is a web page; end its name in .html")
    stored, source = Registry(registry).resolve(model), Source(*data, query=query)

    with progress_bar("Evaluating", None), source.naming_files():
        from densor.evaluation import measure, report

        evaluation = measure.evaluate(stored.load(device), source, label, seed)
    with writing_to(output) as destination:
        say(f"{stored} on {evaluation.rows:,} rows of {source}", style="bold")
        _summarise(evaluation)
        if output:
            with replacing(output) as file:
                file.write(report.render(evaluation, str(stored), source.name).encode())
            say(f"Wrote {destination}")


def _summarise(evaluation: "Evaluation") -> None:
    from densor.cli.output import say, show_table
    from densor.evaluation.report import percent

    for notice in evaluation.notices:
        say(notice, style="yellow")
    show_table(["measure", "value", "compare with"], _figures(evaluation))
    if found := evaluation.detection:
        say()
        say(f"{found.anomalies:,} anomalies in {found.rows:,} labelled rows", style="bold")
        say(f"AUROC {found.auroc:.3f}, average precision {found.average_precision:.3f}")
        rows = [
            (t.alpha, f"{t.flagged:,}", percent(t.precision), percent(t.recall)) for t in found.thresholds
        ]
        show_table(["alpha", "flagged", "precision", "recall"], rows)


def _figures(evaluation: "Evaluation") -> Iterator[tuple[str, str, str]]:
    from densor.evaluation.report import percent

    baseline = f"{evaluation.independent_log_likelihood:.3f} for independent columns"
    yield "log-likelihood", f"{evaluation.log_likelihood:.3f}", baseline
    for level in evaluation.calibration.flagged:
        yield f"normal rows flagged at {level.alpha}", percent(level.share), percent(level.alpha)
    yield "classifier test (AUC)", f"{evaluation.separation_auc:.3f}", "0.5 for perfect synthetic rows"
    yield "copying test", percent(evaluation.card.metrics.get("nearer_training")), "50% for no copying"
