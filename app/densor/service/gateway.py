"""The front door. It checks, times and names every request, and answers the calls ahead of FastAPI.

FastAPI's routing and validation cost several times what scoring a record does, so only the other routes
pass through them. A call goes one way: admit, read, cache, batch, reply.
"""

import asyncio
import logging
import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from densor.schemas.api import ModelRequest, SampleRequest
from densor.service import bodies, metrics
from densor.service.access import Access
from densor.service.calls import CALLS, Asked, Call
from densor.service.catalog import Served
from densor.service.media import accepted_format
from densor.service.messages import CallerLeftError, Request, send_reply
from densor.service.refusals import refusal
from densor.service.worker import Worker

log = logging.getLogger(__name__)

HIT, MISS = (b"x-cache", b"hit"), (b"x-cache", b"miss")
CALLER_LEFT = 499
MOST_CELLS = 1 << 25
"""Records times the model's columns. A short request to a wide model can have a vast answer."""


class Gateway:
    def __init__(self, worker: Worker, routes: ASGIApp) -> None:
        self._worker, self._routes = worker, routes
        self._access = Access(worker.settings)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._routes(scope, receive, send)
        request = Request(scope, receive)
        call = CALLS.get(scope["path"]) if scope["method"] == "POST" else None
        try:
            self._access.check(request)
            status = await (self._answer(call, request, send) if call else self._pass_on(request, send))
        except CallerLeftError:
            status = CALLER_LEFT
        except Exception as error:
            reply = refusal(error, request.id)
            status = reply.status
            await send_reply(send, reply, (b"x-request-id", request.id))
        return self._record(
            request, scope["path"] if call else getattr(scope.get("route"), "path", "other"), status
        )

    async def _answer(self, call: Call, request: Request, send: Send) -> int:
        worker, admission = self._worker, self._worker.admission
        admission.enter(request)
        try:
            body = await admission.read_body(request)
            options, rows = await self._read(call, request, body)
            served = await worker.catalog.get(options.model)
            self._admit(request, served, options.n if isinstance(options, SampleRequest) else len(rows))
            is_random = isinstance(options, SampleRequest) and options.seed is None
            key = None if is_random else worker.cache.key(request, body, served)
            cached = key and await worker.cache.get(key)
            format = accepted_format(request.headers.get(b"accept", b""))
            reply = cached or await call.answer(options, Asked(worker.batcher, served, rows, format))
        except asyncio.CancelledError:
            raise admission.why_cancelled(request) from None
        finally:
            admission.leave(request)
        await send_reply(send, reply, HIT if cached else MISS, (b"x-request-id", request.id))
        if reply.scored:
            worker.monitor.add(served, reply.scored)
        if key:
            (metrics.CACHE_HITS if cached else metrics.CACHE_MISSES).inc()
            if not cached:
                worker.cache.put(key, reply)
        return reply.status

    async def _read(self, call: Call, request: Request, body: bytes) -> tuple[ModelRequest, bodies.Rows]:
        settings = self._worker.settings
        if bodies.is_slow_to_read(request, body):
            return await asyncio.to_thread(bodies.read, request, body, call.options, settings)
        return bodies.read(request, body, call.options, settings)

    def _admit(self, request: Request, served: Served, rows: int) -> None:
        limit = min(self._worker.settings.max_records, MOST_CELLS // len(served.model.table.columns))
        if rows > limit:
            raise bodies.too_many_records(limit)
        self._worker.admission.charge(request, rows)

    async def _pass_on(self, request: Request, send: Send) -> int:
        status = CALLER_LEFT

        async def send_named(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request.id)]
            await send(message)

        await self._routes(request.scope, request.receive, send_named)
        return status

    def _record(self, request: Request, route: str, status: int) -> None:
        """The route stands for the path, which like the query may hold a user's text."""
        seconds = time.perf_counter() - request.started
        metrics.request_seconds(route, status).observe(seconds)
        if self._worker.settings.access_log:
            facts = {"request_id": request.id.decode(), "route": route, "status": status}
            log.info("request", extra=facts | {"seconds": round(seconds, 6)})
