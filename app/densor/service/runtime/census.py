"""Gathers every worker's metrics and drift counts, as of now, for whichever worker is asked.

That worker leaves a question in the shared folder. The others look there often, and answer with a file of
readings. They also write it every second, which shows that they live and outlasts them if they die.
"""

import asyncio
import os
import time
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import msgspec
from prometheus_client.metrics_core import Metric

from densor.anomaly.drift import DriftReport
from densor.service.runtime import metrics
from densor.service.runtime.catalog import Served
from densor.service.runtime.folder import SharedFolder
from densor.service.runtime.metrics import MetricSample
from densor.service.runtime.monitor import Monitor

Gathered = TypeVar("Gathered")

LOOK_SECONDS = 0.05
HEARTBEAT_SECONDS = 1.0
PATIENCE_SECONDS = 1.0
"""How long a question waits for a worker that is busy, or has only just died."""

SILENT_SECONDS = 5.0
"""A worker that has written nothing for this long is gone. Its counts stay, but not its gauges."""

QUESTION, SUFFIX = "question", ".readings"


class _Snapshot(msgspec.Struct):
    written: float
    answered: float
    """The time of the latest question that it has seen."""
    readings: list[MetricSample]


class Census:
    """It has a thread of its own, so metrics never wait for a request's work."""

    def __init__(self, folder: SharedFolder, monitor: Monitor, versions: Callable[[], Collection[Served]]):
        self._folder, self._monitor, self._versions = folder, monitor, versions
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="densor-census")
        self._name = f"{os.getpid()}{SUFFIX}"
        self._own = _Snapshot(0, 0, [])
        self._gauges: list[Metric] = []

    async def keep_up(self) -> None:
        versions = self._versions()
        await self._run(lambda: self._keep_up(versions))

    async def drift(self, served: Served) -> DriftReport:
        await self._gather()
        return await self._run(lambda: self._monitor.report(served))

    async def exposition(self) -> bytes:
        now, snapshots = time.time(), await self._gather()
        readings = [
            reading
            for snapshot in snapshots
            for reading in snapshot.readings
            if reading.type != "gauge" or snapshot.written > now - SILENT_SECONDS
        ]
        return await self._run(lambda: metrics.exposition(readings))

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    async def _gather(self) -> list[_Snapshot]:
        asked = time.time()
        await self._run(lambda: self._folder.write(QUESTION, msgspec.json.encode(asked)))
        await self.keep_up()
        while True:
            snapshots = await self._run(self._snapshots)
            is_late = any(s.answered < asked and s.written > asked - SILENT_SECONDS for s in snapshots)
            if not is_late or time.time() > asked + PATIENCE_SECONDS:
                return snapshots
            await asyncio.sleep(LOOK_SECONDS / 5)

    def _snapshots(self) -> list[_Snapshot]:
        files = map(self._folder.read, self._folder.names(SUFFIX))
        return [msgspec.msgpack.decode(data, type=_Snapshot) for data in files if data]

    def _keep_up(self, versions: Collection[Served]) -> None:
        question = float(self._folder.read(QUESTION) or self._own.answered)
        is_asked = question != self._own.answered
        if is_asked or abs(time.time() - self._own.written) >= HEARTBEAT_SECONDS:
            self._monitor.tidy()
            self._monitor.flush()
            if is_asked:
                self._gauges = list(self._monitor.gauges(versions))
            self._own = _Snapshot(time.time(), question, metrics.readings(self._gauges))
            self._folder.write(self._name, msgspec.msgpack.encode(self._own))
        elif self._monitor.is_behind:
            self._monitor.flush()

    def _run(self, work: Callable[[], Gathered]) -> asyncio.Future[Gathered]:
        return asyncio.wrap_future(self._thread.submit(work))
