"""Bounds the requests under way: in rows, in memory and in time."""

import asyncio
import threading
import time
from collections.abc import Callable

from densor.schemas.cancellation import CancelledError
from densor.schemas.settings import Settings
from densor.service.runtime.errors import DeadlineError, OverloadedError
from densor.service.runtime.requests import Ticket

SMALL_ROWS = 256
"""Requests up to this size are merged into batches, and get in beside larger ones."""

MODEST_SHARE = 1 / 32
"""A claim on memory up to this share of the limit gets in beside larger ones."""

SWEEP_SECONDS = 0.02


class Admission:
    """Most requests end within a millisecond, so none has a timer: a sweep finds those whose time is up."""

    def __init__(self, settings: Settings, expire: Callable[[Ticket, Exception], None]) -> None:
        self.rows = self.bytes = 0
        self._most_rows, self._most_bytes = settings.queue_rows, settings.queue_mb << 20
        self._quarter = self._most_rows // 4 + 1
        self._deadline, self._expire = settings.deadline_seconds, expire
        self._loop = asyncio.get_running_loop()
        self._tickets: dict[Ticket, None] = {}  # Oldest first.
        self._sweeping = False
        self._claiming = threading.Lock()  # Readers claim memory from their threads.

    def enter(self, ticket: Ticket) -> None:
        self._tickets[ticket] = None
        if not self._sweeping:
            self._sweep_later()

    def leave(self, ticket: Ticket) -> None:
        with self._claiming:
            ticket.is_open = False
            self._tickets.pop(ticket, None)
            self.rows -= ticket.queued_rows
            self.bytes -= ticket.queued_bytes
            ticket.queued_rows = ticket.queued_bytes = 0

    def check_room(self, rows: int) -> None:
        """Small requests may fill the queue twice over, so they still get in beside large ones."""
        if self.rows >= self._most_rows * (2 if rows <= SMALL_ROWS else 1):
            raise OverloadedError

    def claim_rows(self, ticket: Ticket, rows: int) -> None:
        """None counts for over a quarter of the queue, so one caller cannot fill it."""
        if self.rows >= self._most_rows:
            self.check_room(rows)
        ticket.queued_rows = rows if rows < self._quarter else self._quarter
        self.rows += ticket.queued_rows

    def claim_bytes(self, ticket: Ticket, size: int) -> None:
        """The largest claim does not count, so any legal request can run, and none shuts out the others."""
        with self._claiming:
            if not ticket.is_open:
                raise CancelledError
            total = self.bytes - ticket.queued_bytes + size
            limit = self._most_bytes * (1.5 if size <= self._most_bytes * MODEST_SHARE else 1)
            if total > limit and size > ticket.queued_bytes:
                largest = max(size, *(other.queued_bytes for other in list(self._tickets)))
                if total - largest > limit:
                    raise OverloadedError
            self.bytes, ticket.queued_bytes = total, size

    def _sweep_later(self) -> None:
        self._sweeping = bool(self._tickets)
        if self._sweeping:
            self._loop.call_later(SWEEP_SECONDS, self._sweep)

    def _sweep(self) -> None:
        self._sweep_later()
        too_early = time.perf_counter() - self._deadline
        for ticket in [ticket for ticket in self._tickets if ticket.started <= too_early]:
            self._expire(ticket, DeadlineError(f"no answer within {self._deadline:g} s"))
