"""How many threads to use, and the pool that runs blocks of rows on them."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import joblib

_limit: int | None = None


def cpu_count() -> int:
    """The cores this process may use, within a container's CPU quota."""
    return int(joblib.cpu_count())


def set_threads(count: int) -> None:
    """Caps the threads that one call may use, as when several workers share the cores."""
    global _limit
    _limit = count
    thread_count.cache_clear()


@cache
def thread_count() -> int:
    return _limit or cpu_count()


@cache
def pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="densor-engine")


if hasattr(os, "register_at_fork"):  # A forked process inherits the pool, but not its threads.
    os.register_at_fork(after_in_child=pool.cache_clear)
