"""What commands print. Results go to standard output, progress and errors to standard error.

Names and values come from users' files, so they are never read as markup or terminal codes.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Protocol

from rich import progress
from rich.console import Console
from rich.table import Table

console = Console(markup=False, highlight=False, emoji=False)
errors = Console(markup=False, highlight=False, emoji=False, stderr=True)


class Update(Protocol):
    def __call__(self, *, completed: float = ..., advance: float = ..., note: str = ...) -> None: ...


def say(line: str = "", style: str | None = None) -> None:
    console.print(printable(line), style=style, soft_wrap=True)


@contextmanager
def writing_to(output: str | None) -> Iterator[str]:
    """Gives the output's name for messages. If it is standard output, they all go to standard error."""
    console.stderr = output == "-"
    try:
        yield "standard output" if console.stderr else str(output)
    finally:
        console.stderr = False


def complain(line: str) -> None:
    errors.print(printable(f"error: {line}"), style="red", soft_wrap=True)


def show_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    table = Table(box=None, pad_edge=False)
    for title in header:
        table.add_column(title, overflow="fold")
    for row in rows:
        table.add_row(*(printable(str(cell)) for cell in row))
    # A log has no edge to wrap at.
    wide = Console(markup=False, emoji=False, width=200, stderr=console.stderr)
    (console if console.is_terminal else wide).print(table)


def printable(text: str) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


@contextmanager
def progress_bar(title: str, total: float | None) -> Iterator[Update]:
    """Shown on a terminal only, and gone when the work is done."""
    columns = (
        progress.TextColumn(title, markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.fields[note]}", markup=False),
    )
    with progress.Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal) as bar:
        yield partial(bar.update, bar.add_task(title, total=total, note=""))
