"""Merges the jobs that wait for the same work, and runs them as soon as it is free. There is no timer."""

import asyncio
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

from polars.exceptions import PanicException

from densor.service import metrics

Item = TypeVar("Item", contravariant=True)
Result = TypeVar("Result", covariant=True)

SMALL_ROWS = 256
"""Requests up to this size have their own lanes, so they never wait behind a large one."""

LEAST_ROWS = 64
BATCH_SECONDS = 0.1
LOOP_SECONDS = 0.02
"""A small batch expected to take no longer runs on the event loop, which spares two thread switches."""

THREADS = 4
MOST_PACES = 1024


class Work(Protocol[Item, Result]):
    """Gives one result for each item. Items can share a batch if their works are equal."""

    def __call__(self, items: Sequence[Item], /) -> Sequence[Result]: ...

    def __hash__(self) -> int: ...


class Lane(NamedTuple):
    work: Work[Any, Any]
    large: bool


class Job(NamedTuple):
    item: Any
    rows: int
    result: asyncio.Future[Any]


class Batcher:
    """Each lane runs one batch at a time, sized by the pace of its last one. Lanes share a few threads."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._threads = ThreadPoolExecutor(THREADS, thread_name_prefix="densor-batch")
        self._waiting: dict[Lane, deque[Job]] = {}
        self._running_since: dict[Lane, float] = {}
        self._rows_per_second: dict[int, float] = {}  # By a lane's hash, which keeps no model alive.
        self._closed = False

    def submit(self, work: Work[Item, Result], item: Item, rows: int, large: bool) -> asyncio.Future[Result]:
        """Cancelling the result withdraws the job."""
        lane, job = Lane(work, large), Job(item, rows, self._loop.create_future())
        if (jobs := self._waiting.get(lane)) is None:
            jobs = self._waiting[lane] = deque()
            self._loop.call_soon(self._advance, lane)
        jobs.append(job)
        return job.result

    def run_if_quick(
        self, work: Work[Item, Result], items: list[Item], rows: int
    ) -> Sequence[Result | Exception]:
        """Runs a ready-made batch here and now, or gives no results if that could hold up the event loop."""
        lane = Lane(work, False)
        if not self._is_quick(lane, rows):
            return ()
        results, seconds = _timed(lane, items)
        self._loop.call_soon(self._learn, lane, rows, results, seconds)
        return results

    def slice_rows(self, work: Work[Any, Any]) -> int:
        """How many rows of a large request to submit at a time."""
        return self._budget(Lane(work, True))

    def is_alive(self, patience: float) -> bool:
        """False once closed, or while a batch has been stuck for longer than `patience` seconds."""
        now = time.perf_counter()
        return not self._closed and all(now - since < patience for since in self._running_since.values())

    def close(self) -> None:
        self._closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _rows_in(self, seconds: float, lane: Lane) -> float:
        return seconds * self._rows_per_second.get(hash(lane), 0)

    def _is_quick(self, lane: Lane, rows: int) -> bool:
        return not lane.large and rows <= self._rows_in(LOOP_SECONDS, lane)

    def _budget(self, lane: Lane) -> int:
        return max(LEAST_ROWS, int(self._rows_in(BATCH_SECONDS, lane)))

    def _advance(self, lane: Lane) -> None:
        batch, rows = _take(self._waiting[lane], self._budget(lane))
        if not batch:
            del self._waiting[lane]
            return
        run = partial(_timed, lane, [job.item for job in batch])
        if self._is_quick(lane, rows):
            self._finish(lane, batch, rows, *run())
        else:
            self._running_since[lane] = time.perf_counter()
            running = self._loop.run_in_executor(self._threads, run)
            running.add_done_callback(partial(self._finish_thread, lane, batch, rows))

    def _finish_thread(self, lane: Lane, batch: list[Job], rows: int, running: asyncio.Future[Any]) -> None:
        del self._running_since[lane]
        if not running.cancelled():
            self._finish(lane, batch, rows, *running.result())

    def _finish(self, lane: Lane, batch: list[Job], rows: int, results: list[Any], seconds: float) -> None:
        for job, result in zip(batch, results, strict=True):
            if not job.result.cancelled():
                (job.result.set_exception if isinstance(result, Exception) else job.result.set_result)(result)
        self._learn(lane, rows, results, seconds)
        self._loop.call_soon(self._advance, lane)  # After the callers' turn, so next slices are in line.

    def _learn(self, lane: Lane, rows: int, results: list[Any], seconds: float) -> None:
        metrics.BATCH_ROWS.observe(rows)
        if len(self._rows_per_second) >= MOST_PACES:
            self._rows_per_second.clear()
        if all(isinstance(result, Exception) for result in results):
            return  # A refusal can be instant, which says nothing about the pace of real work.
        # Nor does a very short batch show that the pace has dropped: its time is mostly overhead.
        known = self._rows_per_second.get(hash(lane), 0) if seconds < LOOP_SECONDS / 10 else 0
        self._rows_per_second[hash(lane)] = max(rows / seconds, known)


def _take(jobs: deque[Job], budget: int) -> tuple[list[Job], int]:
    """The oldest jobs that fit, and at least one, without those whose callers have left."""
    batch: list[Job] = []
    rows = 0
    while jobs and (not batch or rows + jobs[0].rows <= budget):
        if not (job := jobs.popleft()).result.cancelled():
            batch.append(job)
            rows += job.rows
    return batch, rows


def _timed(lane: Lane, items: list[Any]) -> tuple[list[Any], float]:
    """A small batch stays on one thread, whose own clock does not count the time that it was preempted."""
    clock = time.perf_counter if lane.large else time.thread_time
    start = clock()
    return _isolating(lane.work, items), clock() - start


def _isolating(work: Work[Item, Result], items: list[Item]) -> list[Result | Exception]:
    """A batch that fails is halved until each failure is alone, be it a bad record or a lack of memory."""
    try:
        return list(work(items))
    except (Exception, PanicException) as error:
        if len(items) == 1:
            return [error if isinstance(error, Exception) else RuntimeError(error)]
    middle = len(items) // 2
    return _isolating(work, items[:middle]) + _isolating(work, items[middle:])
