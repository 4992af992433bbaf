"""Lets reading, computing and writing run at the same time."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")


def one_ahead(batches: Iterable[Item]) -> Iterator[Item]:
    """Makes the next batch on a thread while the caller works on this one."""
    source = iter(batches)
    with ThreadPoolExecutor(1, thread_name_prefix="densor-batch") as thread:
        upcoming = thread.submit(next, source, None)
        while (batch := upcoming.result()) is not None:
            upcoming = thread.submit(next, source, None)
            yield batch
