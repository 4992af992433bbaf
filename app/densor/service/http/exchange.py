"""One POST from its head to its response, whichever transport carries it."""

import logging
import time
from collections.abc import Collection
from functools import lru_cache

from densor.service.http.access import Access
from densor.service.http.endpoint import Endpoint
from densor.service.http.messages import LARGEST_HEAD, Headers, RequestHead
from densor.service.http.native import NativeEndpoint
from densor.service.http.open_inference import INFER_PATH, InferenceEndpoint
from densor.service.http.refusals import RefusalError, refusal
from densor.service.runtime import metrics
from densor.service.runtime.calls import CALLS
from densor.service.runtime.requests import Reply, Ticket
from densor.service.runtime.worker import Worker

log = logging.getLogger(__name__)

CALLER_LEFT = 499
_HIT, _MISS = ((b"x-cache", b"hit"),), ((b"x-cache", b"miss"),)


class Service:
    """What the transports share."""

    def __init__(self, worker: Worker) -> None:
        self.settings, self.pipeline = worker.settings, worker.pipeline
        self._logs_requests = worker.settings.access_log
        self.access = Access(worker.settings)
        self.endpoint = lru_cache(256)(self._endpoint)

    def _endpoint(self, head: RequestHead) -> Endpoint | None:
        """For a request with this head, if its path is a call's. A caller who may not ask is refused."""
        if sum(map(len, head)) > LARGEST_HEAD:
            raise RefusalError(
                431, f"a request's head may hold {LARGEST_HEAD >> 10} KiB", "too_large", ["header"]
            )
        self.access.check(head)
        if calls := CALLS.get(head.path):
            _check_method(head, calls)
            return NativeEndpoint(head, self.access.caller(head), self.settings, calls[head.method])
        if path := INFER_PATH.fullmatch(head.path):
            _check_method(head, ["POST"])
            return InferenceEndpoint(head, self.access.caller(head), self.settings, path)
        return None

    def record(self, request_id: bytes, route: str, status: int, started: float) -> None:
        """The route stands for the path, which like the query may hold a user's text."""
        seconds = time.perf_counter() - started
        metrics.REQUEST_SECONDS.unbinned[route, status].append(seconds)
        if self._logs_requests:
            facts = {"request_id": request_id.decode(), "route": route, "status": status}
            log.info("request", extra=facts | {"seconds": round(seconds, 6)})


def _check_method(head: RequestHead, allowed: Collection[str]) -> None:
    if head.method not in allowed:
        allow = (b"allow", ", ".join(allowed).encode())
        raise RefusalError(405, "Method Not Allowed", "no_such_route", ["path"], (allow,))


class Exchange(Ticket):
    """Its time runs from now. A transport adds `send`, and calls `close` once that is done or cannot be."""

    __slots__ = ("endpoint", "id", "service", "status")

    def __init__(self, service: Service, endpoint: Endpoint, id: bytes) -> None:
        Ticket.__init__(self)
        self.service, self.endpoint, self.id, self.status = service, endpoint, id, CALLER_LEFT
        service.pipeline.open(self)

    def submit(self, body: bytes) -> None:
        self.service.pipeline.submit(self, self.endpoint.read, body)

    def deliver(self, outcome: Reply | Exception) -> None:
        if isinstance(outcome, Reply):
            self.status = 200
            self.send(200, outcome.metadata + (_HIT if self.is_hit else _MISS), outcome.chunks)
        else:
            self.status, headers, chunks = refusal(outcome, self.endpoint.head.path, self.id)
            self.send(self.status, headers, chunks)

    def send(self, status: int, headers: Headers, chunks: list[bytes]) -> None:
        raise NotImplementedError

    def close(self) -> None:
        self.service.pipeline.close(self)
        self.service.record(self.id, self.endpoint.route, self.status, self.started)
