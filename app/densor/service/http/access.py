"""Who may ask. Whatever is not listed as public needs a key, once there are keys."""

import hashlib
import hmac
import re

from densor.schemas.settings import Settings
from densor.service.http.messages import RequestHead
from densor.service.http.refusals import RefusalError

PUBLIC_PATHS = frozenset({"/", "/healthz", "/readyz", "/docs", "/openapi.json"})
PUBLIC_FOLDERS = ("/playground/", "/docs/", "/v2/health/")

_LOCAL_HOST = re.compile(rb"([\d.]+|\[.*\]|[\w-]*|[\w.-]+\.localhost)(:\d+)?", re.IGNORECASE)


class Access:
    def __init__(self, settings: Settings) -> None:
        self._keys = [_digest(key.get_secret_value().encode()) for key in settings.api_keys]
        self._open_to_all = settings.no_auth

    def check(self, head: RequestHead) -> None:
        if head.path in PUBLIC_PATHS or head.path.startswith(PUBLIC_FOLDERS) or self.admits(head):
            return
        if self._keys:
            raise _unauthorised("send a valid key as `Authorization: Bearer KEY`", "authorization")
        raise _unauthorised("to answer under a domain name, the server needs keys or --no-auth", "host")

    def admits(self, head: RequestHead) -> bool:
        """Whether this caller may see the models."""
        if not self._keys:
            # A web page can point its own domain at 127.0.0.1 and so read from a server that has no keys.
            return self._open_to_all or _LOCAL_HOST.fullmatch(head.host) is not None
        # Digests are all one length and every key is tried, so the time taken reveals nothing.
        offered = self.caller(head)
        matches = [hmac.compare_digest(offered, known) for known in self._keys]
        return any(matches) and head.authorization.lower().startswith(b"bearer ")

    def caller(self, head: RequestHead) -> bytes:
        """The same for all who hold one key."""
        return _digest(head.authorization.partition(b" ")[2].strip()) if self._keys else b""


def _digest(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()


def _unauthorised(msg: str, header: str) -> RefusalError:
    return RefusalError(401, msg, "unauthorised", ("header", header))
