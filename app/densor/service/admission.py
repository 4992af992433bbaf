"""Bounds the requests under way, in rows and in time, and drops those whose callers have left."""

import asyncio
import time
from typing import Any

from densor.schemas.settings import Settings
from densor.service.batcher import SMALL_ROWS
from densor.service.messages import CallerLeftError, Request, check_body_size
from densor.service.refusals import RefusalError

BYTES_PER_ROW = 512
"""What a body counts as, so that a full queue refuses it unread."""

SWEEP_SECONDS = 0.02


class Admission:
    """Most requests end within a millisecond, so none has a timer or a watcher until a sweep finds it."""

    def __init__(self, settings: Settings) -> None:
        self.rows = 0
        self._limit, self._max_bytes = settings.queue_rows, settings.max_body_bytes
        self._deadline = settings.deadline_seconds
        self._loop = asyncio.get_running_loop()
        self._tasks: dict[Request, asyncio.Task[Any] | None] = {}
        self._watchers: dict[Request, asyncio.Task[None]] = {}
        self._sweeping = False

    def enter(self, request: Request) -> None:
        """From now until `leave`, the current task is cancelled if its caller leaves or its time is up."""
        self._tasks[request] = asyncio.current_task(self._loop)
        if not self._sweeping:
            self._sweep_later()

    def leave(self, request: Request) -> None:
        self.rows -= request.charge
        self._tasks.pop(request, None)
        if watcher := self._watchers.pop(request, None):
            watcher.cancel()

    def charge(self, request: Request, rows: int) -> None:
        """Makes room for a request of this size, or refuses it.

        None counts for over a quarter of the queue, so one caller cannot fill it. Small requests may fill it
        twice over, so they still get in beside large ones.
        """
        charge = min(rows, self._limit // 4 + 1)
        if charge > request.charge:
            if self.rows - request.charge >= self._limit * (2 if rows <= SMALL_ROWS else 1):
                raise RefusalError(429, "the queue is full; try again shortly", "overloaded")
            self.rows += charge - request.charge
            request.charge = charge

    async def read_body(self, request: Request) -> bytes:
        chunks, size = [], 0
        self._charge_bytes(request, charged := int(request.headers.get(b"content-length", 0)))
        while (message := await request.receive())["type"] == "http.request":
            chunks.append(message["body"])
            size += len(message["body"])
            if size > charged:
                self._charge_bytes(request, size)
            if not message.get("more_body"):
                request.body = b"".join(chunks)
                return request.body
        raise CallerLeftError

    def why_cancelled(self, request: Request) -> Exception:
        if time.perf_counter() - request.started < self._deadline:
            return CallerLeftError()
        return RefusalError(504, f"no answer within the deadline of {self._deadline:g} s", "deadline")

    def _charge_bytes(self, request: Request, size: int) -> None:
        check_body_size(size, self._max_bytes)
        self.charge(request, size // BYTES_PER_ROW + 1)

    def _sweep_later(self) -> None:
        self._sweeping = bool(self._tasks)
        if self._sweeping:
            self._loop.call_later(SWEEP_SECONDS, self._sweep)

    def _sweep(self) -> None:
        now = time.perf_counter()
        for request in list(self._tasks):
            age = now - request.started
            if age >= self._deadline:
                self._cancel(request)
            elif age >= SWEEP_SECONDS and request.body is not None and request not in self._watchers:
                self._watchers[request] = self._loop.create_task(self._watch(request))
        self._sweep_later()

    async def _watch(self, request: Request) -> None:
        await request.receive()  # After the body, the only message left is the disconnect.
        self._cancel(request)

    def _cancel(self, request: Request) -> None:
        if task := self._tasks.pop(request, None):
            task.cancel()
