"""The front door. It checks, times and names every request, and answers the calls ahead of FastAPI.

FastAPI's routing and validation cost several times what scoring a record does, so only the other routes
pass through them. A call goes one way: admit, read, cache, batch, reply.
"""

import asyncio
import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from densor.schemas.api import ModelRequest, SampleRequest
from densor.service import bodies
from densor.service.admission import Stay
from densor.service.calls import CALLS, Asked, Call
from densor.service.catalog import Served
from densor.service.media import accepted_format
from densor.service.messages import CallerLeftError, Request, request_id, send_reply
from densor.service.refusals import refusal
from densor.service.worker import Worker

CALLER_LEFT = 499
MOST_CELLS = 1 << 25
"""Records times the model's columns. A short request to a wide model can have a vast answer."""


class Gateway:
    def __init__(self, worker: Worker, routes: ASGIApp) -> None:
        self._worker, self._routes = worker, routes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._routes(scope, receive, send)
        started, request = time.perf_counter(), Request(scope)
        name, status = request_id(request), CALLER_LEFT
        call = CALLS.get(request.path) if scope["method"] == "POST" else None

        async def send_named(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", name)]
            await send(message)

        try:
            self._worker.access.check(request)
            if call:
                await self._answer(call, request, receive, send_named)
            else:
                await self._routes(scope, receive, send_named)
        except CallerLeftError:
            pass
        except Exception as error:
            await send_reply(send_named, refusal(error, name))
        route = request.path if call else getattr(scope.get("route"), "path", "other")
        return self._worker.record(name, route, status, started)

    async def _answer(self, call: Call, request: Request, receive: Receive, send: Send) -> None:
        worker = self._worker
        with worker.admission.admitted(receive) as stay:
            body = await worker.admission.read_body(stay, request)
            options, rows = await self._read(call, request, body)
            served = await worker.catalog.get(options.model)
            self._charge(stay, served, options.n if isinstance(options, SampleRequest) else len(rows))
            is_random = isinstance(options, SampleRequest) and options.seed is None
            key = b"" if is_random else worker.cache.key(request, body, served)
            cached = (await worker.cache.get([key])).get(key) if key else None
            format = accepted_format(request.headers.get(b"accept", b""))
            reply = cached or await call.answer(options, Asked(worker.batcher, served, rows, format))
        await send_reply(send, reply, (b"x-cache", b"hit" if cached else b"miss"))
        worker.remember(served, key, reply, is_hit=cached is not None)

    async def _read(self, call: Call, request: Request, body: bytes) -> tuple[ModelRequest, bodies.Rows]:
        settings = self._worker.settings
        if bodies.is_slow_to_read(request, body):
            return await asyncio.to_thread(bodies.read, request, body, call.options, settings)
        return bodies.read_json(request, body, call.options, settings.max_records)

    def _charge(self, stay: Stay, served: Served, rows: int) -> None:
        limit = min(self._worker.settings.max_records, MOST_CELLS // len(served.model.table.columns))
        if rows > limit:
            raise bodies.too_many_records(limit)
        self._worker.admission.charge(stay, rows)
