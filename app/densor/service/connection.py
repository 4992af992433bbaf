"""uvicorn's HTTP connection, with a side door to the express lane."""

import asyncio
from typing import TYPE_CHECKING, Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

if TYPE_CHECKING:
    from densor.service.express import Express


class Connection(HttpToolsProtocol):
    """Holds back the bytes of a request that the lane may answer.

    uvicorn never sees a request that the lane answers. Any other it gets unchanged, as if just received.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.held = b""
        self._express: Express = self.app_state["express"]
        self._mid_request = False
        self._used = False

    def data_received(self, data: bytes) -> None:
        self._used = True
        is_idle = not self._mid_request and (self.cycle is None or self.cycle.response_complete)
        self.held += data
        if not (is_idle and not self.flow.write_paused and self._express.takes(self, self.held)):
            self.release()

    def release(self) -> None:
        """Sends the held request the ordinary way."""
        data, self.held = self.held, b""
        if data:
            super().data_received(data)

    def answer(self, headers: bytes, body: bytes) -> None:
        self.held = b""
        date = b"%b: %b" % self.server_state.default_headers[0]
        self.transport.write(
            b"HTTP/1.1 200 OK\r\n%b\r\ncontent-length: %d\r\n%b\r\n%b" % (date, len(body), headers, body)
        )

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._watch()

    def connection_lost(self, exc: Exception | None) -> None:
        self.held = b""
        super().connection_lost(exc)

    def on_message_begin(self) -> None:
        self._mid_request = True
        super().on_message_begin()

    def on_message_complete(self) -> None:
        self._mid_request = False
        super().on_message_complete()

    def shutdown(self) -> None:
        self.release()
        super().shutdown()

    def timeout_keep_alive_handler(self) -> None:
        """The lane sets no timer for each request, so one that ends is renewed if the connection was used."""
        if self._used:
            self._watch()
        else:
            super().timeout_keep_alive_handler()

    def on_response_complete(self) -> None:
        self._used = False
        super().on_response_complete()

    def _watch(self) -> None:
        self._used = False
        self.timeout_keep_alive_task = self.loop.call_later(
            self.timeout_keep_alive, self.timeout_keep_alive_handler
        )
