"""Runs long work on threads, which take turns at their checkpoints.

How long work will take is not known beforehand, so this is a multilevel feedback queue (Corbató, 1962): the
longer a task has run, the later its turn. Brief work never waits for long work, and equals go in order.
"""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from polars.exceptions import PanicException

from densor.schemas.cancellation import CancelledError, cancellable, checkpoint
from densor.service.runtime.errors import OverloadedError

TURNS = 2
"""One task can run Python while another is in the engine. More would keep the event loop from the GIL."""

MOST_TASKS = 1024
MOST_PAUSED = 32
"""A paused task keeps its thread and its working arrays. Past this, the one that has run least is refused."""

TICK_SECONDS = 0.01
FIRST_LEVEL_TICKS = 10
"""Each level lasts four times as long as the one before."""

STALLED_SECONDS = 0.25
"""If no turn is dealt for this long, paused tasks go on, in case the event loop waits for their lock."""


class _Task:
    def __init__(self, work: Callable[[], Any], is_wanted: Callable[[], bool], ticks: int) -> None:
        self.work, self.is_wanted, self.ticks = work, is_wanted, ticks
        self.turn = threading.Event()
        self.has_begun = self.is_refused = self.is_passed_over = False
        self.unwanted_ticks = 0

    def level(self) -> int:
        return (int(self.ticks / FIRST_LEVEL_TICKS).bit_length() + 1) // 2

    def run(self) -> Any:
        try:
            with cancellable(self._wait_for_turn):
                checkpoint()
                return attempt(self.work)
        except CancelledError:
            return OverloadedError() if self.is_refused else None

    def _wait_for_turn(self) -> bool:
        while not self.turn.is_set() and self.is_passed_over:
            self.is_passed_over = False
            self.turn.wait(STALLED_SECONDS)
        return self.unwanted_ticks > 0


class Scheduler:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._threads = ThreadPoolExecutor(4 * MOST_PAUSED, thread_name_prefix="densor-work")
        self._tasks: dict[_Task, Callable[[Any], None]] = {}  # Oldest first.
        self._ticking = False

    def submit(
        self, work: Callable[[], Any], is_wanted: Callable[[], bool], done: Callable[[Any], None], small: bool
    ) -> None:
        """`done` gets the work's value or exception, or None if it stopped because nobody wanted it."""
        if len(self._tasks) >= MOST_TASKS:
            self._loop.call_soon(done, OverloadedError())
            return
        self._tasks[_Task(work, is_wanted, 0 if small else FIRST_LEVEL_TICKS)] = done
        self._deal()
        if not self._ticking:
            self._tick_later()

    @property
    def stuck_seconds(self) -> float:
        """The longest that any task has gone on since it was told to stop."""
        return TICK_SECONDS * max((task.unwanted_ticks for task in self._tasks), default=0)

    def close(self) -> None:
        for task in self._tasks:
            task.is_wanted = bool
        self._deal()
        self._threads.shutdown(wait=False)

    def _deal(self) -> None:
        turns = TURNS
        paused = [task for task in self._tasks if task.has_begun and not task.turn.is_set()]
        for task in sorted(paused, key=lambda task: -task.ticks)[MOST_PAUSED:]:
            task.is_refused = True
        for task in sorted(self._tasks, key=_Task.level):
            if task.is_refused or not task.is_wanted():
                task.unwanted_ticks = max(task.unwanted_ticks, 1)
            elif (turns := turns - 1) < 0:
                task.is_passed_over = True
                task.turn.clear()
                continue
            task.turn.set()
            if not task.has_begun:
                task.has_begun = True
                running = self._loop.run_in_executor(self._threads, task.run)
                running.add_done_callback(partial(self._finish, task))

    def _finish(self, task: _Task, running: asyncio.Future[Any]) -> None:
        self._tasks.pop(task)(running.result())
        self._deal()

    def _tick_later(self) -> None:
        self._ticking = bool(self._tasks)
        if self._ticking:
            self._loop.call_later(TICK_SECONDS, self._tick)

    def _tick(self) -> None:
        self._tick_later()
        for task in self._tasks:
            task.ticks += task.turn.is_set()
            task.unwanted_ticks += task.unwanted_ticks > 0
        self._deal()


def attempt(work: Callable[[], Any]) -> Any:
    """The work's value, or its exception."""
    try:
        return work()
    except (Exception, PanicException) as error:
        return as_exception(error)


def as_exception(error: BaseException) -> Exception:
    """A panic in polars is a fault like any other, though it is no `Exception`."""
    return error if isinstance(error, Exception) else RuntimeError().with_traceback(error.__traceback__)
