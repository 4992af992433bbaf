"""The timing matrix: every call, through every interface, at 1, 100 and 100,000 rows.

python -m benchmarks.calls [FAMILY]... [--interfaces library http command] [--registry FOLDER]

The default family takes about three minutes, on a narrow and a wide table; `nits-conv` gets images. A call
that would take much over a second runs on fewer rows, and its time is extended from those and marked with ~.
HTTP is the Python client against one worker with its cache off. A command is timed from start to exit.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np
import polars as pl

import densor
from benchmarks.common import DATA, show
from densor.schemas.choices import Family
from densor.tables.io.arrays import from_numpy
from tests.servers import running

INTERFACES = ("library", "http", "command")
SIZES = (1, 100, 100_000)
LONGEST_SECONDS, REPEAT_SECONDS = 1.0, 0.1
MORE_FOR_COMMANDS = 4
"""So many times the rows, since their time must stand out from that of starting Python and torch."""
TRAINING_STEPS = 200
EMPTY_SHARE = 0.1


class Call(NamedTuple):
    method: Callable[[Any, pl.DataFrame], object]
    """Takes a local or a remote model, and rows. A sample takes only their number."""
    command: tuple[str, ...] = ()
    """Its arguments on the command line, if it has any."""
    prepare: Callable[[pl.DataFrame], pl.DataFrame] = lambda rows: rows


def tables(family: str) -> dict[str, pl.DataFrame]:
    if family == "nits-conv":
        patches = np.load(DATA / "images" / "bsds300_patches.npz")["valid"]
        return {"patches": from_numpy(patches.reshape(-1, 8, 8))}
    return {
        "shoppers": pl.read_csv(DATA / "tables" / "shoppers.csv.gz", infer_schema_length=None),
        "mnist": from_numpy(np.load(DATA / "anomaly" / "mnist.npz")["train"]),
    }


def calls(frame: pl.DataFrame) -> dict[str, Call]:
    whole = {
        "log_prob": Call(lambda model, rows: model.log_prob(rows)),
        "score": Call(lambda model, rows: model.score(rows), ("score",)),
        "sample": Call(_sample, ("sample",)),
    }
    if frame.width == 1:
        return whole
    number = max(frame.select(pl.selectors.numeric()), key=pl.Series.n_unique)
    target, middle = frame.columns[frame.width // 4], number.sort()[len(number) // 2]
    return whole | {
        "sample, a value given": Call(partial(_sample, given={number.name: middle})),
        "sample, a range given": Call(partial(_sample, given={number.name: {"min": middle}})),
        "score, half omitted": Call(whole["score"].method, prepare=lambda rows: rows[:, ::2]),
        "explain": Call(lambda model, rows: model.score(rows, explain=True), ("score", "--explain")),
        "conditional, one target": Call(lambda model, rows: model.conditional(rows, [target])),
        "conditional, two targets": Call(lambda model, rows: model.conditional(rows, [target, number.name])),
        "impute": Call(lambda model, rows: model.impute(rows), ("impute",), _with_holes),
    }


def _sample(model, rows: pl.DataFrame, **conditions):
    return model.sample(len(rows), seed=0, **conditions)


def _with_holes(rows: pl.DataFrame) -> pl.DataFrame:
    """The first row has at least one."""
    is_empty = np.random.default_rng(0).random(rows.shape) < EMPTY_SHARE
    is_empty[0, rows.width // 4] = True
    return pl.DataFrame(
        column.clone().scatter(np.flatnonzero(own), None)
        for column, own in zip(rows, is_empty.T, strict=True)
    )


def seconds_of(run: Callable[[], object]) -> float:
    """The quickest of as many runs as fit in a moment."""
    times = []
    while sum(times) < REPEAT_SECONDS:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)


def in_process(call: Call, model, rows: pl.DataFrame) -> float:
    return seconds_of(lambda: call.method(model, rows))


def by_command(call: Call, name: str, rows: pl.DataFrame) -> float:
    verb, *options = call.command
    rows.write_parquet("in.parquet")
    data = ["-n", str(len(rows))] if verb == "sample" else ["in.parquet"]
    command = [sys.executable, "-m", "densor", verb, name, *data, *options, "-o", "out.parquet"]
    return seconds_of(lambda: subprocess.run(command, check=True, capture_output=True))


def affordable(seconds: Callable[[int], float]) -> int:
    """Enough rows that their time stands out from the call's fixed cost, and not many more."""
    count = 1
    while count < SIZES[-1] and seconds(count) < max(LONGEST_SECONDS / 2, 2 * seconds(1)):
        count = min(count * int(np.clip(LONGEST_SECONDS / seconds(count), 3, 100)), SIZES[-1])
    return count


def milliseconds(seconds: Callable[[int], float], most: int) -> list[str]:
    def cell(size: int) -> str:
        if size <= most:
            return f"{seconds(size) * 1e3:,.2f}"
        each = max(seconds(most) - seconds(1), 0) / (most - 1)
        return f"~{(seconds(1) + each * (size - 1)) * 1e3:,.0f}"

    return [cell(size) for size in SIZES]


def timed(call: Call, frame: pl.DataFrame, name: str, models: dict[str, Any], interfaces: list[str]):
    """A row of the matrix for each interface that has this call."""
    rows = call.prepare(frame.sample(SIZES[-1], with_replacement=True, seed=0))
    timers = {interface: partial(in_process, call, model) for interface, model in models.items()}
    timers |= {"command": partial(by_command, call, name)} if call.command else {}
    seconds = {key: cache(lambda count, timer=timer: timer(rows[:count])) for key, timer in timers.items()}
    for model in models.values():
        call.method(model, rows[:2])
    most = affordable(seconds["library"])
    limits = {"library": most, "http": most, "command": MORE_FOR_COMMANDS * most}
    return [[key, *milliseconds(seconds[key], limits[key])] for key in interfaces if key in seconds]


def measure(family: str, table: str, frame: pl.DataFrame, registry: Path, interfaces: list[str]) -> None:
    name = f"{table}-{family}"
    if not (registry / name).exists():
        recipe = {"schedule": {"steps": TRAINING_STEPS}}
        densor.save(densor.fit(frame[300:], family=family, valid=frame[:300], recipe=recipe), name, registry)
    models, results = {"library": densor.load(name, registry)}, []
    models["library"].warm()  # The server and the commands then find their graphs compiled too.
    with ExitStack() as stack:
        if "http" in interfaces:
            server = stack.enter_context(running(registry, default_model=name, cache_mb=0, max_models=1))
            models["http"] = stack.enter_context(densor.Client(server.url)).model(name)
        for work, call in calls(frame).items():
            try:
                results += [[work, *row] for row in timed(call, frame, name, models, interfaces)]
            except densor.InputError as error:
                results.append([work, f"refused: {error.type}"])
    header = ["call", "interface", *(f"{size:,}" for size in SIZES)]
    show(f"{family} on {table}: milliseconds a call, by rows", header, results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=["made"], help=", ".join(get_args(Family)))
    parser.add_argument("--interfaces", nargs="+", choices=INTERFACES, default=INTERFACES)
    parser.add_argument("--registry", type=Path, help="keeps the trained models for later runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        registry = (options.registry or Path(folder, "models")).absolute()
        os.environ["DENSOR_REGISTRY"] = str(registry)
        os.chdir(folder)
        for family in options.families:
            for table, frame in tables(family).items():
                measure(family, table, frame, registry, options.interfaces)


if __name__ == "__main__":
    main()
