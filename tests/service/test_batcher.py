"""The batcher and the scheduler, on made-up work whose cost the test decides."""

import asyncio
import math
import threading
import time

import pytest

from densor.schemas.cancellation import checkpoint
from densor.service.runtime import batcher
from densor.service.runtime import scheduler as scheduling
from densor.service.runtime.batcher import Batcher
from densor.service.runtime.errors import OverloadedError
from densor.service.runtime.requests import Line, Ticket
from densor.service.runtime.scheduler import TURNS, Scheduler


@pytest.fixture(autouse=True)
def _only_stated_costs_overrun(monkeypatch):
    monkeypatch.setattr(batcher, "LOOP_SECONDS", 3600)


class Valued(Ticket):
    def __init__(self, value, line):
        super().__init__()
        self.value, self.line, self.weight = value, line, 1


def in_one_line(*values):
    line = Line(most_rows=1, row_bytes=1)
    return [Valued(value, line) for value in values]


def outcomes_of(work, tickets):
    """By value, in the order that they were finished."""

    async def run():
        outcomes, scheduler = {}, Scheduler()
        merging = Batcher(
            scheduler,
            lambda batch: work([each.value for each in batch]),
            lambda batch, found: outcomes.update(zip([each.value for each in batch], found, strict=True)),
        )
        for each in tickets:
            merging.submit(each)
        while len(outcomes) < sum(each.is_open for each in tickets):
            await asyncio.sleep(0.001)
        scheduler.close()
        return outcomes

    return asyncio.run(asyncio.wait_for(run(), 120))


def test_what_waits_together_runs_together_without_those_who_left():
    batches, tickets = [], [*in_one_line("a", "b", "c"), *in_one_line("x")]
    tickets[1].is_open = False

    outcomes_of(lambda values: batches.append(values) or values, tickets)

    assert batches == [["a", "c"], ["x"]]


def test_a_batch_that_runs_out_of_memory_fails_only_the_request_that_cannot_fit():
    def with_room_for_five(sizes):
        if sum(sizes) > 5:
            raise MemoryError
        return [-size for size in sizes]

    outcomes = outcomes_of(with_room_for_five, in_one_line(1, 3, 9, 2, 5, 4))

    assert isinstance(outcomes.pop(9), MemoryError)
    assert outcomes == {size: -size for size in (1, 3, 2, 5, 4)}


def test_a_costly_request_leaves_the_event_loop_and_holds_up_none_of_its_batch():
    loop_thread, cheap_ones_done, sizes = threading.current_thread(), threading.Event(), []

    def work(values):
        if "costly" in values:
            checkpoint(math.inf)
            assert cheap_ones_done.wait(60)
        else:
            sizes.append(len(values))
        if 39 in values:
            cheap_ones_done.set()
        return [threading.current_thread() is loop_thread] * len(values)

    outcomes = outcomes_of(work, in_one_line(0, "costly", *range(1, 40)))

    assert outcomes == dict.fromkeys(range(40), True) | {"costly": False}
    assert max(sizes) >= 16


def test_batches_settle_near_the_most_that_fits():
    sizes = []

    def work(values):
        checkpoint(math.inf if len(values) > 20 else 0)
        sizes.append(len(values))
        return values

    outcomes_of(work, in_one_line(*range(2000)))

    assert sum(sizes) / len(sizes) > 10


def endless():
    while True:
        time.sleep(0.001)
        checkpoint()


def test_brief_work_overtakes_endless_work_which_stops_when_unwanted():
    async def run():
        scheduler, is_wanted, ended = Scheduler(), [True], asyncio.Queue()
        for _ in range(3 * TURNS):
            scheduler.submit(endless, lambda: is_wanted[0], ended.put_nowait, small=False)
        scheduler.submit(lambda: "brief", lambda: True, ended.put_nowait, small=False)
        first, is_wanted[0] = await ended.get(), False
        return [first] + [await ended.get() for _ in range(3 * TURNS)]

    assert asyncio.run(asyncio.wait_for(run(), 120)) == ["brief"] + [None] * 3 * TURNS


def test_past_so_many_paused_tasks_one_is_refused(monkeypatch):
    monkeypatch.setattr(scheduling, "MOST_PAUSED", 1)

    async def run():
        scheduler, ended = Scheduler(), asyncio.Queue()
        for _ in range(TURNS + 2):
            scheduler.submit(endless, lambda: True, ended.put_nowait, small=True)
        first = await ended.get()
        scheduler.close()
        return [first] + [await ended.get() for _ in range(TURNS + 1)]

    first, *others = asyncio.run(asyncio.wait_for(run(), 120))
    assert isinstance(first, OverloadedError)
    assert others == [None] * (TURNS + 1)
