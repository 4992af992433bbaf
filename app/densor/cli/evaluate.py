"""densor evaluate"""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Option

from densor.cli.options import (
    DEFAULT_REGISTRY,
    DataArgument,
    DeviceOption,
    HistoryOption,
    HistoryQueryOption,
    LabelOption,
    ModelArgument,
    QueryOption,
    RegistryOption,
    optional_source,
)
from densor.schemas.errors import InputError

if TYPE_CHECKING:
    from densor.evaluation.figures import Figure
    from densor.evaluation.measure import Evaluation
    from densor.evaluation.report import Report

_COLOURS = ("green", "yellow", "red")


def evaluate(
    model: ModelArgument,
    data: DataArgument,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="REPORT.html", help="The page to write.")
    ] = None,
    query: QueryOption = None,
    label: LabelOption = None,
    history: HistoryOption = None,
    history_query: HistoryQueryOption = None,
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
    earlier = optional_source(history, history_query, "--history")

    with progress_bar("Evaluating", None), source.naming_files():
        from densor.evaluation.report import evaluate

        report = evaluate(stored.load(device), source, label, seed, earlier)
    with writing_to(output) as destination:
        say(f"{stored} on {report.figures.rows:,} rows of {source}", style="bold")
        _summarise(report)
        if output:
            with replacing(output) as file:
                file.write(report.html(str(stored), source.name).encode())
            say(f"Wrote {destination}")


def _summarise(report: "Report") -> None:
    from densor.cli.output import say, show_table

    for notice in report.figures.notices:
        say(notice)
    for verdict in (report.scoring, report.synthetic):
        say()
        heading, *lines = verdict.lines()
        say(heading, style=f"bold {_COLOURS[verdict.grade]}")
        for line in lines:
            say(line)
    say()
    show_table(["measure", "value (95% range)", "good"], _figures(report.figures))
    say()
    header = [
        "alpha",
        "alerts in 10,000 rows",
        *(["precision", "recall"] if report.figures.detection else []),
    ]
    show_table(header, (row[: len(header)] for row in _levels(report.figures)))


def _figures(found: "Evaluation") -> Iterator[tuple[str, str, str]]:
    from densor.evaluation.detection import USUAL_ALPHA
    from densor.evaluation.figures import percent

    if ranking := found.detection:
        yield "AUROC", _ranged(ranking.auroc), "near 1; chance is 0.5"
        yield "average precision", _ranged(ranking.average_precision), f"near 1; chance is {ranking.rate:.3f}"
    baseline = f"above {found.independent_log_likelihood.value:.3f}, that of independent columns"
    yield f"log-likelihood{found.given}", _ranged(found.log_likelihood), baseline
    flagged = _ranged(found.levels[USUAL_ALPHA].false_alarms, percent)
    yield f"normal rows flagged at {USUAL_ALPHA}", flagged, f"near {USUAL_ALPHA:.0%}"
    yield "classifier test (AUC)", _ranged(found.separation), "near 0.5"
    yield "copying test", _ranged(found.copying, percent), "near 50%"


def _levels(found: "Evaluation") -> Iterator[tuple[object, ...]]:
    from densor.evaluation.figures import percent

    for alpha, level in found.levels.items():
        alerts = _ranged(level.alerts, "{:,.0f}".format)
        yield alpha, alerts, _ranged(level.precision, percent), _ranged(level.recall, percent)


def _ranged(figure: "Figure | None", text: Callable[[float], str] = "{:.3f}".format) -> str:
    return "{} ({} to {})".format(*map(text, figure)) if figure else "n/a"
