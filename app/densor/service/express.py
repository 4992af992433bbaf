"""A lane for the commonest request, a few JSON records to score. It answers them a batch at a time.

A task, ASGI messages and a timer for each request would cost twice what scoring its record does. The lane
knows only success: whatever is unusual, slow or wrong goes back to its connection and on to the gateway.
"""

import asyncio
import time
from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

import httptools
import msgspec
from msgspec import Raw

from densor.schemas.api import JSON, LogProbRequest
from densor.service import bodies, metrics
from densor.service.batcher import SMALL_ROWS
from densor.service.calls import json_reply
from densor.service.connection import Connection
from densor.service.media import accepted_format
from densor.service.messages import Reply, Request, request_id
from densor.service.refusals import RefusalError
from densor.service.worker import Worker
from densor.service.works import Scoring

PATH = "/log_prob"
LARGEST_REQUEST = 16 << 10

_FIRST_LINE = f"POST {PATH} HTTP/1.1\r\n".encode()
_UNUSUAL_HEADERS = {b"transfer-encoding", b"expect", b"upgrade"}
_HEADERS = b"content-type: " + JSON.encode() + b"\r\nx-cache: %b\r\nx-request-id: %b\r\n"


class _Head(NamedTuple):
    request: Request
    """Shared by all requests with the same head."""
    length: int


class _Ticket(msgspec.Struct, gc=False):
    connection: Connection
    data: bytes
    """The request stands only while its connection holds these very bytes."""
    request: Request
    started: float
    work: Scoring
    records: list[Raw]
    key: bytes
    reply: Reply | None = None
    is_hit: bool = False


class _Headers(list[tuple[bytes, bytes]]):
    def on_header(self, name: bytes, value: bytes) -> None:
        self.append((name.lower(), value.rstrip(b" \t")))


class Express:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._loop = asyncio.get_running_loop()
        self._head = lru_cache(1024)(self._read_head)  # A client's heads differ in little but the length.
        self._most_records = min(SMALL_ROWS, worker.settings.max_records)
        self._waiting: list[_Ticket] = []
        self._draining: asyncio.Task[None] | None = None

    def takes(self, connection: Connection, data: bytes) -> bool:
        """Whether these bytes are a request for the lane, or the start of one with all of its head."""
        if len(data) > LARGEST_REQUEST or not data.startswith(_FIRST_LINE):
            return False
        text, ended, body = data.partition(b"\r\n\r\n")
        if not ended or (head := self._head(text)) is None or len(body) > head.length:
            return False
        if len(body) < head.length:
            return True
        if (ticket := self._ticket(connection, data, head.request, body)) is None:
            return False
        self._waiting.append(ticket)
        if self._draining is None or self._draining.done():
            self._draining = self._loop.create_task(self._drain())
        return True

    def _read_head(self, text: bytes) -> _Head | None:
        headers = _Headers()
        parser = httptools.HttpRequestParser(headers)
        try:
            parser.feed_data(text + b"\r\n\r\n")
            request = Request({"path": PATH, "query_string": b"", "headers": headers})
            self._worker.access.check(request)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade, RefusalError):
            return None
        length = int(request.headers.get(b"content-length", 0))
        is_plain = (
            0 < length <= LARGEST_REQUEST
            and parser.should_keep_alive()
            and _UNUSUAL_HEADERS.isdisjoint(request.headers)
            and not bodies.is_slow_to_read(request, b"")
            and accepted_format(request.headers.get(b"accept", b"")) is None
        )
        return _Head(request, length) if is_plain else None

    def _ticket(self, connection: Connection, data: bytes, request: Request, body: bytes) -> _Ticket | None:
        worker, started = self._worker, time.perf_counter()
        try:
            options, records = bodies.read_json(request, body, LogProbRequest, self._most_records)
        except ValueError:
            return None
        served = worker.catalog.at_hand(options.model)
        if served is None or not 0 < len(records) <= self._most_records:
            return None
        work = Scoring(served, options.alpha, options.explain, False)
        return _Ticket(
            connection, data, request, started, work, records, worker.cache.key(request, body, served)
        )

    async def _drain(self) -> None:
        """One batch at a time, each once the event loop has read every connection that is ready."""
        while True:
            batch, self._waiting = self._waiting[:SMALL_ROWS], self._waiting[SMALL_ROWS:]
            await self._answer(batch)
            if not self._waiting:
                return
            await asyncio.sleep(0)

    async def _answer(self, tickets: list[_Ticket]) -> None:
        try:
            await self._look_up([ticket for ticket in tickets if ticket.key])
            self._score([ticket for ticket in tickets if not ticket.is_hit])
        finally:
            self._reply([ticket for ticket in tickets if ticket.connection.held is ticket.data])

    async def _look_up(self, tickets: list[_Ticket]) -> None:
        if tickets:
            found = await self._worker.cache.get([ticket.key for ticket in tickets])
            for ticket in tickets:
                if reply := found.get(ticket.key):
                    ticket.reply, ticket.is_hit = reply, True

    def _score(self, tickets: list[_Ticket]) -> None:
        groups = defaultdict(list)
        for ticket in tickets:
            groups[ticket.work].append(ticket)
        for work, group in groups.items():
            items = [ticket.records for ticket in group]
            shares = self._worker.batcher.run_if_quick(work, items, sum(map(len, items)))
            for ticket, share in zip(group, shares, strict=False):
                if not isinstance(share, Exception):
                    ticket.reply = json_reply(work.served, share.scored, results=[share.rows])

    def _reply(self, tickets: list[_Ticket]) -> None:
        """The books are kept only after every reply has left."""
        answered = []
        for ticket in tickets:
            if reply := ticket.reply:
                name = request_id(ticket.request)
                ticket.connection.answer(_HEADERS % (b"hit" if ticket.is_hit else b"miss", name), reply.body)
                answered.append((ticket, reply, name))
            else:
                ticket.connection.release()
        for ticket, reply, name in answered:
            self._worker.remember(ticket.work.served, ticket.key, reply, ticket.is_hit)
            self._worker.record(name, PATH, 200, ticket.started)
        metrics.EXPRESS_REQUESTS.inc(len(answered))
