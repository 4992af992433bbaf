"""Models and registries, in short form for a terminal."""

import shlex
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from densor.cli.output import say, show_table
from densor.registry.store import Listing, Registry, StoredVersion
from densor.schemas.card import Card
from densor.schemas.errors import RegistryError
from densor.schemas.options import TrainOptions

if TYPE_CHECKING:
    import polars as pl

    from densor.tables.table import Table

MOST_COLUMNS = 200
MOST_LABELS = 3
MOST_ORDERS = 10
MOST_CHARACTERS = 32


def show_columns(table: "Table") -> None:
    columns = table.describe()
    say()
    show_table(
        ("column", "kind", "values", "why"),
        ((c["name"], c["kind"], ", ".join(_values(c)), c["reason"]) for c in columns[:MOST_COLUMNS]),
    )
    if len(columns) > MOST_COLUMNS:
        say(f"and {len(columns) - MOST_COLUMNS:,} more columns")
    show_left_out(table)
    facts = [(fact["text"], _share(fact["share"])) for fact in table.describe_facts()]
    # Other orders come about by chance too often to be worth a line.
    orders = [order for order in table.orders if table.columns[order.result].scale == "date"]
    if facts := facts + [(order.describe(table.columns), "every row") for order in orders[:MOST_ORDERS]]:
        say()
        show_table(("relation", "holds in"), facts)
    say()


def show_left_out(table: "Table") -> None:
    for column in table.left_out:
        say(f"Left out {column.name}: {column.reason}", "yellow")


def suggest_entities(table: "Table", frame: "pl.DataFrame") -> None:
    from densor.history.design import likely_entities

    if flags := likely_entities(table, frame):
        say(
            f"These rows look like events. To judge each against its own history, add {shlex.join(flags)}",
            "cyan",
        )


def _share(share: float) -> str:
    return "every row" if share == 1 else f"{min(share, 0.999):.1%}"


def _values(column: Mapping[str, Any]) -> Iterator[str]:
    if count := column.get("label_count"):
        labels = " | ".join(map(str, column["labels"]))
        yield labels if count <= MOST_LABELS and len(labels) <= MOST_CHARACTERS else f"{count:,} values"
    if column.get("pooled"):
        yield f"{column['pooled']:,} more pooled as rare ({100 * column['pool_share']:.3g}% of rows)"
    if column.get("min") is not None:
        yield f"{_short(column['min'])} to {_short(column['max'])}"
    if 0 < len(masses := column.get("point_masses", ())) <= MOST_LABELS:
        yield "often " + " | ".join(map(_short, masses))
    if column.get("nullable"):
        yield "some empty"


def _short(value: object) -> str:
    return f"{value:.7g}" if isinstance(value, float) else str(value)


def show_results(card: Card) -> None:
    metrics = card.metrics
    took = f" in {metrics['train_seconds']:.1f} s" if "train_seconds" in metrics else ""
    say(f"Trained {card.family} ({metrics['parameters']:,.0f} parameters) on {card.rows:,} rows{took}.")
    say(f"Held-out log-likelihood: {metrics['log_likelihood']:.3f} nats per row", "bold")
    if "bits_per_dimension" in metrics:
        say(f"Bits per dimension: {metrics['bits_per_dimension']:.3f}")
    if "nearer_training" in metrics:
        say(
            f"Copying test: {metrics['nearer_training']:.0%} of synthetic rows lie nearer training rows "
            "than held-out ones (50% means no copying)"
        )


def show_version(stored: StoredVersion) -> None:
    card = stored.card()
    say(f"{stored}{' (live)' if stored.live else ''}, created {_created(stored)} UTC", "bold")
    say(f"Options: {as_flags(card.options)}")
    show_columns(stored.table())
    show_results(card)


def show_registry(registry: Registry) -> None:
    rows = [_row(registry, listing, version) for listing in registry.list() for version in listing.versions]
    if rows:
        show_table(("version", "aliases", "family", "rows", "log-likelihood", "created (UTC)"), rows)
    else:
        say(f"No models in {registry.root}. Train one with: densor train DATA --name NAME")


def _row(registry: Registry, listing: Listing, version: int) -> tuple[str, ...]:
    aliases = ", ".join(alias for alias, target in listing.aliases.items() if target == version)
    try:
        stored = registry.open(listing, version)
        card = stored.card()
    except RegistryError:
        return f"{listing.name}@{version}", aliases, "unreadable"
    likelihood = f"{card.metrics['log_likelihood']:.3f}"
    return str(stored), aliases, card.family, f"{card.rows:,}", likelihood, _created(stored)


def _created(stored: StoredVersion) -> str:
    return f"{stored.manifest.created:%Y-%m-%d %H:%M}"


def as_flags(options: TrainOptions) -> str:
    """The options as `densor train` takes them."""
    pairs: dict[str, list[str]] = {
        "--family": [options.family],
        "--seed": [str(options.seed)] if options.seed else [],
        "--max-time": [f"{options.max_time:g}"] if options.max_time else [],
        "--ignore": list(options.ignore),
        "--type": [f"{name}={kind}" for name, kind in options.types.items()],
        "--normal": [f"{name}={value}" for name, value in options.normal.items()],
        "--label": [options.label] if options.label else [],
        "--entity": list(options.entity),
        "--time": [options.time] if options.time else [],
        "--label-delay": [options.label_delay] if options.label_delay else [],
        "--timezone": [options.timezone] if options.timezone else [],
    }
    flags = shlex.join(word for flag, values in pairs.items() for value in values for word in (flag, value))
    recipe = options.recipe.model_dump(exclude_unset=True)
    settings = [f"{name} = {value}" for table in recipe.values() for name, value in table.items()]
    return f"{flags}, and a recipe with {', '.join(settings)}" if settings else flags
