"""What every wire format does with a POST."""

from abc import ABC, abstractmethod

from densor.schemas.settings import Settings
from densor.service.http.bodies import unpack
from densor.service.http.messages import RequestHead
from densor.service.runtime.cache import LARGEST_ENTRY
from densor.service.runtime.requests import Request, Reserve


class Endpoint(ABC):
    """Reads the bodies of requests with one head. `route` is the path without any text of the caller's."""

    route: str

    def __init__(self, head: RequestHead, caller: bytes, settings: Settings) -> None:
        self.head, self.settings = head, settings
        self._is_cached = b"no-store" not in head.cache_control.lower()
        # Keys share no entries, or a hit would tell one holder what another has asked.
        facts = caller, head._replace(host=b"", authorization=b"", cache_control=b"")
        self._identity = repr(facts).encode() + b"\n"

    def read(self, body: bytes, reserve: Reserve) -> Request:
        identity = self._identity + body if self._is_cached and len(body) <= LARGEST_ENTRY else b""
        if self.head.content_encoding:
            body = unpack(body, self.head.content_encoding, self.settings.max_body_bytes, reserve)
        return self._request(body, identity, reserve)

    @abstractmethod
    def _request(self, body: bytes, identity: bytes, reserve: Reserve) -> Request: ...
