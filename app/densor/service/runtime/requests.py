"""What a wire format hands to the pipeline, and what it gets back."""

import time
from collections.abc import Callable, Hashable, Mapping
from typing import Any, Protocol

import msgspec

from densor.service.runtime.calls import Call, SentRecords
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

Reader = Callable[[Reserve], Request]


class Ticket:
    """One request's way through the pipeline. A transport adds `deliver`, and closes the ticket after it."""

    is_open = False
    """Whether the caller still waits for an outcome."""
    is_hit = False
    queued_rows = queued_bytes = 0
    cache_key = b""

    # The pipeline sets these once it has read the request.
    request: Request
    served: Served
    rows: int
    weight: int
    """Its rows, or more where they are wide."""
    lane: Hashable
    """Tickets in one lane can share a batch."""

    def __init__(self) -> None:
        self.started = time.perf_counter()

    def deliver(self, outcome: Reply | Exception) -> None:
        raise NotImplementedError
