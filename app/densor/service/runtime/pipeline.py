"""The one way from a request to its reply: admit, read, find the model, look in the cache, run, deliver.

It is written with callbacks, because a task for each request would cost as much as scoring its record.
"""

import asyncio
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import polars as pl
from polars.exceptions import PanicException

from densor.schemas.cancellation import CancelledError, checkpoint, impatient
from densor.schemas.errors import TooLargeError
from densor.schemas.settings import Settings
from densor.service.runtime import metrics
from densor.service.runtime.admission import SMALL_ROWS, Admission
from densor.service.runtime.batcher import Batcher
from densor.service.runtime.cache import LARGEST_ENTRY, Cache
from densor.service.runtime.calls.base import Call, Output
from densor.service.runtime.catalog import Catalog, Served
from densor.service.runtime.monitor import Monitor
from densor.service.runtime.requests import Line, Reader, Reply, Request, Ticket
from densor.service.runtime.scheduler import Scheduler, as_exception, attempt

MOST_CELLS = 1 << 25
"""Records times the model's columns. A short request can stand for a vast table."""

CELL_BYTES = 16
"""A float64, and a copy of it while it is parsed."""

MOST_LINES = 256

BYTES_PER_ROW = 1024
"""Wider rows, in or out, count as several in a batch and in the queue."""

SLICE_BYTES, SLICE_CELLS = 4 << 20, 1 << 18
"""A large answer is made in slices of at most this size, each of which is written in some 20 ms."""


