"""Lets long work stop soon after its caller has gone.

Whoever starts the work runs it under `cancellable`. The work calls `checkpoint` between bounded steps. It may
be paused there or abandoned and run again, so it keeps no half-made result and holds no plain lock meanwhile.
"""

import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import Context, ContextVar
from typing import TypeVar

Returned = TypeVar("Returned")


class CancelledError(BaseException):
    """Not an `Exception`, so that no handler on the way mistakes it for a fault."""


_is_cancelled: ContextVar[Callable[[], bool]] = ContextVar("is_cancelled", default=lambda: False)
_ends_at = ContextVar("ends_at", default=(math.inf, math.inf))
"""By the wall clock, and by the thread's own."""

WALL_CLOCK_SLACK = 4
"""Time that other processes take is not the work's doing, but waiting must end too."""


@contextmanager
def cancellable(is_cancelled: Callable[[], bool]) -> Iterator[None]:
    """Holds for this thread, and for any that is given a copy of its context."""
    token = _is_cancelled.set(is_cancelled)
    try:
        yield
    finally:
        _is_cancelled.reset(token)


def within(seconds: float, work: Callable[[], Returned]) -> Returned:
    """Runs `work`, and cancels it at the first checkpoint that shows it will take longer than this."""
    token = _ends_at.set((time.perf_counter() + WALL_CLOCK_SLACK * seconds, time.thread_time() + seconds))
    try:
        return work()
    finally:
        _ends_at.reset(token)


def impatient() -> Context:
    """Work that is run in this context is cancelled before a slow step, and has no other limit."""
    context = Context()
    context.run(_ends_at.set, (sys.float_info.max,) * 2)
    return context


def checkpoint(next_seconds: float = 0.0) -> None:
    """`next_seconds` is how long the coming step takes, if that is known: `math.inf` for a slow one."""
    wall_end, own_end = _ends_at.get()
    if _is_cancelled.get()() or (
        wall_end < math.inf
        and (time.perf_counter() > wall_end or time.thread_time() + next_seconds > own_end)
    ):
        raise CancelledError


def acquire(lock: "threading.Lock | threading.RLock") -> None:
    """Waits for a lock, and can be cancelled meanwhile."""
    while not lock.acquire(timeout=0.002):
        checkpoint()
