"""uvicorn's HTTP connection, with a door to the express lane and limits on stalling.

Nothing else touches uvicorn's internals.
"""

import asyncio
import socket
import time
from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from densor.service.http.endpoint import Endpoint
from densor.service.http.exchange import Exchange
from densor.service.http.express import Express
from densor.service.http.messages import LARGEST_HEAD

MOST_PIPELINED = 1024
PROBE_SECONDS = 0.05
GRACE_SECONDS = 0.5
"""After the deadline, so that the pipeline's own refusal comes first."""


class _ExpressCycle:
    """Stands for the lane's request among uvicorn's, which then holds back any that follow."""

    response_started = False

    def __init__(self) -> None:
        self.response_complete, self.keep_alive = False, True
        self.message_event = asyncio.Event()


class HttpProtocol(HttpToolsProtocol):
    """Every head passes uvicorn's parser at least once, so the transports agree on where a request ends."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._express: Express = self.app_state["express"]
        self._request_seconds = self._express.service.settings.deadline_seconds
        self._own_cycle: Any = _ExpressCycle()
        self._running: Any = self._own_cycle
        self._own_cycle.response_complete = True
        self._exchange: Exchange | None = None
        self._body: list[bytes] | None = None
        self._head_bytes = 0  # Or of trailers, or of whatever else is no body.
        self._fresh = b""  # What is being parsed, while the first head in it is.
        self._mid_request = False
        self._began = time.monotonic()
        self._watch()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        self._close_exchange()
        self._running.disconnected = True  # uvicorn tells only the last of several pipelined requests.
        self._running.message_event.set()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if not self._mid_request and self._is_idle() and (known := self._express.recognise(data)):
            self._began = time.monotonic()
            return self._begin(known[0], known[1], keep_alive=True).submit(known[2])
        self._head_bytes += len(data)
        self._fresh = b"" if self._mid_request else data
        try:
            while data := self._parse(data):
                pass
        except httptools.HttpParserError:
            self.send_400_response("Invalid HTTP request received.")
        else:
            if self._head_bytes > LARGEST_HEAD or len(self.pipeline) > MOST_PIPELINED:
                self.send_400_response("The request's head is too large, or too many requests are pipelined.")
        self._fresh = b""
        return None

    def _parse(self, data: bytes) -> bytes:
        """Gives what must be parsed again. httptools skips the body of a request that offers an upgrade."""
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            if (method := self.parser.get_method()) == b"CONNECT":
                raise httptools.HttpParserError from None
            first = b"%b %b HTTP/%b" % (method, self.url, self.parser.get_http_version().encode())
            lines = [b": ".join(header) for header in self.headers if header[0] != b"upgrade"]
            self.parser = httptools.HttpRequestParser(self)
            return b"\r\n".join([first, *lines, b"", data[upgrade.args[0] :]])
        return b""

    def on_message_begin(self) -> None:
        self._mid_request, self._head_bytes, self._began = True, 0, time.monotonic()
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        parser, fresh, self._head_bytes, self._fresh = self.parser, self._fresh, 0, b""
        if parser.should_upgrade():
            return
        headers = dict(self.headers)
        is_plain = self._is_idle() and parser.get_method() == b"POST" and parser.get_http_version() == "1.1"
        if not (is_plain and (endpoint := self._express.endpoint(self.url, headers))):
            super().on_headers_complete()
            return
        self._begin(endpoint, headers.get(b"x-request-id"), parser.should_keep_alive())
        self._body = []
        if parser.should_keep_alive():
            self._express.learn(fresh, endpoint, int(headers[b"content-length"]))

    def _is_idle(self) -> bool:
        return (
            self._running.response_complete
            and self._running.keep_alive
            and not self.pipeline
            and not self.flow.write_paused
        )

    def _begin(self, endpoint: Endpoint, their_id: bytes | None, keep_alive: bool) -> Exchange:
        cycle = self.cycle = self._running = self._own_cycle
        cycle.response_complete, cycle.keep_alive = False, keep_alive
        self._exchange = self._express.begin(endpoint, their_id, self)
        return self._exchange

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        if self._body is None:
            return super().on_body(body)
        return self._body.append(body)

    def on_message_complete(self) -> None:
        body, self._body, self._mid_request = self._body, None, False
        if body is None and not self.parser.should_upgrade():
            super().on_message_complete()
        elif body and self._exchange:
            self._exchange.submit(b"".join(body))

    def respond(self, head: bytes, chunks: list[bytes]) -> None:
        if self.transport.is_closing():
            return
        keep_alive = self._own_cycle.keep_alive and self._body is None
        head += b"%b: %b\r\n" % self.server_state.default_headers[0]
        self.transport.writelines([head, b"\r\n" if keep_alive else b"connection: close\r\n\r\n", *chunks])
        self._own_cycle.response_complete = True
        if not self.flow.write_paused:
            self._close_exchange()
        if not keep_alive:
            self.transport.close()
        elif self.pipeline:
            self.on_response_complete()

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._own_cycle.response_complete:
            self._close_exchange()

    def eof_received(self) -> bool:  # type: ignore[override]
        """A caller may close its sending half and still wait. One that has left resets what it is sent."""
        if self._mid_request or self._running.response_complete:
            return False
        self.cycle.keep_alive = False
        self.loop.call_later(
            PROBE_SECONDS,
            self._probe,
            self._running is self._own_cycle or self.scope["http_version"] == "1.1",
        )
        return True

    def _probe(self, may_send: bool) -> None:
        if self.transport.is_closing() or self._running.response_started:
            return None
        if self.transport.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            return self.transport.abort()
        if may_send:
            self.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        self.loop.call_later(PROBE_SECONDS / 2, self._probe, False)
        return None

    def _start_asgi_task(self, cycle: Any, app: Any) -> None:
        self._running = cycle
        super()._start_asgi_task(cycle, app)

    def timeout_keep_alive_handler(self) -> None:
        """`_watch` does this for both transports, with no timer for each request."""

    def _watch(self) -> None:
        """A request must arrive within its deadline, and its answer must be taken within another."""
        if self._mid_request:
            allowed = self._request_seconds
        elif self.transport.get_write_buffer_size():
            allowed = 2 * self._request_seconds
        else:
            allowed = self._request_seconds + self.timeout_keep_alive
        if time.monotonic() > self._began + allowed + GRACE_SECONDS:
            self.transport.abort()
        pause = min(max(self._request_seconds / 8, PROBE_SECONDS), 5)
        self._timer: asyncio.TimerHandle = self.loop.call_later(pause, self._watch)

    def _close_exchange(self) -> None:
        if exchange := self._exchange:
            self._exchange = None
            exchange.close()
