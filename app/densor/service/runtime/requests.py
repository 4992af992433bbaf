"""What a wire format hands to the pipeline, and what it gets back."""

import math
import time
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import msgspec

from densor.service.runtime.calls.base import Call, SentRecords
from densor.service.runtime.catalog import Served

Metadata = tuple[tuple[bytes, bytes], ...]


class Reply(msgspec.Struct, array_like=True, gc=False):
    """An answer as its wire format wrote it."""

    chunks: list[bytes]
    metadata: Metadata
    scored: bytes = b""
    """What the monitor counts. It is cached with the answer, or repeated records would go uncounted."""


class Writer(Protocol):
    """Writes an answer a slice at a time, so that its rows are never all Python objects at once."""

    @property
    def takes_frames(self) -> bool:
        """Whether rows must come as a frame, and not as a list."""

    def part(self, rows: Any) -> tuple[Any, int]:
        """Some rows in compact form, and about how many bytes of the answer they make."""

    def whole(self, served: Served, call: Call[Any], parts: list[Any], facts: Mapping[str, Any]) -> Reply: ...


class Request(msgspec.Struct, gc=False):
    call: Call[Any]
    records: SentRecords
    writer: Writer
    size: int
    """The bytes that it holds, unpacked."""
    identity: bytes
    """Requests with the same identity may be given the same reply. Empty means: do without the cache."""


Reserve = Callable[[int], None]
"""Claims so many bytes in all for a request, or raises `OverloadedError`."""

Reader = Callable[[bytes, Reserve], Request]


class Line:
    """The requests of one call, with equal options, to one version. Small ones can share a batch."""

    def __init__(self, most_rows: int, row_bytes: int) -> None:
        self.most_rows, self.row_bytes = most_rows, row_bytes
        self.batch_limit: float = math.inf
        """How many may share one now. It moves as TCP's window does (Jacobson, 1988)."""
        self._safe_limit = math.inf

    def slow_down(self, overran: int) -> None:
        """Down to one, since a single costly request may have been the cause. If so, size is not to blame."""
        self.batch_limit, self._safe_limit = 1, overran / 2 if overran > 1 else math.inf

    def speed_up(self, ran: int) -> None:
        if ran + 1 > self.batch_limit:
            self.batch_limit = max(min(2 * self.batch_limit, self._safe_limit), self.batch_limit * 17 / 16)


class Ticket:
    """One request's way through the pipeline. A transport adds `deliver`, and closes the ticket after it."""

    __slots__ = (
        "cache_key",
        "is_hit",
        "is_open",
        "line",
        "queued_bytes",
        "queued_rows",
        "request",
        "rows",
        "served",
        "started",
        "uses_redis",
        "weight",
    )

    # The pipeline sets these once it has read the request.
    request: Request
    served: Served
    rows: int
    weight: int
    """Its rows, or more where they are wide."""
    line: Line

    def __init__(self) -> None:
        self.started = time.perf_counter()
        self.is_open = True
        """Whether the caller still waits for an outcome."""
        self.is_hit, self.uses_redis, self.cache_key = False, False, b""
        self.queued_rows = self.queued_bytes = 0

    def deliver(self, outcome: Reply | Exception) -> None:
        raise NotImplementedError
