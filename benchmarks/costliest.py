"""python -m benchmarks.costliest [FAMILY]...

The costliest legal requests of every call and family, eight at a time, beside one-record traffic on the same
worker. The callers leave after a few seconds. It fails if a small request does, if their 99th percentile
passes 100 ms, if the worker passes 2 GB, or if it is still busy a second after the callers have left.
"""

import gzip
import http.client
import json
import multiprocessing
import socket
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from typing import get_args

import numpy as np
import polars as pl

import densor
from benchmarks.common import DATA, show
from benchmarks.serving.load import HOME, adult_rows
from densor.registry.store import Registry
from densor.schemas.api import CSV, JSON, PARQUET
from densor.schemas.choices import Family
from densor.service.runtime.pipeline import MOST_CELLS
from densor.tables.io.writing import to_bytes
from tests.servers import running

REGISTRY = HOME / "families"
MODELS = [*get_args(Family), "wide"]
WIDE_COLUMNS = 335
"""With these, the most records are also the most cells."""

CALLERS, SECONDS, MOST_RECORDS, BODY_BYTES = 8, 4, 100_000, 64 << 20
MOST_MS, MOST_MB, IDLE_SHARE = 100, 2000, 0.1


def trained(name: str):
    """Barely, since a request's cost depends on the network's size alone. Kept between runs."""
    registry = Registry(REGISTRY)
    if name not in registry.names():
        if name == "wide":
            data = pl.DataFrame(np.random.default_rng(0).integers(0, 3, (3000, WIDE_COLUMNS)))
        elif name == "nits-conv":
            data = np.load(DATA / "images" / "bsds300_patches.npz")["valid"][:3000].reshape(-1, 8, 8)
        else:
            data = adult_rows(5000)
        family = "made" if name == "wide" else name
        registry.register(name, densor.fit(data, family=family, recipe={"schedule": {"steps": 20}}))
    return registry.load(name)


