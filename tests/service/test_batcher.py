"""What no request can be made to do on a CPU: run out of memory, or find the batcher closed."""

import asyncio

from densor.service.batcher import Batcher


def with_room_for_four(sizes):
    if sum(sizes) > 4:
        raise MemoryError
    return [-size for size in sizes]


def test_a_batch_that_runs_out_of_memory_fails_only_the_job_that_cannot_fit():
    async def run():
        batcher = Batcher()
        jobs = [batcher.submit(with_room_for_four, size, size, large=False) for size in [1, 3, 9, 2, 2, 4]]
        results = await asyncio.gather(*jobs, return_exceptions=True)
        assert batcher.is_alive(patience=60)
        batcher.close()
        assert not batcher.is_alive(patience=60)
        return results

    results = asyncio.run(run())

    assert isinstance(results.pop(2), MemoryError)
    assert results == [-1, -3, -2, -2, -4]


def test_a_withdrawn_job_is_never_run():
    batches = []

    def work(items):
        batches.append(items)
        return items

    async def run():
        batcher = Batcher()
        first, second, third = (batcher.submit(work, name, 1, large=False) for name in "abc")
        second.cancel()
        await asyncio.gather(first, third)
        batcher.close()

    asyncio.run(run())

    assert batches == [["a", "c"]]
