"""Merges the small requests that wait for the same work, and runs them at once. There is no timer.

A batch is first tried on the event loop, which spares two thread switches, under a time limit. One record can
cost a thousand times what another does, so nothing is assumed: a batch that overruns is taken apart, and a
request that overruns alone goes to a thread.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

from densor.schemas.cancellation import CancelledError, within
from densor.service.runtime.admission import SMALL_ROWS
from densor.service.runtime.requests import Line, Ticket
from densor.service.runtime.scheduler import Scheduler, attempt

LOOP_SECONDS = 0.008
"""The most work that one batch may do on the event loop."""

Run = Callable[[list[Ticket]], Sequence[Any]]


class Batcher:
    """`run` gives an outcome for each ticket of a batch, and `finish` is handed them."""

    def __init__(self, scheduler: Scheduler, run: Run, finish: Callable[[list[Ticket], list[Any]], None]):
        self._scheduler, self._run, self._finish = scheduler, run, finish
        self._loop = asyncio.get_running_loop()
        self._lines: dict[Line, deque[Ticket]] = {}
        self._slow_lines: dict[Hashable, deque[Ticket]] = {}

    def submit(self, ticket: Ticket) -> None:
        if (waiting := self._lines.get(ticket.line)) is None:
            if not self._lines:
                self._loop.call_soon(self._advance)
            waiting = self._lines[ticket.line] = deque()
        waiting.append(ticket)

    def submit_slow(self, ticket: Ticket) -> None:
        """On threads, only requests of like size are merged, so that none waits for a far larger one."""
        line = ticket.line, ticket.weight.bit_length()
        if (waiting := self._slow_lines.get(line)) is None:
            waiting = self._slow_lines[line] = deque()
            self._loop.call_soon(self._advance_slow, line)
        waiting.append(ticket)

    def _advance(self) -> None:
        """One batch of the next line in rotation. The event loop reads its connections before another."""
        line = next(iter(self._lines))
        waiting = self._lines.pop(line)
        batch, outcomes = _take(waiting, line.batch_limit), None
        try:
            outcomes = within(LOOP_SECONDS, partial(self._isolating, batch)) if batch else None
        except CancelledError:
            line.slow_down(len(batch))
            if len(batch) == 1:
                self.submit_slow(batch[0])
            else:
                waiting.extendleft(reversed(batch))
        if waiting:
            self._lines[line] = waiting
        if self._lines:
            self._loop.call_soon(self._advance)
        if outcomes:
            line.speed_up(len(batch))
            self._finish(batch, outcomes)

    def _advance_slow(self, line: Hashable) -> None:
        def done(outcomes: list[Any] | Exception | None) -> None:
            self._advance_slow(line)
            if outcomes:
                self._finish(batch, outcomes if isinstance(outcomes, list) else [outcomes] * len(batch))

        def is_wanted() -> bool:
            return any(ticket.is_open for ticket in batch)

        if batch := _take(self._slow_lines[line], SMALL_ROWS):
            self._scheduler.submit(partial(self._isolating, batch), is_wanted, done, small=True)
        else:
            del self._slow_lines[line]

    def _isolating(self, batch: list[Ticket]) -> list[Any]:
        """A batch that fails is halved until each failure is alone, be it a bad record or lack of memory."""
        outcomes = attempt(partial(self._run, batch))
        if not isinstance(outcomes, Exception):
            return list(outcomes)
        middle = len(batch) // 2
        return self._isolating(batch[:middle]) + self._isolating(batch[middle:]) if middle else [outcomes]


def _take(waiting: deque[Ticket], limit: float) -> list[Ticket]:
    """The oldest tickets that fit, without those whose callers have left."""
    batch: list[Ticket] = []
    weight = 0
    while waiting and len(batch) + 1 <= limit and weight + waiting[0].weight <= SMALL_ROWS:
        if (ticket := waiting.popleft()).is_open:
            batch.append(ticket)
            weight += ticket.weight
    return batch
