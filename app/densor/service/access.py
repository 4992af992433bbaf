"""Who may ask. Whatever is not listed as public needs a key, once there are keys."""

import hashlib
import hmac
import re

from densor.schemas.settings import Settings
from densor.service.messages import Request
from densor.service.refusals import RefusalError

PUBLIC_PATHS = frozenset({"/", "/healthz", "/readyz", "/docs", "/openapi.json"})
PUBLIC_FOLDERS = ("/playground/", "/docs/")

_LOCAL_HOST = re.compile(rb"([\d.]+|\[.*\]|[\w-]*|[\w.-]+\.localhost)(:\d+)?", re.IGNORECASE)


class Access:
    def __init__(self, settings: Settings) -> None:
        self._keys = [_digest(key.get_secret_value().encode()) for key in settings.api_keys]
        self._open_to_all = settings.no_auth

    def check(self, request: Request) -> None:
        if self._keys:
            if not self._has_key(request) and not _is_public(request.path):
                raise _unauthorised("send a valid key as `Authorization: Bearer KEY`", "authorization")
        # A web page can point its own domain at 127.0.0.1 and so read from a server that has no keys.
        elif not (self._open_to_all or _is_local(request) or _is_public(request.path)):
            raise _unauthorised("to answer under a domain name, the server needs keys or --no-auth", "host")

    def _has_key(self, request: Request) -> bool:
        """Digests are all one length and every key is tried, so the time taken reveals nothing."""
        scheme, _, key = request.headers.get(b"authorization", b"").partition(b" ")
        offered = _digest(key.strip())
        matches = [hmac.compare_digest(offered, known) for known in self._keys]
        return any(matches) and scheme.lower() == b"bearer"


def _digest(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()


def _is_public(path: str) -> bool:
    return path in PUBLIC_PATHS or path.startswith(PUBLIC_FOLDERS)


def _is_local(request: Request) -> bool:
    return _LOCAL_HOST.fullmatch(request.headers.get(b"host", b"")) is not None


def _unauthorised(msg: str, header: str) -> RefusalError:
    return RefusalError(401, msg, "unauthorised", ("header", header))
