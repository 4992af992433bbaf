"""An HTTP request and its reply, with no more to them than the calls need."""

import gzip
import io
import itertools
import re
import secrets
import zlib

import msgspec
from starlette.types import Scope, Send

from densor.schemas.api import JSON
from densor.schemas.errors import InputError, TooLargeError

Headers = tuple[tuple[bytes, bytes], ...]

JSON_HEADERS: Headers = ((b"content-type", JSON.encode()),)

_SAFE_ID = re.compile(rb"[\w.:=/+-]{1,128}")
_ID_FORMAT = secrets.token_hex(6).encode() + b"-%x"
_serial = itertools.count()


class CallerLeftError(Exception):
    """The connection closed before the answer was ready."""


class Request:
    """All but the body."""

    def __init__(self, scope: Scope) -> None:
        self.path: str = scope["path"]
        self.query: bytes = scope["query_string"]
        self.headers: dict[bytes, bytes] = dict(scope["headers"])


def request_id(request: Request) -> bytes:
    """The caller's, if it is safe to repeat in a header and a log, or else a new one."""
    theirs = request.headers.get(b"x-request-id")
    return theirs if theirs and _SAFE_ID.fullmatch(theirs) else _ID_FORMAT % next(_serial)


class Reply(msgspec.Struct, array_like=True, gc=False):
    body: bytes
    headers: Headers = JSON_HEADERS
    status: int = 200
    scored: bytes = b""
    """What the monitor counts. It is cached with the answer, or repeated records would go uncounted."""


async def send_reply(send: Send, reply: Reply, *headers: tuple[bytes, bytes]) -> None:
    length = (b"content-length", b"%d" % len(reply.body))
    await send(
        {"type": "http.response.start", "status": reply.status, "headers": [length, *reply.headers, *headers]}
    )
    await send({"type": "http.response.body", "body": reply.body})


def check_body_size(size: int, limit: int) -> None:
    if size > limit:
        raise TooLargeError(
            f"a body may hold {limit >> 20} MiB, unpacked; send it in parts", type="too_large"
        )


def unpack(body: bytes, encoding: bytes, limit: int) -> bytes:
    """Undoes a Content-Encoding, and stops at the limit."""
    if encoding.lower() != b"gzip":
        raise InputError("the only Content-Encoding understood is gzip")
    try:
        with gzip.open(io.BytesIO(body)) as file:
            unpacked = file.read(limit + 1)
    except (OSError, EOFError, zlib.error):
        raise InputError("the body is not whole gzip, though Content-Encoding says so") from None
    check_body_size(len(unpacked), limit)
    return unpacked
