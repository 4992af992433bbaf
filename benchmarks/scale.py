"""Time and peak memory of `densor train`, with default settings, as tables grow.

python -m benchmarks.scale [CASE ...]
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.common import DATA, show
from densor.tables.io.reading import read_table

CHUNK = 250_000


def adult() -> pl.DataFrame:
    return read_table(DATA / "tables" / "adult_train.csv.gz")


def wider(frame: pl.DataFrame, times: int) -> pl.DataFrame:
    copies = (frame.sample(fraction=1, shuffle=True, seed=copy) for copy in range(times))
    return pl.DataFrame([s.alias(f"{s.name}_{copy}") for copy, rows in enumerate(copies) for s in rows])


def payments(rows: int) -> Iterator[pl.DataFrame]:
    """Thirty columns that depend on each other: amounts, counts, reals, labels, an ID and a timestamp."""
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(28, 4)) / 2
    labels = pl.Series([f"label {number}" for number in range(50_000)])
    for first in range(0, rows, CHUNK):
        x = mixing @ rng.normal(size=(4, CHUNK)) + rng.normal(size=(28, CHUNK)) / 2
        seconds = rng.integers(365 * 86_400, size=CHUNK)
        columns = {"id": first + np.arange(CHUNK), "at": np.datetime64("2024", "ms") + 1000 * seconds}
        columns |= {f"amount_{i}": (np.exp(3 + x[i]) * (x[i] > -0.5)).round(2) for i in range(8)}
        columns |= {f"count_{i}": rng.poisson(np.exp(x[8 + i])) for i in range(6)}
        columns |= {f"real_{i}": x[14 + i] for i in range(6)}
        columns |= {f"kind_{i}": labels[(3 * abs(x[20 + i])).astype(int)] for i in range(7)}
        columns["merchant"] = labels[np.exp(7 + 2 * x[27]).astype(int) % len(labels)]
        yield pl.DataFrame(columns)


CASES = {
    "adult": ("csv", lambda: [adult()]),
    "adult-10x-rows": ("csv", lambda: [adult()] * 10),
    "adult-10x-columns": ("csv", lambda: [wider(adult(), 10)]),
    "5m-parquet": ("parquet", lambda: payments(5_000_000)),
    "5m-csv": ("csv", lambda: payments(5_000_000)),
}


def write(name: str, path: Path) -> None:
    frame = pl.concat(CASES[name][1]())
    frame.write_csv(path) if path.suffix == ".csv" else frame.write_parquet(path)


def measure(name: str) -> list[str]:
    # A child's peak memory starts from its parent's, so the table is written by another process.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / f"table.{CASES[name][0]}"
        subprocess.run([sys.executable, "-m", "benchmarks.scale", "--write", name, path], check=True)
        command = [
            sys.executable,
            "-m",
            "densor",
            "train",
            path,
            "--name",
            "scale",
            "--registry",
            f"{folder}/m",
        ]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as train:
            _, status, usage = os.wait4(train.pid, 0)
        if status:
            raise RuntimeError(f"training failed on {name}")
        megabytes, seconds = path.stat().st_size / 1e6, usage.ru_utime + usage.ru_stime
    return [name, f"{megabytes:,.0f}", f"{seconds:.0f}", f"{usage.ru_maxrss * 1024 / 1e9:.2f}"]


if __name__ == "__main__":
    if sys.argv[1:2] == ["--write"]:
        write(sys.argv[2], Path(sys.argv[3]))
    else:
        header = ["table", "file, MB", "processor seconds", "peak memory, GB"]
        show("densor train", header, map(measure, sys.argv[1:] or CASES))
