"""The model that is served, the requests that are sent, and wrk, which sends them."""

import itertools
import json
import subprocess
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import polars as pl
import psutil

from benchmarks.common import DATA, PEERS
from tests.servers import SERVE, eventually, running

HOME = PEERS / "serving"
REGISTRY = HOME / "models"
ADULT = DATA / "tables" / "adult_train.csv.gz"

_first_numbers = itertools.count(100_000, 2_000)


class Measured(NamedTuple):
    answered: float
    """Per second, as is `refused`."""
    refused: float
    median_ms: float
    p99_ms: float


def train() -> None:
    """The default model of the adult table, kept between runs."""
    if not (REGISTRY / "adult").exists():
        subprocess.run([*SERVE[:-1], "train", ADULT, "--name", "adult", "--registry", REGISTRY], check=True)


@cache
def adult_rows(count: int) -> pl.DataFrame:
    text = pl.read_csv(ADULT, infer_schema=False).select(pl.all().str.strip_chars().replace("?", None))
    return pl.read_csv(text.write_csv().encode()).sample(count, with_replacement=True, seed=0)


@cache
def bodies(records: int) -> Path:
    """A file of request bodies, one a line, each with so many records."""
    path = HOME / f"bodies-{records}.jsonl"
    batches = [part.to_dicts() for part in adult_rows(max(1000, 10 * records)).iter_slices(records)]
    lines = [json.dumps({"records": [first | {"fnlwgt": 999999}, *rest]}) for first, *rest in batches]
    path.write_text("\n".join(dict.fromkeys(lines)))
    return path


@contextmanager
def densor(registry: Path = REGISTRY, **settings):
    """Default settings, with the cache off. Connections stay with a worker, so all must be there first."""
    with running(registry, **{"workers": None, "poll_seconds": None, "cache_mb": 0} | settings) as server:

        def all_serve():
            logs = server.logs()
            return sum(line["message"] == "serving" for line in logs) in [
                line.get("workers") for line in logs
            ]

        eventually(all_serve)
        yield server


def wrk(
    server, clients: int, seconds: int, records: int = 1, pause_ms: int = 0, own: Path | None = None
) -> Measured:
    """It sends adult's rows, or the bodies in the file `own`."""
    command = ["wrk", "-t1", f"-c{clients}", f"-d{seconds}s", "--timeout", "60s"]
    script = ["-s", Path(__file__).with_name("load.lua"), f"{server.url}/log_prob"]
    arguments = ["--", own or bodies(records), next(_first_numbers), pause_ms]
    output = subprocess.run(list(map(str, command + script + arguments)), capture_output=True, check=True)
    micros, requests, refused, broken, median, p99 = map(float, output.stdout.splitlines()[-1].split())
    if broken:
        raise RuntimeError(f"{broken:.0f} requests got no answer:\n{output.stdout.decode()}")
    return Measured((requests - refused) / micros * 1e6, refused / micros * 1e6, median / 1e3, p99 / 1e3)


def freeze(server) -> None:
    """Some servers poll while idle, which would slow the one being measured."""
    for process in server.family():
        with suppress(psutil.NoSuchProcess):
            process.suspend()


@contextmanager
def thawed(server):
    for process in server.family():
        process.resume()
    try:
        yield server
    finally:
        freeze(server)
