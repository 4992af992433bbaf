"""Times the file commands on adult's rows, repeated, and holds Dask's answers to one machine's."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import polars as pl
from distributed import LocalCluster

from benchmarks.common import DATA, show
from densor.tables.io.reading import read_table
from densor.tables.io.writing import write_batches

ADULT = DATA / "tables" / "adult_train.csv.gz"

# A child's peak memory starts at its parent's, so a small process stands between.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""


def densor(*arguments):
    """Seconds, CPU seconds and peak megabytes of one command, from start to exit."""
    command = [sys.executable, "-c", MEASURE, sys.executable, "-m", "densor", *map(str, arguments)]
    start = time.perf_counter()
    cpu, megabytes = map(float, subprocess.check_output(command).split())
    return time.perf_counter() - start, cpu, megabytes


def write_rows(frame, rows, path):
    write_batches((frame.head(rows - start) for start in range(0, rows, frame.height)), path)


def time_commands(model, frame, rows, extension):
    write_rows(frame, rows, data := Path(f"in.{extension}"))
    commands = {"score": (data,), "sample": ("-n", rows, "--seed", 7)}
    for name, arguments in commands.items():
        seconds, cpu, megabytes = densor(name, model, *arguments, "-o", f"{name}.{extension}")
        yield name, extension, f"{rows:,}", f"{seconds:.1f}", f"{cpu:.1f}", f"{megabytes:.0f}"


def compare_with_dask(model, frame, rows):
    write_rows(frame, rows, Path("in.parquet"))
    seconds, _, megabytes = densor("score", model, "in.parquet", "-o", "here.parquet")
    print(f"One process: {rows:,} rows in {seconds:.1f} s, at most {megabytes:.0f} MB")
    loopback = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None, **loopback) as cluster:
        seconds, *_ = densor(
            "score", model, "in.parquet", "-o", "dask", "--scheduler", cluster.scheduler_address
        )
    here, there = (
        pl.read_parquet(path, columns=["log_prob", "risk", "anomaly"]) for path in ("here.parquet", "dask")
    )
    gaps = {name: (here[name].cast(float) - there[name].cast(float)).abs().max() for name in here.columns}
    print(f"Two Dask workers: {seconds:.1f} s; largest differences from one process: {gaps}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--registry", type=Path, help="keeps the trained model for later runs")
    parser.add_argument("--rows", type=int, nargs="*", default=[1000, 1_000_000])
    parser.add_argument("--dask-rows", type=int, default=10_000_000, help="0 leaves the comparison out")
    options = parser.parse_args()
    frame = read_table(ADULT)
    typed = frame.with_columns(column.cast(int) for column in frame if column.str.contains(r"^\d+$").all())
    with tempfile.TemporaryDirectory() as folder:
        os.environ["DENSOR_REGISTRY"] = str((options.registry or Path(folder, "models")).absolute())
        os.chdir(folder)
        if not Path(os.environ["DENSOR_REGISTRY"], "adult").exists():
            seconds, _, megabytes = densor("train", ADULT, "--name", "adult")
            print(f"train: {seconds:.0f} s, at most {megabytes:.0f} MB")
        print(f"--help: {statistics.median(densor('--help')[0] for _ in range(9)):.2f} s")
        list(time_commands("adult", typed, 10_000, "parquet"))  # Fills the cache of compiled graphs.
        cases = [(rows, extension) for rows in options.rows for extension in ("parquet", "csv")]
        lines = [line for case in cases for line in time_commands("adult", typed, *case)]
        if lines:
            show(
                "File commands, start to exit", ("command", "format", "rows", "s", "CPU s", "peak MB"), lines
            )
        if options.dask_rows:
            compare_with_dask("adult", typed, options.dask_rows)


if __name__ == "__main__":
    main()
