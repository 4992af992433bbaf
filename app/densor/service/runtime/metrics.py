"""Prometheus metrics. Each worker counts in its own memory, and any worker can add up all their readings."""

import math
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.metrics_core import HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, math.inf)
_OWN = CollectorRegistry()

_CACHE_LOOKUPS = Counter("densor_cache_lookups", "Requests looked up in the cache", ["result"], registry=_OWN)
_EXPRESS_REQUESTS = Counter(
    "densor_express_requests", "Requests that the express lane carried", registry=_OWN
)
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


class MetricSample(NamedTuple):
    """One sample of one worker's."""

    family: str
    help: str
    type: str
    name: str
    labels: dict[str, str]
    value: float


class RequestSeconds(Collector):
    """A histogram that takes its values in bulk. One by one, they would cost a tenth of a request's time."""

    def __init__(self) -> None:
        self.unbinned: defaultdict[tuple[str, int], list[float]] = defaultdict(list)
        """By route and status."""
        self._totals: dict[tuple[str, int], tuple[list[int], float]] = {}

    def bin(self) -> None:
        unbinned, self.unbinned, totals = self.unbinned, defaultdict(list), dict(self._totals)
        for labels, seconds in unbinned.items():
            seconds.sort()
            before, total = totals.get(labels, ([0] * len(_SECONDS), 0.0))
            counts = [count + bisect(seconds, edge) for count, edge in zip(before, _SECONDS, strict=True)]
            totals[labels] = counts, total + sum(seconds)
        self._totals = totals

    def collect(self) -> Iterable[Metric]:
        family = HistogramMetricFamily(
            "densor_request_seconds", "From a request's headers to its reply", labels=["route", "status"]
        )
        for (route, status), (counts, total) in self._totals.items():
            family.add_metric(
                [route, str(status)], list(zip(map(floatToGoString, _SECONDS), counts, strict=True)), total
            )
        return [family]


class BulkCounter:
    """The same for a counter, which the event loop raises with `pending += 1`."""

    def __init__(self, counter: Counter) -> None:
        self._counter, self.pending = counter, 0

    def add_up(self) -> None:
        self._counter.inc(self.pending)
        self.pending = 0


_OWN.register(REQUEST_SECONDS := RequestSeconds())
EXPRESS_REQUESTS = BulkCounter(_EXPRESS_REQUESTS)
CACHE_HITS, CACHE_MISSES = (BulkCounter(_CACHE_LOOKUPS.labels(result)) for result in ("hit", "miss"))


def catch_up() -> None:
    """Takes in what the event loop has noted. It is for that thread alone."""
    REQUEST_SECONDS.bin()
    for counter in (EXPRESS_REQUESTS, CACHE_HITS, CACHE_MISSES):
        counter.add_up()


def readings(extra: Iterable[Metric] = ()) -> list[MetricSample]:
    return [
        MetricSample(family.name, family.documentation, family.type, sample.name, sample.labels, sample.value)
        for family in [*_OWN.collect(), *extra]
        for sample in family.samples
        if not sample.name.endswith("_created")
    ]


def exposition(readings: Iterable[MetricSample]) -> bytes:
    """All workers' readings as one set, in Prometheus's text format."""
    totals: dict[object, MetricSample] = {}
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
