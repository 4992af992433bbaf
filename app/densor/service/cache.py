"""Whole replies by request: in this process first, then in Redis if there is one."""

import hashlib

from cachetools import LRUCache

from densor.schemas.settings import Settings
from densor.service.catalog import Served
from densor.service.messages import Reply, Request
from densor.service.shared_cache import SharedCache

LARGEST_ENTRY = 1 << 20
ENTRY_OVERHEAD = 500
"""About what Python spends on an entry besides its bytes."""


def _size(reply: Reply) -> int:
    return len(reply.body) + len(reply.scored) + ENTRY_OVERHEAD


class Cache:
    """A key covers the version's content, so no entry ever goes stale."""

    def __init__(self, settings: Settings) -> None:
        self._local = LRUCache[bytes, Reply](settings.cache_mb << 20, _size) if settings.cache_mb else None
        self.shared = SharedCache(settings.redis_url, settings.cache_seconds) if settings.redis_url else None

    def key(self, request: Request, body: bytes, served: Served) -> bytes | None:
        """None if this request does without the cache."""
        headers, scope = request.headers, request.scope
        is_off = self._local is None and self.shared is None
        if is_off or len(body) > LARGEST_ENTRY or b"no-store" in headers.get(b"cache-control", b"").lower():
            return None
        formats = (
            headers.get(b"content-type", b""),
            headers.get(b"content-encoding", b""),
            headers.get(b"accept", b""),
        )
        # Only the body, which comes last, can hold a line break.
        parts = (served.fingerprint, scope["raw_path"], scope["query_string"], *formats, body)
        return hashlib.sha256(b"\n".join(parts)).digest()

    async def get(self, key: bytes) -> Reply | None:
        if self._local is not None and key in self._local:
            return self._local[key]
        if self.shared is None or (reply := await self.shared.get(key)) is None:
            return None
        self._keep(key, reply)
        return reply

    def put(self, key: bytes, reply: Reply) -> None:
        if _size(reply) <= LARGEST_ENTRY:
            self._keep(key, reply)
            if self.shared is not None:
                self.shared.put(key, reply)

    def _keep(self, key: bytes, reply: Reply) -> None:
        if self._local is not None:
            self._local[key] = reply