class Pipeline:
    def __init__(self, settings: Settings, catalog: Catalog, cache: Cache, monitor: Monitor) -> None:
        self._catalog, self._cache, self._monitor = catalog, cache, monitor
        self._most_records, self._most_answer_bytes = settings.max_records, settings.max_answer_bytes
        self.admission = Admission(settings, self.finish)
        self.scheduler = Scheduler()
        self._batcher = Batcher(self.scheduler, self._answer_batch, self._finish_batch)
        self._impatiently = impatient().run
        self.open = self.admission.enter
        """Starts a ticket's time."""
        self.close = self.admission.leave
        """Frees a ticket's room, and stops any work for it: its reply has gone, or its caller has."""

    def submit(self, ticket: Ticket, read: Reader, body: bytes) -> None:
        """`read` is tried here and now. If it reaches a checkpoint that says it is slow, it gets a thread."""
        reserve = partial(self.admission.claim_bytes, ticket)
        try:
            request = self._impatiently(read, body, reserve)
        except CancelledError:
            self._on_thread(
                ticket, partial(read, body, reserve), self._find_model, len(body) <= LARGEST_ENTRY
            )
        except (Exception, PanicException) as error:
            self.finish(ticket, as_exception(error))
        else:
            self._find_model(ticket, request)

    def _on_thread(
        self, ticket: Ticket, work: Callable[[], Any], then: Callable[[Ticket, Any], None], small: bool
    ) -> None:
        def done(outcome: object) -> None:
            if ticket.is_open:
                then(ticket, outcome)

        self.scheduler.submit(work, lambda: ticket.is_open, done, small)

    def _find_model(self, ticket: Ticket, request: Request | Exception) -> None:
        if isinstance(request, Exception):
            return self.finish(ticket, request)
        ticket.request, reference = request, request.call.options.model
        if served := self._catalog.at_hand(reference):
            return self._look_up(ticket, served)
        return self._catalog.resolve(reference).add_done_callback(partial(self._after_loading, ticket))

    def _after_loading(self, ticket: Ticket, loading: asyncio.Future[Served]) -> None:
        if not loading.cancelled():
            served = attempt(loading.result)
            if ticket.is_open:
                (self.finish if isinstance(served, Exception) else self._look_up)(ticket, served)

    def _look_up(self, ticket: Ticket, served: Served) -> None:
        try:
            self._admit(ticket, served)
        except Exception as error:
            return self.finish(ticket, error)
        call = ticket.request.call
        if (
            self._cache.is_on
            and ticket.request.identity
            and call.is_cacheable
            and not call.uses_store(served)
        ):
            return self._cache.get(ticket, self._run)
        return self._run(ticket, None)

    def _admit(self, ticket: Ticket, served: Served) -> None:
        """Works out what the request will cost, and claims that, before any of it is paid."""
        request, call = ticket.request, ticket.request.call
        line = ticket.line = served.lines.get(call.key) or self._new_line(served, call)
        ticket.served, rows = served, call.count(request.records)
        if rows > line.most_rows:
            raise too_many_records(line.most_rows)
        answer = call.answer_rows(rows) * line.row_bytes
        ticket.rows, ticket.weight = rows, max(rows, (request.size + answer) // BYTES_PER_ROW, 1)
        if ticket.weight <= SMALL_ROWS:
            return self.admission.claim_rows(ticket, ticket.weight)
        self.admission.claim_rows(ticket, rows)
        # A table is written from its frames in one go, so for a moment the answer is there twice.
        answer = min(answer, self._most_answer_bytes) * (1 + call.as_frame)
        return self.admission.claim_bytes(
            ticket, request.size + CELL_BYTES * (rows + len(call.history or ())) * served.columns + answer
        )

    def _new_line(self, served: Served, call: Call[Any]) -> Line:
        if len(served.lines) >= MOST_LINES:
            served.lines.clear()
        most_rows = min(self._most_records, MOST_CELLS // served.columns)
        line = served.lines[call.key] = Line(most_rows, call.row_bytes(served.sizes))
        return line

    def _run(self, ticket: Ticket, cached: Reply | None) -> None:
        call, is_small = ticket.request.call, ticket.weight <= SMALL_ROWS
        if cached:
            ticket.is_hit = True
            self.finish(ticket, cached)
        elif not (is_small and call.merges):
            self._on_thread(ticket, partial(self._answer_in_slices, ticket), self.finish, is_small)
        elif call.uses_store(ticket.served):
            self._batcher.submit_slow(ticket)
        else:
            self._batcher.submit(ticket)

    def _answer_batch(self, batch: list[Ticket]) -> list[Reply | Exception]:
        served, requests = batch[0].served, [ticket.request for ticket in batch]
        outputs = requests[0].call.batch(served, [(each.call, each.records) for each in requests])
        return [
            _reply(served, request, [request.writer.part(output.rows)[0]], output.facts, output.scored)
            if isinstance(output, Output)
            else output
            for request, output in zip(requests, outputs, strict=True)
        ]

    def _answer_in_slices(self, ticket: Ticket) -> Reply:
        served, request, call = ticket.served, ticket.request, ticket.request.call
        step = max(min(SLICE_BYTES // ticket.line.row_bytes, SLICE_CELLS // served.columns), 1)
        parts, size, rows, facts, scored = [], 0, 0, None, b""
        for output in call.slices(served, request.records, step):
            checkpoint()
            part, part_size = request.writer.part(output.rows)
            parts.append(part)
            size, rows = size + part_size, rows + len(output.rows)
            facts, scored = output.facts, scored + output.scored
            self._check_answer_size(size * call.answer_rows(ticket.rows) // max(rows, 1))
            metrics.BATCH_ROWS.observe(len(output.rows))
            if len(scored) > LARGEST_ENTRY:  # Too much for the cache, so there is no need to keep it.
                self._monitor.add(served, scored)
                scored, ticket.cache_key = b"", b""
        return _reply(served, request, parts, facts, scored)

    def _check_answer_size(self, size: int) -> None:
        """`size` is projected from the rows so far, so the refusal mostly comes with the first slice."""
        if size > self._most_answer_bytes:
            raise TooLargeError(
                f"the answer would take {size >> 20:,} MiB, and may take {self._most_answer_bytes >> 20}; "
                "send or ask for fewer records at a time",
                type="too_large",
            )

    def _finish_batch(self, batch: list[Ticket], outcomes: list[Reply | Exception]) -> None:
        for ticket, outcome in zip(batch, outcomes, strict=True):
            self.finish(ticket, outcome)
        metrics.BATCH_ROWS.observe(sum([ticket.rows for ticket in batch]))

    def finish(self, ticket: Ticket, outcome: Reply | Exception) -> None:
        """The books are kept only once the reply is on its way."""
        if not ticket.is_open:
            return
        ticket.is_open = False
        ticket.deliver(outcome)
        if isinstance(outcome, Reply):
            if outcome.scored:
                self._monitor.add(ticket.served, outcome.scored)
            if ticket.cache_key and not ticket.is_hit:
                self._cache.put(ticket, outcome)


def too_many_records(limit: int) -> TooLargeError:
    return TooLargeError(f"one request may send or ask for {limit:,} records; split it", type="too_large")


def _reply(
    served: Served, request: Request, parts: list[Any], facts: Mapping[str, Any] | None, scored: bytes
) -> Reply:
    facts = facts or {}
    records = request.records
    if isinstance(records, pl.DataFrame) and (extra := served.model.table.extra_columns(records.columns)):
        facts = {**facts, "extra_columns": extra}
    reply = request.writer.whole(served, request.call, parts, facts)
    reply.scored = scored
    return reply
