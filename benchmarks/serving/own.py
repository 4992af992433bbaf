"""What the service costs next to the library, with Redis, when overloaded, and to start."""

import io
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import polars as pl

from benchmarks.common import interleave, ratio, show
from benchmarks.serving.load import REGISTRY, adult_rows, densor, wrk
from densor.registry.store import Registry
from densor.schemas.api import ARROW
from densor.tables.io.writing import to_bytes
from tests.servers import redis_server


def arrow() -> None:
    rows, model = adult_rows(100_000), Registry(REGISTRY).load("adult")
    body, headers = to_bytes(rows, "arrow"), {"Content-Type": ARROW, "Accept": ARROW}
    with densor() as server:

        def over_http():
            answer = server.http.post("/log_prob", content=body, headers=headers).raise_for_status()
            return pl.read_ipc_stream(io.BytesIO(answer.content))

        times = interleave({"library": lambda: model.score(rows), "HTTP": over_http}, rounds=9)
    table = [
        (name, f"{1e5 / statistics.median(x):,.0f}", ratio(times["library"], x)) for name, x in times.items()
    ]
    show("100,000 rows as Arrow", ["through", "rows a second", "share of the library's rate"], table)


def redis(rounds: int = 5) -> None:
    with (
        redis_server() as store,
        densor() as plain,
        densor(cache_mb=None, redis_url=f"redis://127.0.0.1:{store.port}") as cached,
    ):
        servers = {"cache off": plain, "Redis on": cached}
        rates = {name: [] for name in servers}
        for _ in range(rounds):
            for name, server in servers.items():
                rates[name].append(wrk(server, 64, 2).answered)
        hits = cached.metric("densor_cache_lookups_total", result="hit")
        lookups = cached.metric("densor_cache_lookups_total")
    table = [
        (name, f"{statistics.median(x):,.0f}", ratio(x, rates["cache off"])) for name, x in rates.items()
    ]
    show(f"64 clients; {hits / lookups:.1%} hits", ["setting", "requests a second", "share"], table)


def overload(seconds: int = 30) -> None:
    """Each client pauses for a second on average, so their number sets the load, whatever the answers."""
    with densor() as server:
        peak = max(wrk(server, clients, 4, records=1000).answered for clients in (8, 32))
        memory, done = [], threading.Event()

        def watch():
            while not done.wait(0.5):
                memory.append(server.memory_mb())

        threading.Thread(target=watch, daemon=True).start()
        run = wrk(server, int(5.5 * peak) + 300, seconds, records=1000, pause_ms=1000)
        done.set()
        other = server.metric("densor_request_seconds_count", route="/log_prob") - sum(
            server.metric("densor_request_seconds_count", route="/log_prob", status=status)
            for status in ("200", "429", "499")
        )
    third = len(memory) // 3
    rows = [
        ("peak, requests a second", f"{peak:.0f}"),
        ("offered", f"{(run.answered + run.refused) / peak:.1f}x the peak"),
        ("answered", f"{run.answered / peak:.0%} of the peak"),
        ("refused with anything but 429", f"{other:.0f}"),
        (
            "largest worker in each third, MB",
            ", ".join(f"{max(memory[i * third :][:third]):.0f}" for i in range(3)),
        ),
    ]
    show("Overload with 1,000-row requests", ["measure", "result"], rows)


def beside(seconds: int = 8) -> None:
    """One worker, so that the small requests cannot escape to another."""
    records = adult_rows(100_000).write_json().encode()
    large = {
        "nothing": None,
        "samples of 100,000": ("/sample", b'{"n": 100000}'),
        "64 MiB of JSON": ("/log_prob", (b'{"records": %b' % records[:-1]).ljust((64 << 20) - 2) + b"]}"),
    }
    rows = []
    with densor(workers=1) as server, ThreadPoolExecutor(1) as pool:
        for name, request in large.items():
            small = pool.submit(wrk, server, 1, seconds if request else 2, pause_ms=5)
            while request and not small.done():
                server.http.post(request[0], content=request[1]).raise_for_status()
            rows.append((name, f"{small.result().median_ms:.1f}", f"{small.result().p99_ms:.1f}"))
    show("One record a request, beside large requests", ["beside", "median ms", "p99 ms"], rows)


def start(rounds: int = 5) -> None:
    """The first start fills the cache of compiled graphs and is not counted."""
    seconds = []
    for _ in range(rounds + 1):
        began = time.perf_counter()
        with densor(cache_mb=None) as server:
            server.http.get("/readyz").raise_for_status()
            seconds.append(time.perf_counter() - began)
    with densor(cache_mb=None) as server:
        idle = server.memory_mb()
        wrk(server, 64, 8)
        busy = server.memory_mb()
    rows = [
        (
            "ready, seconds",
            f"{statistics.median(seconds[1:]):.2f} ({min(seconds[1:]):.2f} to {max(seconds[1:]):.2f})",
        ),
        ("largest worker, MB", f"{idle:.0f} at the start, {busy:.0f} with a full cache"),
    ]
    show("A warm start with one model", ["measure", "result"], rows)
