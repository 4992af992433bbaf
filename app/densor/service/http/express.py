"""The quick transport, for plain POSTs with small bodies. It goes straight from the socket to the pipeline.

A task, ASGI messages and a timer for each request would cost twice what scoring its record does.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from http import HTTPStatus
from typing import Protocol

from densor.service.http.bodies import QUICK_BYTES
from densor.service.http.endpoint import Endpoint
from densor.service.http.exchange import Exchange, Service
from densor.service.http.messages import SAFE_ID, Headers, RequestHead, request_id
from densor.service.http.refusals import RefusalError
from densor.service.runtime import metrics

LARGEST_KNOWN_HEAD, MOST_KNOWN_HEADS = 4 << 10, 1024

_ID_HEADER = b"\r\nx-request-id:"
_ID_VALUE = re.compile(rb" (%b)(?=\r\n|\Z)" % SAFE_ID.pattern)


class Wire(Protocol):
    def respond(self, head: bytes, chunks: list[bytes]) -> None:
        """`head` lacks the headers that belong to the connection, and the blank line."""


class ExpressExchange(Exchange):
    __slots__ = ("wire",)
    wire: Wire

    def send(self, status: int, headers: Headers, chunks: list[bytes]) -> None:
        head = _head(status, headers), sum(map(len, chunks)), self.id
        self.wire.respond(b"%bcontent-length: %d\r\nx-request-id: %b\r\n" % head, chunks)


class Express:
    def __init__(self, service: Service) -> None:
        self.service = service
        self._known: dict[bytes, tuple[Endpoint, int]] = {}

    def endpoint(self, target: bytes, headers: Mapping[bytes, bytes]) -> Endpoint | None:
        """For a POST whose head has been parsed. None leaves it to the gateway."""
        length = int(headers.get(b"content-length", 0))
        path, _, query = target.partition(b"?")
        if not 0 < length <= QUICK_BYTES or b"expect" in headers or _is_escaped(target, path):
            return None
        try:
            return self.service.endpoint(RequestHead.of(path.decode(), query, headers))
        except RefusalError:
            return None

    def begin(self, endpoint: Endpoint, their_id: bytes | None, wire: Wire) -> Exchange:
        metrics.EXPRESS_REQUESTS.pending += 1
        exchange = ExpressExchange(self.service, endpoint, request_id(their_id))
        exchange.wire = wire
        return exchange

    def learn(self, data: bytes, endpoint: Endpoint, length: int) -> None:
        """`data` begins with a head that the parser has passed, and which leads to this endpoint."""
        head, ended, _ = data.partition(b"\r\n\r\n")
        if (
            ended
            and len(head) <= LARGEST_KNOWN_HEAD
            and head.startswith(b"POST ")
            and (rest := _without_id(head)[0])
        ):
            if len(self._known) >= MOST_KNOWN_HEADS:
                self._known.clear()
            self._known[rest] = endpoint, length

    def recognise(self, data: bytes) -> tuple[Endpoint, bytes | None, bytes] | None:
        """The endpoint, ID and body, if these bytes are one whole request with a head that was seen before.

        A client's heads differ in little but the ID and length, and the parser calls Python for each line.
        """
        head, _, body = data.partition(b"\r\n\r\n")
        if len(head) > LARGEST_KNOWN_HEAD:
            return None
        rest, their_id = _without_id(head)
        known = self._known.get(rest)
        return (known[0], their_id, body) if known and known[1] == len(body) else None


def _without_id(head: bytes) -> tuple[bytes, bytes | None]:
    """With one letter in the place of a safe ID, which leaves a head that means the same. Else nothing."""
    start = head.lower().rfind(_ID_HEADER) + len(_ID_HEADER)
    if start < len(_ID_HEADER):
        return head, None
    found = _ID_VALUE.match(head, start)
    return (head[:start] + b" x" + head[found.end() :], found[1]) if found else (b"", None)


def _is_escaped(target: bytes, path: bytes) -> bool:
    return not (path.startswith(b"/") and target.isascii()) or b"%" in path or b"#" in target


@lru_cache(64)
def _head(status: int, headers: Headers) -> bytes:
    lines = [f"HTTP/1.1 {status} {HTTPStatus(status).phrase}".encode(), *map(b": ".join, headers)]
    return b"\r\n".join([*lines, b""])
