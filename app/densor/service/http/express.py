"""The quick transport, for plain POSTs with small bodies. It goes straight from the socket to the pipeline.

A task, ASGI messages and a timer for each request would cost twice what scoring its record does.
"""

from collections.abc import Mapping
from functools import lru_cache
from http import HTTPStatus
from typing import Protocol

from densor.service.http.bodies import QUICK_BYTES
from densor.service.http.endpoint import Endpoint
from densor.service.http.exchange import Exchange, Service
from densor.service.http.messages import Headers, HttpResponse, RequestHead
from densor.service.http.refusals import RefusalError
from densor.service.runtime import metrics


class Wire(Protocol):
    def respond(self, head: bytes, chunks: list[bytes]) -> None:
        """`head` lacks the headers that belong to the connection, and the blank line."""


class ExpressExchange(Exchange):
    def __init__(
        self, service: Service, endpoint: Endpoint, headers: Mapping[bytes, bytes], wire: Wire
    ) -> None:
        super().__init__(service, endpoint, headers)
        self._wire = wire

    def send(self, response: HttpResponse) -> None:
        head = _head(response.status, response.headers), sum(map(len, response.chunks)), self.id
        self._wire.respond(b"%bcontent-length: %d\r\nx-request-id: %b\r\n" % head, response.chunks)


class Express:
    def __init__(self, service: Service) -> None:
        self.service = service

    def begin(self, target: bytes, headers: Mapping[bytes, bytes], wire: Wire) -> Exchange | None:
        """For a POST whose head has been read. None leaves it to the gateway."""
        length = int(headers.get(b"content-length", 0))
        path, _, query = target.partition(b"?")
        if not 0 < length <= QUICK_BYTES or b"expect" in headers or _is_escaped(target, path):
            return None
        try:
            endpoint = self.service.endpoint(RequestHead.of(path.decode(), query, headers))
        except RefusalError:
            return None
        if endpoint is None:
            return None
        metrics.EXPRESS_REQUESTS.inc()
        return ExpressExchange(self.service, endpoint, headers, wire)


def _is_escaped(target: bytes, path: bytes) -> bool:
    return not (path.startswith(b"/") and target.isascii()) or b"%" in path or b"#" in target


@lru_cache(64)
def _head(status: int, headers: Headers) -> bytes:
    lines = [f"HTTP/1.1 {status} {HTTPStatus(status).phrase}".encode(), *map(b": ".join, headers)]
    return b"\r\n".join([*lines, b""])
