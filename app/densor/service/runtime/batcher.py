"""Merges the small requests that wait for the same work, and runs them at once. There is no timer.

A batch is first tried on the event loop, which spares two thread switches, under a time limit. One record can
cost a thousand times what another does, so nothing is assumed: a batch that overruns is taken apart, and a
request that overruns alone goes to a thread.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

from densor.schemas.cancellation import CancelledError, within
from densor.service.runtime.admission import SMALL_ROWS
from densor.service.runtime.requests import Ticket
from densor.service.runtime.scheduler import Scheduler, attempt

LOOP_SECONDS = 0.008
"""The longest that one batch may hold the event loop."""

MOST_LIMITS = 1024

Run = Callable[[list[Ticket]], Sequence[Any]]


class Batcher:
    """`run` gives an outcome for each ticket of a batch, and `finish` is handed them."""

    def __init__(self, scheduler: Scheduler, run: Run, finish: Callable[[list[Ticket], list[Any]], None]):
        self._scheduler, self._run, self._finish = scheduler, run, finish
        self._loop = asyncio.get_running_loop()
        self._lanes: dict[Hashable, deque[Ticket]] = {}
        self._slow_lanes: dict[Hashable, deque[Ticket]] = {}
        self._limits: dict[int, int] = {}  # Tickets a batch, by a lane's hash, which keeps no model alive.

    def submit(self, ticket: Ticket) -> None:
        if (waiting := self._lanes.get(ticket.lane)) is None:
            if not self._lanes:
                self._loop.call_soon(self._advance)
            waiting = self._lanes[ticket.lane] = deque()
        waiting.append(ticket)

    def submit_slow(self, ticket: Ticket) -> None:
        """On threads, only requests of like size are merged, so that none waits for a far larger one."""
        lane = ticket.lane, ticket.weight.bit_length()
        if (waiting := self._slow_lanes.get(lane)) is None:
            waiting = self._slow_lanes[lane] = deque()
            self._loop.call_soon(self._advance_slow, lane)
        waiting.append(ticket)

    def _advance(self) -> None:
        """One batch of the next lane in rotation. The event loop reads its connections before another."""
        lane = next(iter(self._lanes))
        waiting = self._lanes.pop(lane)
        limit = self._limits.get(hash(lane), SMALL_ROWS)
        batch, outcomes, start = _take(waiting, limit), None, time.perf_counter()
        try:
            outcomes = within(LOOP_SECONDS, partial(self._isolating, batch)) if batch else None
        except CancelledError:
            if len(batch) == 1:
                self.submit_slow(batch[0])
            else:
                waiting.extendleft(reversed(batch))
                self._set_limit(lane, 1)
        if waiting:
            self._lanes[lane] = waiting
        if self._lanes:
            self._loop.call_soon(self._advance)
        if outcomes:
            # As in TCP's slow start, the limit doubles for as long as there is time to spare.
            if len(batch) == limit < SMALL_ROWS and time.perf_counter() - start < LOOP_SECONDS / 2:
                self._set_limit(lane, 2 * limit)
            self._finish(batch, outcomes)

    def _set_limit(self, lane: Hashable, limit: int) -> None:
        if len(self._limits) >= MOST_LIMITS:
            self._limits.clear()
        self._limits[hash(lane)] = limit

    def _advance_slow(self, lane: Hashable) -> None:
        def done(outcomes: list[Any] | None) -> None:
            self._advance_slow(lane)
            if outcomes:
                self._finish(batch, outcomes)

        def is_wanted() -> bool:
            return any(ticket.is_open for ticket in batch)

        if batch := _take(self._slow_lanes[lane], SMALL_ROWS):
            self._scheduler.submit(partial(self._isolating, batch), is_wanted, done, small=True)
        else:
            del self._slow_lanes[lane]

    def _isolating(self, batch: list[Ticket]) -> list[Any]:
        """A batch that fails is halved until each failure is alone, be it a bad record or lack of memory."""
        outcomes = attempt(partial(self._run, batch))
        if not isinstance(outcomes, Exception):
            return list(outcomes)
        middle = len(batch) // 2
        return self._isolating(batch[:middle]) + self._isolating(batch[middle:]) if middle else [outcomes]


def _take(waiting: deque[Ticket], limit: int) -> list[Ticket]:
    """The oldest tickets that fit, without those whose callers have left."""
    batch: list[Ticket] = []
    weight = 0
    while waiting and len(batch) < limit and weight + waiting[0].weight <= SMALL_ROWS:
        if (ticket := waiting.popleft()).is_open:
            batch.append(ticket)
            weight += ticket.weight
    return batch
