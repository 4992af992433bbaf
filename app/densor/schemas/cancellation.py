"""Lets long work stop soon after its caller has gone.

Whoever starts the work runs it under `cancellable`. The work calls `checkpoint` between bounded steps.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class CancelledError(BaseException):
    """Not an `Exception`, so that no handler on the way mistakes it for a fault."""


_is_cancelled: ContextVar[Callable[[], bool]] = ContextVar("is_cancelled", default=lambda: False)


@contextmanager
def cancellable(is_cancelled: Callable[[], bool]) -> Iterator[None]:
    """Holds for this thread, and for any that is given a copy of its context."""
    token = _is_cancelled.set(is_cancelled)
    try:
        yield
    finally:
        _is_cancelled.reset(token)


def checkpoint() -> None:
    if _is_cancelled.get()():
        raise CancelledError
