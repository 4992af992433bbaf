"""Prometheus metrics. Each worker writes its own files in a shared folder, and any worker adds them up."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

import psutil
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest, multiprocess
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)

REQUEST_SECONDS = Histogram(
    "densor_request_seconds", "From a request's headers to its reply", ["route", "status"], buckets=_SECONDS
)
CACHE_LOOKUPS = Counter("densor_cache_lookups", "Requests looked up in the cache", ["result"])
CACHE_HITS, CACHE_MISSES = CACHE_LOOKUPS.labels("hit"), CACHE_LOOKUPS.labels("miss")
EXPRESS_REQUESTS = Counter("densor_express_requests", "Requests that the express lane answered")
BATCH_ROWS = Histogram("densor_batch_rows", "Rows in a batch", buckets=[4**power for power in range(9)])
QUEUE_ROWS = Gauge("densor_queue_rows", "Rows of the requests under way", multiprocess_mode="livesum")
RECORDS = Counter("densor_records", "Records scored", ["model"])
ANOMALIES = Counter("densor_anomalies", "Records scored with a p-value up to 0.01", ["model"])
REFUSED_VERSIONS = Counter("densor_refused_versions", "Loads that failed a checksum or test query", ["model"])
REDIS_UP = Gauge("densor_redis_up", "Whether every worker reaches Redis", multiprocess_mode="livemin")


@cache
def request_seconds(route: str, status: int) -> Histogram:
    return REQUEST_SECONDS.labels(route, status)


class _Fixed(Collector):
    def __init__(self, families: Iterable[Metric]) -> None:
        self._families = families

    def collect(self) -> Iterable[Metric]:
        return self._families


def exposition(folder: Path, extra: Iterable[Metric]) -> bytes:
    """All workers' metrics and the `extra` ones, in Prometheus's text format."""
    for path in folder.glob("gauge_live*.db"):
        if not psutil.pid_exists(pid := int(path.stem.rpartition("_")[2])):
            multiprocess.mark_process_dead(pid, str(folder))
    workers = multiprocess.MultiProcessCollector(CollectorRegistry(), str(folder))
    return generate_latest(_Fixed([*workers.collect(), *extra]))
