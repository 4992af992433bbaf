"""The parts of one worker process, and the chores that keep them current."""

import asyncio
import gc
import logging
import multiprocessing
import signal
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from densor.schemas.settings import Settings
from densor.service import metrics
from densor.service.access import Access
from densor.service.admission import Admission
from densor.service.batcher import Batcher
from densor.service.cache import Cache
from densor.service.catalog import Catalog, Served
from densor.service.messages import Reply
from densor.service.monitor import FLUSH_SECONDS, Monitor

log = logging.getLogger(__name__)


class Worker:
    """`folder` is where the workers of one server keep the counts that they share."""

    def __init__(self, settings: Settings, folder: Path) -> None:
        self.settings, self.folder = settings, folder
        self.access = Access(settings)
        self.admission = Admission(settings)
        self.batcher = Batcher()
        self.cache = Cache(settings)
        self.catalog = Catalog(settings)
        self.monitor = Monitor(folder, settings.drift_seconds)

    def remember(self, served: Served, key: bytes, reply: Reply, is_hit: bool) -> None:
        """Called once a reply is on its way."""
        if reply.scored:
            self.monitor.add(served, reply.scored)
        if is_hit:
            metrics.CACHE_HITS.inc()
        elif key:
            metrics.CACHE_MISSES.inc()
            self.cache.put(key, reply)

    def record(self, request_id: bytes, route: str, status: int, started: float) -> None:
        """The route stands for the path, which like the query may hold a user's text."""
        seconds = time.perf_counter() - started
        metrics.request_seconds(route, status).observe(seconds)
        if self.settings.access_log:
            facts = {"request_id": request_id.decode(), "route": route, "status": status}
            log.info("request", extra=facts | {"seconds": round(seconds, 6)})

    def why_not_ready(self) -> str | None:
        if not self.catalog.is_ready:
            return "no model is loaded"
        if not self.batcher.is_alive(patience=self.settings.deadline_seconds):
            return "the batcher has stopped"
        return None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """A worker takes no connection until the block begins."""
        _stop_with_parent()
        await self.catalog.load_first()
        chores = [
            _every(self.settings.poll_seconds, self.catalog.refresh),
            _every(FLUSH_SECONDS, self._count),
        ]
        if shared := self.cache.shared:
            await shared.exchange()
            chores.append(shared.run())
        tasks = [asyncio.create_task(chore) for chore in chores]
        _tune_interpreter()
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            self.catalog.close()
            self.batcher.close()

    async def _count(self) -> None:
        metrics.QUEUE_ROWS.set(self.admission.rows)
        await self.monitor.flush()


async def _every(seconds: float, chore: Callable[[], Awaitable[object]]) -> None:
    while True:
        await asyncio.sleep(seconds)
        try:
            await chore()
        except Exception:
            log.exception("a background task failed and will run again")


def _stop_with_parent() -> None:
    """Workers that outlived a killed server would keep its port."""
    if parent := multiprocessing.parent_process():
        loop = asyncio.get_running_loop()

        def stop() -> None:
            loop.remove_reader(parent.sentinel)
            signal.raise_signal(signal.SIGTERM)

        loop.add_reader(parent.sentinel, stop)


def _tune_interpreter() -> None:
    # A full collection of torch's objects stalls every request for some 70 ms.
    gc.freeze()
    gc.set_threshold(10_000)
    # A small request needs the interpreter back many times, and each time waits this long for a busy thread.
    sys.setswitchinterval(0.0002)
