"""Every failure as a status and a strict JSON body."""

import logging
from collections.abc import Sequence
from typing import Any

import msgspec
from pydantic import ValidationError

from densor.history.stores.base import HistoryUnavailableError
from densor.schemas.errors import InputError, NotFoundError, RegistryError, TooLargeError
from densor.service.http.messages import JSON_HEADERS, Headers, HttpResponse
from densor.service.runtime.errors import DeadlineError, NotReadyError, OverloadedError

log = logging.getLogger(__name__)

MOST_PROBLEMS = 20
LONGEST_MESSAGE = 500
LONGEST_KEY = 100

_HEADERS: dict[int, Headers] = {
    401: ((b"www-authenticate", b"Bearer"),),
    429: ((b"retry-after", b"1"),),
    503: ((b"retry-after", b"1"),),
}


class RefusalError(Exception):
    """A refusal that is about HTTP itself: the key, the path or the method."""

    def __init__(
        self, status: int, msg: str, type: str, loc: Sequence[str] = (), headers: Headers = ()
    ) -> None:
        super().__init__(msg)
        self.status, self.msg, self.type, self.loc, self.headers = status, msg, type, loc, headers


def refusal(error: Exception, path: str, request_id: bytes) -> HttpResponse:
    status, problems = _diagnosis(error, request_id.decode())
    body: dict[str, Any] = {"detail": problems}
    if path == "/v2" or path.startswith("/v2/"):  # The Open Inference Protocol has its own shape.
        first = problems[0]
        is_content = first["loc"][:1] == ["body"]
        body = {"error": str(InputError(first["msg"], tuple(first["loc"][1:]) if is_content else ()))}
        status = 400 if status == 422 else status
    own = error.headers if isinstance(error, RefusalError) else ()
    return HttpResponse(status, own + JSON_HEADERS + _HEADERS.get(status, ()), [msgspec.json.encode(body)])


def _diagnosis(error: Exception, request_id: str) -> tuple[int, list[dict[str, Any]]]:
    match error:
        case RefusalError():
            return error.status, [_problem(error.loc, error.msg, error.type)]
        case InputError():
            status = 413 if isinstance(error, TooLargeError) else 422
            return status, [_problem(("body", *error.loc), error.msg, error.type)]
        case ValidationError():
            return 422, [
                _problem(("body", *e["loc"]), e["msg"].removeprefix("Value error, "), e["type"])
                for e in error.errors(include_input=False)[:MOST_PROBLEMS]
            ]
        case NotFoundError():
            return 404, [_problem(["model"], str(error), "not_found")]
        case OverloadedError():
            return 429, [_problem([], str(error), "overloaded")]
        case RegistryError():
            return 503, [_problem(["model"], str(error), "damaged")]
        case NotReadyError():
            return 503, [_problem([], str(error), "not_ready")]
        case HistoryUnavailableError():
            return 503, [_problem([], str(error), "no_history")]
        case DeadlineError():
            return 504, [_problem([], str(error), "deadline")]
    log.error("a request failed", exc_info=error, extra={"request_id": request_id})
    return 500, [_problem([], f"request {request_id} failed; see the server's log", "failed")]


def _problem(loc: Sequence[str | int], msg: str, type: str) -> dict[str, Any]:
    """Both `loc` and `msg` may quote the request, so they are kept short."""
    steps = [step[:LONGEST_KEY] if isinstance(step, str) else int(step) for step in loc]
    return {"loc": steps, "msg": msg[:LONGEST_MESSAGE], "type": type}
