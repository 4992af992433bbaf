"""An HTTP request's head and its response, with no more to them than the service needs."""

import itertools
import re
import secrets
from collections.abc import Mapping
from typing import NamedTuple

from densor.schemas.api import JSON

Headers = tuple[tuple[bytes, bytes], ...]

JSON_HEADERS: Headers = ((b"content-type", JSON.encode()),)

LARGEST_HEAD = 64 << 10
HEADER_NAMES = (
    b"host",
    b"authorization",
    b"content-type",
    b"content-encoding",
    b"accept",
    b"cache-control",
    b"inference-header-content-length",
)

SAFE_ID = re.compile(rb"[\w.:=/+-]{1,128}")
_ID_FORMAT = secrets.token_hex(6).encode() + b"-%x"
_serial = itertools.count()


class RequestHead(NamedTuple):
    """All of a request's head that bears on its answer. One client's requests mostly have the same."""

    path: str
    query: bytes
    host: bytes
    authorization: bytes
    content_type: bytes
    content_encoding: bytes
    accept: bytes
    cache_control: bytes
    json_length: bytes
    method: str

    @classmethod
    def of(
        cls, path: str, query: bytes, headers: Mapping[bytes, bytes], method: str = "POST"
    ) -> "RequestHead":
        return cls._make([path, query, *map(headers.get, HEADER_NAMES, itertools.repeat(b"")), method])


class HttpResponse(NamedTuple):
    status: int
    headers: Headers
    chunks: list[bytes]


def request_id(theirs: bytes | None) -> bytes:
    """The caller's, if it is safe to repeat in a header and a log, or else a new one."""
    return theirs if theirs and SAFE_ID.fullmatch(theirs) else _ID_FORMAT % next(_serial)
