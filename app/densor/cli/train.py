"""`densor train`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from densor.cli.options import (
    DEFAULT_REGISTRY,
    DataArgument,
    DeviceOption,
    EntityOption,
    IgnoreOption,
    LabelDelayOption,
    LabelOption,
    MaxTimeOption,
    NormalOption,
    QueryOption,
    RegistryOption,
    SeedOption,
    TimeOption,
    TimezoneOption,
    TypeOption,
    only_given,
    optional_source,
    pairs,
)
from densor.schemas.choices import Family
from densor.schemas.errors import NotFoundError

if TYPE_CHECKING:
    from densor.model import Model
    from densor.registry.store import Registry, StoredVersion
    from densor.schemas.options import TrainOptions
    from densor.tables.table import Table
    from densor.training.fit import Progress


def train(
    data: DataArgument,
    name: Annotated[str, Option("--name", metavar="NAME", help="The name to register the model under.")],
    query: QueryOption = None,
    family: Annotated[Family | None, Option(help="[default: made]")] = None,
    valid: Annotated[
        str | None, Option(metavar="DATA", help="Validate on these rows, not on a share of the others.")
    ] = None,
    valid_query: Annotated[str | None, Option(metavar="SQL", help="If --valid is a database.")] = None,
    recipe: Annotated[Path | None, Option(metavar="FILE.toml", help="Options and network sizes.")] = None,
    seed: SeedOption = None,
    max_time: MaxTimeOption = None,
    ignore: IgnoreOption = None,
    types: TypeOption = None,
    normal: NormalOption = None,
    label: LabelOption = None,
    entity: EntityOption = None,
    time: TimeOption = None,
    label_delay: LabelDelayOption = None,
    timezone: TimezoneOption = None,
    promote: Annotated[bool, Option("--promote", help="Make the new version live.")] = False,
    fresh: Annotated[bool, Option("--fresh", help="Inherit nothing from the live version.")] = False,
    device: DeviceOption = "auto",
    registry: RegistryOption = DEFAULT_REGISTRY,
) -> None:
    """Learn a table and register the model.

    Training a name again inherits its live version's column kinds and options.
    """
    from densor.cli.output import say
    from densor.cli.summaries import as_flags, show_columns, show_results, suggest_entities
    from densor.registry.store import Registry, check_name
    from densor.schemas.options import TrainOptions
    from densor.schemas.validation import checked
    from densor.tables.io.sources import Source
    from densor.training.inheritance import Predecessor, layered
    from densor.training.recipes import load_recipe

    check_name(name)
    store, source = Registry(registry), Source(*data, query=query)
    held_out = optional_source([valid] if valid else None, valid_query, "--valid")
    store.names()  # A registry that is down should not cost the user a training run.
    live = None if fresh else _live_version(store, name)
    frame = source.read()
    given = only_given(
        family=family,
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
        device=None if device == "auto" else device,
    )
    options = layered(load_recipe(recipe) if recipe else TrainOptions(), checked(TrainOptions, **given))
    say(f"Read {frame.height:,} rows from {source}.")

    def on_table(table: "Table", used: TrainOptions) -> None:
        if live:
            say(f"Inheriting column kinds and options from {live}; --fresh would not. Using {as_flags(used)}")
        show_columns(table)
        suggest_entities(table, frame)

    inherit = live and Predecessor(live.card().options, live.table())
    model = fit_with_progress(frame, options, valid=held_out, inherit=inherit, on_table=on_table)
    show_results(model.card)
    _register(store, name, model, promote)


def _live_version(store: "Registry", name: str) -> "StoredVersion | None":
    try:
        return store.resolve(name)
    except NotFoundError:
        return None


def fit_with_progress(data: Any, options: "TrainOptions", **arguments: Any) -> "Model":
    from densor.cli.output import progress_bar, say
    from densor.evaluation.fit_check import fit_findings
    from densor.training.fit import fit

    with progress_bar("Training", 1) as update:

        def on_progress(progress: "Progress") -> None:
            update(completed=progress.fraction)
            if progress.valid_log_prob is not None:
                update(note=f"held-out log-likelihood {progress.valid_log_prob:.3f}")

        model = fit(data, options, on_progress=on_progress, **arguments)
    for finding in fit_findings(model):
        say(str(finding), "yellow")
    return model


def _register(store: "Registry", name: str, model: "Model", promote: bool) -> None:
    from densor.cli.output import say

    stored = store.register(name, model)
    say(f"Registered {stored} in {store.root}.")
    if promote:
        stored = store.promote(str(stored))
    if stored.live:
        say(f"{stored} is live.")
    else:
        say(f"{store.resolve(name)} is still live. To switch: densor models promote {stored}")