def requests(name: str, model):
    """By name, functions that give a path, a body and its headers."""
    example, names = model.card.example, model.table.names
    first, *others = example
    # A network with one order must integrate out an omitted first column. An image may only lack its end.
    partial = {name: example[name] for name in others} or {names[0]: 100}
    most = min(MOST_RECORDS, MOST_CELLS // len(names))
    numbers = [
        column["name"] for column in model.table.describe() if "min" in column and "shape" not in column
    ]
    a, b = (numbers or names)[:2]
    levels = [level / 200 for level in range(1, 200)]

    def records(path, record, count=most, **options):
        text = json.dumps(record).encode()
        count = min(count, (BODY_BYTES - 99_999) // (len(text) + 1))
        body = b'{"records": [%b], %b' % (
            b",".join([text] * count),
            json.dumps(options | {"model": None}).encode()[1:],
        )
        return path, body, {"Content-Type": JSON}

    def padded():
        path, body, headers = records("/log_prob", example)
        return path, body.ljust(BODY_BYTES), headers

    def packed():
        path, body, headers = padded()
        return path, gzip.compress(body, 1), headers | {"Content-Encoding": "gzip"}

    def table(path, format, media):
        frame = model.sample(200, seed=0)
        frame = frame.sample(min(most, BODY_BYTES // 20 // len(names)), with_replacement=True, seed=0)
        return path, to_bytes(frame, format), {"Content-Type": media, "Accept": CSV}

    def sample(accept=JSON, **options):
        return "/sample", json.dumps({"n": most, **options}).encode(), {"Accept": accept}

    def inference():
        rows = min(most, BODY_BYTES // 8 // len(names) - 999)
        columns = model.sample(200, seed=0).sample(rows, with_replacement=True, seed=0)
        inputs = [
            {
                "name": c.name,
                "datatype": "FP64" if c.dtype.is_numeric() else "BYTES",
                "shape": [rows],
                "data": c.to_list(),
            }
            for c in columns
        ]
        return f"/v2/models/{name}/infer", json.dumps({"inputs": inputs}, separators=",:").encode(), {}

    rare = [{"left": {a: 1, b: -1}, "op": "==", "right": 123.456}] * 32
    found = {
        "log_prob, 64 MiB": padded,
        "log_prob, 64 MiB gzipped": packed,
        "log_prob, partial, explained": lambda: records("/log_prob", partial, explain=True),
        "log_prob, 200 of those": lambda: records("/log_prob", partial, 200, explain=True),
        "log_prob, one column": lambda: records(
            "/log_prob", {names[0]: example.get(first) if others else 100}
        ),
        "unusual, Parquet": lambda: table("/unusual?top=1000", "parquet", PARQUET),
        "conditional, all targets": lambda: records(
            "/conditional", {}, 1000, targets=names[:60], quantiles=levels
        ),
        "conditional, event": lambda: records(
            "/conditional",
            {},
            event={name: {"min": 1} for name in (a, b)}
            if numbers or not others
            else {name: {"in": [0, 1]} for name in names},
        ),
        "sample": sample,
        "sample, CSV": lambda: sample(CSV),
        "sample, rare": lambda: (
            sample(rules=rare)
            if numbers or not others
            else sample(given={name: {"in": [0, 1]} for name in names})
        ),
    }
    if others:
        found |= {"log_prob, CSV": lambda: table("/log_prob?explain=true", "csv", CSV), "infer": inference}
    return found


def call(port: int, request: bytes, until: float) -> Counter:
    """Sends the request over and over, and hangs up when the time is over."""
    statuses = Counter()
    while (left := until - time.monotonic()) > 0:
        with socket.create_connection(("127.0.0.1", port), left) as connection:
            try:
                with suppress(ConnectionError):  # A refusal need not wait for the whole body.
                    connection.sendall(request)
                connection.settimeout(max(until - time.monotonic(), 0.001))
                status = connection.recv(1 << 20)[9:12].decode()
                while status == "200" and connection.recv(1 << 20):
                    pass
            except TimeoutError:
                status = "left"
            except ConnectionError:
                status = "reset"
        statuses[status] += 1
        time.sleep(0 if status == "200" else max(min(until - time.monotonic(), 1), 0))  # As Retry-After asks.
    return statuses


def small_traffic(port: int, body: str) -> tuple[list[float], int]:
    """Each request's milliseconds, and how many failed."""
    connection, times, failed = http.client.HTTPConnection("127.0.0.1", port), [], 0
    until = time.monotonic() + SECONDS
    while (start := time.monotonic()) < until:
        connection.request("POST", "/log_prob", body)
        with connection.getresponse() as response:
            failed += not response.read() or response.status != 200
        times.append(1e3 * (time.monotonic() - start))
        time.sleep(0.005)
    return times, failed


def measure(server, apart: ProcessPoolExecutor, small: str, path: str, body: bytes, headers: dict):
    lines = [f"POST {path} HTTP/1.1", "Connection: close", f"Content-Length: {len(body)}"]
    request = "\r\n".join([*lines, *map(": ".join, headers.items()), "", ""]).encode() + body
    [worker], peak, until = server.family()[:1], 0, time.monotonic() + SECONDS
    # From another process, so that this one's threads do not delay it.
    traffic = apart.submit(small_traffic, server.port, small)
    with ThreadPoolExecutor(CALLERS) as pool:
        callers = [pool.submit(call, server.port, request, until) for _ in range(CALLERS)]
        while time.monotonic() < until + 1:
            peak = max(peak, worker.memory_info().rss / 1e6)
            if peak > MOST_MB:
                worker.kill()
                sys.exit(f"{path} took the worker past {MOST_MB} MB")
            time.sleep(0.01)
        before = sum(worker.cpu_times()[:2])
        time.sleep(0.5)
        busy = (sum(worker.cpu_times()[:2]) - before) / 0.5
    times, failed = traffic.result()
    statuses = sum((caller.result() for caller in callers), Counter())
    return np.percentile(times, 99), max(times), failed, peak, busy, statuses


def main(names) -> None:
    HOME.mkdir(parents=True, exist_ok=True)
    rows, missed = [], 0
    apart = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    for name in names or MODELS:
        model = trained(name)
        small = json.dumps({"records": [model.card.example]})
        with running(REGISTRY, default_model=name, max_models=1, cache_mb=0, poll_seconds=None) as server:
            apart.submit(small_traffic, server.port, small).result()
            for label, make in requests(name, model).items():
                p99, longest, failed, peak, busy, statuses = measure(server, apart, small, *make())
                is_miss = p99 > MOST_MS or failed or busy > IDLE_SHARE or {"500", "422"} & set(statuses)
                outcomes = ", ".join(f"{count} {status}" for status, count in sorted(statuses.items()))
                rows.append(
                    (
                        name,
                        label,
                        outcomes,
                        f"{p99:.0f}",
                        f"{longest:.0f}",
                        failed,
                        f"{peak:.0f}",
                        f"{busy:.0%}",
                        "miss" * bool(is_miss),
                    )
                )
                print(*rows[-1], sep=" | ", file=sys.stderr)
                missed += bool(is_miss)
    header = ["model", "request", "outcomes", "small p99 ms", "longest", "failed", "peak MB", "CPU after", ""]
    show("The costliest requests, eight at a time", header, rows)
    sys.exit(missed > 0)


if __name__ == "__main__":
    main(sys.argv[1:])
