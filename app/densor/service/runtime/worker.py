"""The parts of one worker process, the chores that keep them current, and the watch over them."""

import asyncio
import ctypes
import gc
import logging
import multiprocessing
import platform
import signal
import sys
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from densor.engine import gpu
from densor.schemas.settings import Settings
from densor.service.runtime import metrics
from densor.service.runtime.cache import Cache
from densor.service.runtime.catalog import Catalog, Served
from densor.service.runtime.census import LOOK_SECONDS, Census
from densor.service.runtime.folder import SharedFolder
from densor.service.runtime.monitor import Monitor
from densor.service.runtime.pipeline import Pipeline

log = logging.getLogger(__name__)

STUCK_SECONDS = 60
"""Work that ignores its cancellation for this long will not stop, and nor will a stalled event loop wake."""

WATCH_SECONDS, SWEEP_SECONDS = 0.25, 2

TRIM_BYTES = 64 << 20
"""Once requests have let go of this much, freed memory goes back to the system."""


class Worker:
    """`folder` is shared by the workers of one server. `give_up` ends this process, to be replaced."""

    def __init__(self, settings: Settings, folder: Path, give_up: Callable[[], None]) -> None:
        self.settings, self._give_up = settings, give_up
        self.cache = Cache(settings)
        self.catalog = Catalog(settings)
        shared = SharedFolder(folder)
        self.monitor = Monitor(shared, settings.drift_seconds)
        self.census = Census(shared, self.monitor, self._before_census)
        self.pipeline = Pipeline(settings, self.catalog, self.cache, self.monitor)
        self._missed_beats = self._claimed_bytes = 0
        self._fault: str | None = None

    def why_not_ready(self) -> str | None:
        if self.catalog.is_ready:
            needs_history = all(served.history for served in self.catalog.in_use)
            return self._why_broken() or (self.catalog.memory.trouble if needs_history else None)
        return self.catalog.registry.trouble or "no model is loaded"

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """A worker takes no connection until the block begins."""
        _stop_with_parent()
        await self.catalog.load_first()
        await self._sweep_history()
        chores = [
            _every(self.settings.registry_poll_seconds, self.catalog.refresh),
            _every(LOOK_SECONDS, self.census.keep_up),
            _every(WATCH_SECONDS, self._beat),
            _every(WATCH_SECONDS, self._trim),
            _every(SWEEP_SECONDS, self._sweep_history),
        ]
        if shared := self.cache.shared:
            await shared.exchange()
            chores.append(shared.run())
        tasks, stopped = [asyncio.create_task(chore) for chore in chores], threading.Event()
        threading.Thread(target=self._watch, args=(stopped,), name="densor-watch", daemon=True).start()
        _tune_interpreter()
        try:
            yield
        finally:
            stopped.set()
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            for part in (self.catalog, self.pipeline.scheduler, self.census):
                part.close()

    def _before_census(self) -> set[Served]:
        """Brings the metrics up to date, and names the versions to report on."""
        metrics.QUEUE_ROWS.set(self.pipeline.admission.rows)
        metrics.QUEUE_BYTES.set(self.pipeline.admission.bytes)
        metrics.catch_up()
        return self.catalog.in_use

    def _why_broken(self) -> str | None:
        if gpu.is_lost():
            return "the GPU has failed"
        return (
            "work has not stopped when told to"
            if self.pipeline.scheduler.stuck_seconds > STUCK_SECONDS
            else None
        )

    async def _beat(self) -> None:
        self._missed_beats, self._fault = 0, self._why_broken()

    async def _sweep_history(self) -> None:
        memory, trouble = self.catalog.memory, self.catalog.memory.trouble
        if any(served.history for served in self.catalog.in_use):
            await asyncio.to_thread(memory.sweep)
        if memory.trouble and not trouble:
            log.error("%s", memory.trouble)

    async def _trim(self) -> None:
        """glibc keeps what a thread has freed for that thread, so a worker would grow to all their peaks."""
        now = self.pipeline.admission.bytes
        self._claimed_bytes = max(self._claimed_bytes, now)
        if self._claimed_bytes - now >= TRIM_BYTES and platform.libc_ver()[0] == "glibc":
            self._claimed_bytes = now
            await asyncio.to_thread(ctypes.CDLL(None).malloc_trim, 0)

    def _watch(self, stopped: threading.Event) -> None:
        """It counts its own rounds, since the clock also runs while the whole process is suspended."""
        while not stopped.wait(WATCH_SECONDS):
            self._missed_beats += 1
            if self._fault or self._missed_beats * WATCH_SECONDS > STUCK_SECONDS:
                log.error("this worker cannot go on: %s", self._fault or "its event loop has stalled")
                return self._give_up()
        return None


async def _every(seconds: float, chore: Callable[[], Awaitable[object]]) -> None:
    has_failed = False
    while True:
        await asyncio.sleep(seconds)
        try:
            await chore()
            has_failed = False
        except Exception:
            if not has_failed:
                log.exception("a background task failed and will run again")
            has_failed = True


def _stop_with_parent() -> None:
    """Workers that outlived a killed server would keep its port."""
    if parent := multiprocessing.parent_process():

        def wait() -> None:
            parent.join()
            signal.raise_signal(signal.SIGTERM)

        threading.Thread(target=wait, name="densor-parent", daemon=True).start()


def _tune_interpreter() -> None:
    # A full collection of torch's objects stalls every request for some 70 ms.
    gc.freeze()
    gc.set_threshold(10_000, 10, 100)
    # A small request needs the interpreter back many times, and each time waits this long for a busy thread.
    sys.setswitchinterval(0.0002)
