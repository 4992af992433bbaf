"""Prometheus metrics. Each worker counts in its own memory, and any worker can add up all their readings."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
_OWN = CollectorRegistry()

REQUEST_SECONDS = Histogram(
    "densor_request_seconds",
    "From a request's headers to its reply",
    ["route", "status"],
    buckets=_SECONDS,
    registry=_OWN,
)
CACHE_LOOKUPS = Counter("densor_cache_lookups", "Requests looked up in the cache", ["result"], registry=_OWN)
EXPRESS_REQUESTS = Counter("densor_express_requests", "Requests that the express lane carried", registry=_OWN)
BATCH_ROWS = Histogram(
    "densor_batch_rows", "Rows in a batch", buckets=[4**power for power in range(9)], registry=_OWN
)
QUEUE_ROWS = Gauge("densor_queue_rows", "Rows of the requests under way", registry=_OWN)
QUEUE_BYTES = Gauge("densor_queue_bytes", "Memory set aside for the requests under way", registry=_OWN)
RECORDS = Counter("densor_records", "Records scored", ["model"], registry=_OWN)
ANOMALIES = Counter("densor_anomalies", "Records scored with a p-value up to 0.01", ["model"], registry=_OWN)
REFUSED_VERSIONS = Counter(
    "densor_refused_versions", "Loads that failed a checksum or test query", ["model"], registry=_OWN
)
REDIS_UP = Gauge("densor_redis_up", "Whether every worker reaches Redis", registry=_OWN)
REGISTRY_UP = Gauge("densor_registry_up", "Whether every worker reaches the registry", registry=_OWN)


class Reading(NamedTuple):
    """One sample of one worker's."""

    family: str
    help: str
    type: str
    name: str
    labels: dict[str, str]
    value: float


@cache
def request_seconds(route: str, status: int) -> Histogram:
    return REQUEST_SECONDS.labels(route, status)


def readings(extra: Iterable[Metric] = ()) -> list[Reading]:
    return [
        Reading(family.name, family.documentation, family.type, sample.name, sample.labels, sample.value)
        for family in [*_OWN.collect(), *extra]
        for sample in family.samples
        if not sample.name.endswith("_created")
    ]


def exposition(readings: Iterable[Reading]) -> bytes:
    """All workers' readings as one set, in Prometheus's text format."""
    totals: dict[object, Reading] = {}
    for reading in readings:
        if before := totals.get(key := (reading.name, *reading.labels.items())):
            reading = reading._replace(value=_combined(reading.name, before.value, reading.value))
        totals[key] = reading
    families: dict[str, Metric] = {}
    for family, help, type, name, labels, value in totals.values():
        families.setdefault(family, Metric(family, help, type)).add_sample(name, labels, value)
    return generate_latest(_Fixed(families.values()))


def _combined(name: str, first: float, second: float) -> float:
    if name.endswith("_up"):
        return min(first, second)
    # Each worker that holds a version reports on the records of all.
    return max(first, second) if name.startswith("densor_drift") else first + second


class _Fixed(Collector):
    def __init__(self, families: Iterable[Metric]) -> None:
        self._families = families

    def collect(self) -> Iterable[Metric]:
        return self._families
