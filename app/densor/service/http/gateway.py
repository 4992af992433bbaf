"""The ordinary transport, an ASGI application. It checks, times and names every request.

Calls go to the pipeline. Only the other routes pass through FastAPI, whose routing and validation cost
several times what scoring a record does.
"""

import asyncio
import time
from collections.abc import Mapping

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from densor.service.http.bodies import QUICK_BYTES, check_body_size
from densor.service.http.endpoint import Endpoint
from densor.service.http.exchange import CALLER_LEFT, Exchange, Service
from densor.service.http.messages import Headers, HttpResponse, RequestHead, request_id
from densor.service.http.refusals import RefusalError, refusal
from densor.service.runtime.pipeline import BYTES_PER_ROW


class Gateway:
    def __init__(self, service: Service, routes: ASGIApp) -> None:
        self.service, self._routes = service, routes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._routes(scope, receive, send)
        headers = dict(scope["headers"])
        head = RequestHead.of(scope["path"], scope["query_string"], headers, scope["method"])
        try:
            endpoint = self.service.endpoint(head)
        except RefusalError as error:
            return await self._route(scope, receive, send, headers, error)
        if endpoint:
            return await GatewayExchange(self.service, endpoint, headers).run(receive, send)
        return await self._route(scope, receive, send, headers, None)

    async def _route(
        self,
        scope: Scope,
        receive: Receive,
        send: Send,
        headers: Mapping[bytes, bytes],
        refused: Exception | None,
    ) -> None:
        started, name, status = time.perf_counter(), request_id(headers.get(b"x-request-id")), CALLER_LEFT

        async def send_named(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", name)]
            await send(message)

        try:
            if refused:
                raise refused
            await self._routes(scope, receive, send_named)
        except Exception as error:
            await _respond(send_named, refusal(error, scope["path"], name))
        self.service.record(name, getattr(scope.get("route"), "path", "other"), status, started)


class GatewayExchange(Exchange):
    def __init__(self, service: Service, endpoint: Endpoint, headers: Mapping[bytes, bytes]) -> None:
        super().__init__(service, endpoint, request_id(headers.get(b"x-request-id")))
        self._declared = int(headers.get(b"content-length", 0))
        self._response: asyncio.Future[HttpResponse | None] = asyncio.get_running_loop().create_future()

    async def run(self, receive: Receive, send: Send) -> None:
        listening = asyncio.create_task(self._listen(receive))
        try:
            response = await self._response
            listening.cancel()
            if response:
                await _respond(send, response)
        finally:
            listening.cancel()
            self.close()

    def send(self, status: int, headers: Headers, chunks: list[bytes]) -> None:
        self._end(HttpResponse(status, (*headers, (b"x-request-id", self.id)), chunks))

    def _end(self, response: HttpResponse | None) -> None:
        if not self._response.done():
            self._response.set_result(response)

    async def _listen(self, receive: Receive) -> None:
        try:
            await self._read_body(receive)
            await receive()  # After the body, the only message left is the disconnect.
        except Exception as error:
            return self.service.pipeline.finish(self, error)
        return self._end(None)

    async def _read_body(self, receive: Receive) -> None:
        """A body is charged as it arrives. A declared length takes no room, or a few idle callers could."""
        admission, limit = self.service.pipeline.admission, self.service.settings.max_body_bytes
        check_body_size(self._declared, limit)
        admission.check_room(self._declared // BYTES_PER_ROW)
        chunks, size = [], 0
        while (message := await receive())["type"] == "http.request" and self.is_open:
            chunks.append(message["body"])
            check_body_size(size := size + len(message["body"]), limit)
            admission.claim_bytes(self, size)
            if not message.get("more_body"):
                # Copying megabytes takes long, but `join` lets go of the GIL.
                is_large = size > QUICK_BYTES
                return self.submit(
                    await asyncio.to_thread(b"".join, chunks) if is_large else b"".join(chunks)
                )
        return None


async def _respond(send: Send, response: HttpResponse) -> None:
    """Each `send` first waits for the one before to drain, so a slow reader's answer stays on the books."""
    length = (b"content-length", b"%d" % sum(map(len, response.chunks)))
    await send(
        {"type": "http.response.start", "status": response.status, "headers": [length, *response.headers]}
    )
    for chunk in response.chunks:
        await send({"type": "http.response.body", "body": chunk, "more_body": True})
    await send({"type": "http.response.body"})
