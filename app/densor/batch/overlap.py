"""Lets reading, computing and writing run at the same time."""

import threading
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import TypeVar

from densor.schemas.cancellation import cancellable, checkpoint

Item = TypeVar("Item")

_POLL_SECONDS = 0.02


@contextmanager
def one_ahead(items: Iterable[Item], patience: float | None = None) -> Iterator[Iterator[Item]]:
    """Makes the next item on a thread while the caller works on this one.

    Leaving the block cancels the thread, and waits for it for up to `patience` seconds.
    """
    made, wanted = SimpleQueue[Item | BaseException | None](), threading.Semaphore(0)
    left = threading.Event()

    def make() -> None:
        try:
            with cancellable(left.is_set):
                for item in items:
                    made.put(item)
                    wanted.acquire()
                    checkpoint()
            made.put(None)
        except BaseException as error:
            made.put(error)
        finally:
            if isinstance(items, Generator):
                items.close()

    def take() -> Item | BaseException | None:
        while True:
            checkpoint()
            with suppress(Empty):
                return made.get(timeout=_POLL_SECONDS)

    def taken() -> Iterator[Item]:
        while (item := take()) is not None:
            if isinstance(item, BaseException):
                raise item
            wanted.release()
            yield item

    thread = threading.Thread(target=make, name="densor-batch", daemon=True)
    thread.start()
    try:
        yield taken()
    finally:
        left.set()
        wanted.release()
        thread.join(patience)
