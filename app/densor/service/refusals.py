"""Every failure as a status and a strict JSON body."""

import logging
from collections.abc import Sequence

import msgspec
from pydantic import ValidationError

from densor.schemas.errors import InputError, NotFoundError, RegistryError, TooLargeError
from densor.service.messages import JSON_HEADERS, Headers, Reply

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
    """A refusal that is no fault of the request's content."""

    def __init__(
        self, status: int, msg: str, type: str, loc: Sequence[str] = (), headers: Headers = ()
    ) -> None:
        super().__init__(msg)
        self.status, self.msg, self.type, self.loc, self.headers = status, msg, type, loc, headers


def refusal(error: BaseException, request_id: bytes) -> Reply:
    match error:
        case RefusalError():
            return _reply(error.status, _problem(error.loc, error.msg, error.type), headers=error.headers)
        case InputError():
            status = 413 if isinstance(error, TooLargeError) else 422
            return _reply(status, _problem(("body", *error.loc), error.msg, error.type))
        case ValidationError():
            found = error.errors(include_input=False)[:MOST_PROBLEMS]
            return _reply(
                422,
                *(
                    _problem(("body", *e["loc"]), e["msg"].removeprefix("Value error, "), e["type"])
                    for e in found
                ),
            )
        case NotFoundError():
            return _reply(404, _problem(["model"], str(error), "not_found"))
        case RegistryError():
            return _reply(503, _problem(["model"], str(error), "damaged"))
    log.error("a request failed", exc_info=error, extra={"request_id": request_id.decode()})
    return _reply(503, _problem([], f"request {request_id.decode()} failed; see the server's log", "failed"))


def _problem(loc: Sequence[str | int], msg: str, type: str) -> dict[str, object]:
    """Both `loc` and `msg` may quote the request, so they are kept short."""
    steps = [step[:LONGEST_KEY] if isinstance(step, str) else int(step) for step in loc]
    return {"loc": steps, "msg": msg[:LONGEST_MESSAGE], "type": type}


def _reply(status: int, *problems: dict[str, object], headers: Headers = ()) -> Reply:
    headers += JSON_HEADERS + _HEADERS.get(status, ())
    return Reply(msgspec.json.encode({"detail": problems}), headers, status)
