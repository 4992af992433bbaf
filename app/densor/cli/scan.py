"""`densor scan`."""

import math
import textwrap
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from densor.cli.options import (
    AlphaOption,
    DataArgument,
    DeviceOption,
    EntityOption,
    HistoryOption,
    HistoryQueryOption,
    IgnoreOption,
    LabelDelayOption,
    LabelOption,
    MaxTimeOption,
    NormalOption,
    QueryOption,
    SeedOption,
    TimeOption,
    TimezoneOption,
    TypeOption,
    only_given,
    optional_source,
    pairs,
)

if TYPE_CHECKING:
    import polars as pl

    from densor.tables.table import Table

MOST_REASONS, MOST_NAMES = 3, 3
RECORD_CHARACTERS = 200


def scan(
    data: DataArgument,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="OUT", help="Also write every row, with its scores.")
    ] = None,
    query: QueryOption = None,
    top: Annotated[int, Option(metavar="N", help="How many rows to show.")] = 20,
    alpha: AlphaOption = 0.01,
    seed: SeedOption = None,
    max_time: MaxTimeOption = None,
    ignore: IgnoreOption = None,
    types: TypeOption = None,
    normal: NormalOption = None,
    label: LabelOption = None,
    entity: EntityOption = None,
    time: TimeOption = None,
    label_delay: LabelDelayOption = None,
    history: HistoryOption = None,
    history_query: HistoryQueryOption = None,
    timezone: TimezoneOption = None,
    device: DeviceOption = "auto",
) -> None:
    """Learn a table and show its most unusual rows, with the reasons. No model is kept."""
    from densor.cli.output import say, writing_to
    from densor.cli.summaries import show_left_out, suggest_entities
    from densor.cli.train import fit_with_progress
    from densor.schemas.api import UnusualRequest
    from densor.schemas.errors import InputError
    from densor.schemas.options import TrainOptions
    from densor.schemas.validation import checked
    from densor.tables.io.sources import Source
    from densor.tables.io.writing import check_output, write_batches

    checked(UnusualRequest, records=[], top=top, alpha=alpha)
    source, earlier = Source(*data, query=query), optional_source(history, history_query, "--history")
    if earlier and not entity:
        raise InputError("--history is for events; name their --entity too")
    with writing_to(output) as destination:
        if output:
            check_output(output, source.files)
        frame = source.read()
        say(f"Read {frame.height:,} rows from {source}.")
        given = only_given(
            seed=seed,
            max_time=max_time,
            ignore=ignore,
            types=pairs(types, "--type", frame.columns),
            normal=pairs(normal, "--normal", frame.columns),
            label=label,
            entity=entity,
            time=time,
            label_delay=label_delay,
            timezone=timezone,
        )

        def on_table(table: "Table", _: TrainOptions) -> None:
            show_left_out(table)
            suggest_entities(table, frame)

        model = fit_with_progress(frame, checked(TrainOptions, device=device, **given), on_table=on_table)

        from densor.batch.review import beside, labelled_rows, review

        scores = review(model, frame, top, alpha, earlier)
        _show_queue(model.table, frame, scores)
        if labelled := labelled_rows(model, frame).sum():
            say(f"The {labelled:,} rows that are labelled already are not listed.")
        say(
            f"Risk 2 is as rare as 1 row in 100, and risk 3 as 1 in 1,000. Among {frame.height:,} rows, "
            f"chance alone reaches about {math.log10(frame.height):.1f}."
        )
        if output:
            write_batches([beside(frame, scores)], output)
            flagged = scores["anomaly"].sum()
            say(f"Anomalies at alpha {alpha:g}: {flagged:,}.")
            say(f"Wrote every row with its scores to {destination}.")


def _show_queue(table: "Table", frame: "pl.DataFrame", scores: "pl.DataFrame") -> None:
    """Each row is named by its place, counted from 1, and by the columns that tell rows apart.

    Its values follow, since a reason speaks of the rest of the record.
    """
    from densor.cli.output import say

    keys = [column.name for column in table.left_out if column.kind == "id"][:1]
    names = [*keys, *table.entities] or [c.name for c in table.left_out if c.kind == "personal"][:1]
    modelled = [frame.columns[place] for place in table.places_of(frame.columns)]
    for entry in scores.with_row_index("row").drop_nulls("rank").sort("rank").iter_rows(named=True):
        values = [f"{name} {frame[entry['row'], name]}" for name in names[:MOST_NAMES]]
        say()
        say(
            f"{entry['rank']}. Row {entry['row'] + 1:,}{''.join(f', {v}' for v in values)}: {_rarity(entry)}",
            "bold",
        )
        record = (f"{name}={_shown(frame[entry['row'], name])}" for name in modelled)
        say(f"   {textwrap.shorten(', '.join(record), RECORD_CHARACTERS, placeholder=' ...')}", "dim")
        texts = [reason["text"] for reason in entry["reasons"][:MOST_REASONS]]
        for text in texts or ["No one value stands out: it is unusual as a whole."]:
            say(f"   {text}")
    say()


def _shown(value: object) -> str:
    return "" if value is None else str(value).strip()


def _rarity(entry: dict[str, Any]) -> str:
    chance = f", {entry['probability']:.0%} likely to be labelled" if "probability" in entry else ""
    alike = f", and {entry['look_alikes']:,} more like it" if entry["look_alikes"] else ""
    return f"risk {entry['risk']:.1f}{chance}{alike}"
