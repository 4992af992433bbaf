"""Every library call, for every table family, from one row to 100,000, on a narrow and a wide table.

python -m benchmarks.calls [FAMILY]...

A size that would take over two seconds is left out, and the rate at the largest size run is shown.
"""

import statistics
import sys
import time

import numpy as np
import polars as pl

import densor
from benchmarks.common import DATA, interleave, show
from densor.tables.io.arrays import from_numpy

FAMILIES = ("made", "nits", "orderless", "nade", "rnade")
SIZES = (1, 64, 1000, 100_000)
LONGEST_SECONDS = 2
TRAINING_STEPS = 200


def tables():
    yield "magic", pl.read_csv(DATA / "tables" / "magic.csv.gz")
    yield "musk", from_numpy(np.load(DATA / "anomaly" / "musk.npz")["train"])


def calls(model, frame):
    """Each takes some rows. Samples take only their number."""
    first, last = frame.columns[0], frame.columns[-1]
    upper_half = {frame.columns[1]: {"min": frame[:, 1].median()}}
    return {
        "log_prob": model.log_prob,
        "score": model.score,
        "score, half omitted": lambda rows: model.score(rows[:, ::2]),
        "score, explain": lambda rows: model.score(rows, explain=True),
        "conditional": lambda rows: model.conditional(rows, targets=[first, last]),
        "sample": lambda rows: model.sample(len(rows), seed=0),
        "sample, fixed value": lambda rows: model.sample(len(rows), seed=0, given={last: frame[0, last]}),
        "sample, range": lambda rows: model.sample(len(rows), seed=0, given=upper_half),
    }


def milliseconds(call, frame) -> list[str]:
    cells, per_row = [], 0.0
    for size in SIZES:
        if size > SIZES[1] and per_row * size > LONGEST_SECONDS:
            break
        rows = frame.sample(size, with_replacement=True, seed=0)
        try:
            times = interleave({"call": lambda rows=rows: call(rows)}, rounds=1, seconds=0.03)["call"]
        except densor.InputError:
            return [*cells, *["refused"] * (len(SIZES) - len(cells)), ""]
        per_row = statistics.median(times) / size
        cells.append(f"{per_row * size * 1e3:,.2f}")
        if per_row * size > LONGEST_SECONDS / 20 and size == 1:
            break
    return [*cells, *[""] * (len(SIZES) - len(cells)), f"{1 / per_row:,.0f}"]


if __name__ == "__main__":
    for name, frame in tables():
        results = []
        for family in sys.argv[1:] or FAMILIES:
            start = time.perf_counter()
            model = densor.fit(
                frame, family=family, valid=frame[:300], recipe={"schedule": {"steps": TRAINING_STEPS}}
            )
            print(f"{family} on {name}: {TRAINING_STEPS} steps took {time.perf_counter() - start:.1f} s")
            results += [
                [family, work, *milliseconds(call, frame)] for work, call in calls(model, frame).items()
            ]
        header = ["family", "call", *(f"{size:,}" for size in SIZES), "rows/s"]
        show(f"{name}, {frame.width} columns: milliseconds a call", header, results)
