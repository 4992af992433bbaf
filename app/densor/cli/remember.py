"""`densor remember`."""

from densor.cli.options import (
    DEFAULT_REGISTRY,
    DataArgument,
    HistoryUrlOption,
    ModelArgument,
    QueryOption,
    RegistryOption,
    only_given,
)


def remember(
    model: ModelArgument,
    data: DataArgument,
    query: QueryOption = None,
    history_url: HistoryUrlOption = None,
    registry: RegistryOption = DEFAULT_REGISTRY,
) -> None:
    """Load past events into the history that `densor serve` keeps. The server may be running."""
    from densor.cli.output import progress_bar, say
    from densor.history.live import LiveHistory
    from densor.history.memory import Memory
    from densor.history.reading import check_has_events, events_in
    from densor.registry.store import Registry
    from densor.schemas.settings import Settings
    from densor.schemas.validation import checked
    from densor.tables.io.sources import Source

    settings = checked(Settings, registry=registry, **only_given(history_url=history_url))
    stored, source = Registry(registry).resolve(model), Source(*data, query=query)
    check_has_events(table := stored.table(), source)
    history, kept = LiveHistory(Memory(settings), stored.name, table), 0
    with progress_bar(stored.name, source.estimate_rows()) as update:
        for log in events_in(history.recorder, source):
            kept += int(history.keep(log).sum())
            update(advance=len(log))
    say(f"Remembered {kept:,} events for {stored.name}.")
