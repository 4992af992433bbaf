"""Scoring and sampling from and to a pandas frame, beside mostlyai-engine.

python -m benchmarks.frames [TABLE ...]
"""

import os
import statistics
import subprocess
import sys
from functools import partial

import densor
from benchmarks.common import interleave, ratio, show
from benchmarks.peers import mostly
from benchmarks.synthetic import REGISTRY, fit
from benchmarks.tables import split

TARGETS = {"bulk log_prob": 4, "one row": 100, "bulk sample": 3}


def ask(worker: subprocess.Popen, call: str) -> None:
    print(call, file=worker.stdin, flush=True)
    if worker.stdout.readline() != "done\n":
        raise RuntimeError(f"mostlyai-engine failed at {call}")


def compare(name: str) -> list[list[str]]:
    rows, _ = split(name)
    model = densor.load(name, REGISTRY) if (REGISTRY / name).exists() else fit(name)[0]
    one = rows.head(1)
    model.warm()
    ours = {
        "bulk log_prob": lambda: model.log_prob(rows),
        "one row": lambda: model.log_prob(one),
        "bulk sample": lambda: model.sample(len(rows), frame="pandas"),
    }
    command, pipe = [*mostly.WORKER, "answer", str(mostly.trained(name))], subprocess.PIPE
    lines = []
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, text=True, env=os.environ | mostly.OFFLINE
    ) as worker:
        for call, target in TARGETS.items():
            times = interleave(
                {"ours": ours[call], "peer": partial(ask, worker, call)}, rounds=5, seconds=0.3
            )
            medians = (f"{statistics.median(seconds) * 1e3:,.2f}" for seconds in times.values())
            count = "1" if call == "one row" else f"{len(rows):,}"
            lines.append([name, call, count, *medians, ratio(times["peer"], times["ours"]), f"{target}x"])
    return lines


if __name__ == "__main__":
    header = ["table", "call", "rows", "Densor, ms", "mostlyai-engine, ms", "ratio", "target"]
    tables = sys.argv[1:] or ["adult_train", "shoppers"]
    show("From and to a data frame", header, [line for name in tables for line in compare(name)])
