"""What the benchmarks share: where the data is, how things are timed, and how results are shown."""

import os
import platform
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("DENSOR_BENCHMARK_DATA", ROOT.parent / "shared" / "data"))
PEERS = ROOT / ".peers"


def interleave(calls: Mapping[str, Callable[[], object]], rounds: int = 5, seconds: float = 0.1):
    """Seconds per call for each name, once a round. Taking turns spreads any noise over all of them."""
    times = {name: [] for name in calls}
    for call in calls.values():
        call()
    for _ in range(rounds):
        for name, call in calls.items():
            count, start = 0, time.perf_counter()
            while (elapsed := time.perf_counter() - start) < seconds:
                call()
                count += 1
            times[name].append(elapsed / count)
    return times


def ratio(numerators: Sequence[float], denominators: Sequence[float]) -> str:
    """The median ratio of paired measurements, with its range."""
    ratios = [a / b for a, b in zip(numerators, denominators, strict=True)]
    return f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"


def show(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints a Markdown table, ready for the docs."""
    table = Table(*header, box=box.MARKDOWN)
    for row in rows:
        table.add_row(*map(str, row))
    console = Console(width=200, markup=False, highlight=False)
    console.print(f"{title} ({os.cpu_count()} cores, {platform.machine()})", table)
