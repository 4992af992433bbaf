"""Bounds the requests under way, in rows and in time, and drops those whose callers have left."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager

from starlette.types import Receive

from densor.schemas.settings import Settings
from densor.service.batcher import SMALL_ROWS
from densor.service.messages import CallerLeftError, Request, check_body_size
from densor.service.refusals import RefusalError

BYTES_PER_ROW = 512
"""What a body counts as, so that a full queue refuses it unread."""

SWEEP_SECONDS = 0.02


class Stay:
    """One request's time in the queue. `charge` is the rows that it takes up."""

    def __init__(self, receive: Receive) -> None:
        self.receive = receive
        self.started = time.perf_counter()
        self.task = asyncio.current_task()
        self.charge = 0
        self.has_body = False
        self.watcher: asyncio.Task[None] | None = None


class Admission:
    """Most requests end within a millisecond, so none has a timer or a watcher until a sweep finds it."""

    def __init__(self, settings: Settings) -> None:
        self.rows = 0
        self._limit, self._max_bytes = settings.queue_rows, settings.max_body_bytes
        self._deadline = settings.deadline_seconds
        self._loop = asyncio.get_running_loop()
        self._stays: set[Stay] = set()
        self._sweeping = False

    @contextmanager
    def admitted(self, receive: Receive) -> Iterator[Stay]:
        """The block is cut short if its caller leaves or its time is up."""
        self._stays.add(stay := Stay(receive))
        if not self._sweeping:
            self._sweep_later()
        try:
            yield stay
        except asyncio.CancelledError:
            if time.perf_counter() - stay.started < self._deadline:
                raise CallerLeftError from None
            raise RefusalError(504, f"no answer within {self._deadline:g} s", "deadline") from None
        finally:
            self.rows -= stay.charge
            self._stays.discard(stay)
            if stay.watcher:
                stay.watcher.cancel()

    def charge(self, stay: Stay, rows: int) -> None:
        """Makes room for a request of this size, or refuses it.

        None counts for over a quarter of the queue, so one caller cannot fill it. Small requests may fill it
        twice over, so they still get in beside large ones.
        """
        charge = min(rows, self._limit // 4 + 1)
        if charge > stay.charge:
            if self.rows - stay.charge >= self._limit * (2 if rows <= SMALL_ROWS else 1):
                raise RefusalError(429, "the queue is full; try again shortly", "overloaded")
            self.rows += charge - stay.charge
            stay.charge = charge

    async def read_body(self, stay: Stay, request: Request) -> bytes:
        chunks, size = [], 0
        self._charge_bytes(stay, declared := int(request.headers.get(b"content-length", 0)))
        while (message := await stay.receive())["type"] == "http.request":
            chunks.append(message["body"])
            size += len(message["body"])
            if size > declared:
                self._charge_bytes(stay, size)
            if not message.get("more_body"):
                stay.has_body = True
                return b"".join(chunks)
        raise CallerLeftError

    def _charge_bytes(self, stay: Stay, size: int) -> None:
        check_body_size(size, self._max_bytes)
        self.charge(stay, size // BYTES_PER_ROW + 1)

    def _sweep_later(self) -> None:
        self._sweeping = bool(self._stays)
        if self._sweeping:
            self._loop.call_later(SWEEP_SECONDS, self._sweep)

    def _sweep(self) -> None:
        now = time.perf_counter()
        for stay in list(self._stays):
            if now - stay.started >= self._deadline:
                self._cancel(stay)
            elif now - stay.started >= SWEEP_SECONDS and stay.has_body and not stay.watcher:
                stay.watcher = self._loop.create_task(self._watch(stay))
        self._sweep_later()

    async def _watch(self, stay: Stay) -> None:
        await stay.receive()  # After the body, the only message left is the disconnect.
        self._cancel(stay)

    def _cancel(self, stay: Stay) -> None:
        if stay.task and stay in self._stays:
            self._stays.remove(stay)
            stay.task.cancel()
