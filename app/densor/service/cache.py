"""Whole replies by request: in this process first, then in Redis if there is one."""

import hashlib
from collections.abc import Mapping
from typing import TYPE_CHECKING

from cachetools import LRUCache

from densor.schemas.settings import Settings
from densor.service.catalog import Served
from densor.service.messages import Reply, Request

if TYPE_CHECKING:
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
        self.shared: SharedCache | None = None
        if settings.redis_url:
            from densor.service import shared_cache  # Its libraries take 15 MB.

            self.shared = shared_cache.SharedCache(settings.redis_url, settings.cache_seconds)

    def key(self, request: Request, body: bytes, served: Served) -> bytes:
        """Empty if this request does without the cache."""
        header, is_off = request.headers.get, self._local is None and self.shared is None
        if is_off or len(body) > LARGEST_ENTRY or b"no-store" in header(b"cache-control", b"").lower():
            return b""
        formats = header(b"content-type", b""), header(b"content-encoding", b""), header(b"accept", b"")
        # Only the body, which comes last, can hold a line break.
        parts = (served.fingerprint, request.path.encode(), request.query, *formats, body)
        return hashlib.sha256(b"\n".join(parts)).digest()

    async def get(self, keys: list[bytes]) -> dict[bytes, Reply]:
        """The replies that were found, by key."""
        local: Mapping[bytes, Reply] = self._local or {}
        found = {key: local[key] for key in keys if key in local}
        if self.shared and (others := [key for key in keys if key not in found]):
            for key, reply in (await self.shared.get(others)).items():
                self._keep(key, reply)
                found[key] = reply
        return found

    def put(self, key: bytes, reply: Reply) -> None:
        if _size(reply) <= LARGEST_ENTRY:
            self._keep(key, reply)
            if self.shared is not None:
                self.shared.put(key, reply)

    def _keep(self, key: bytes, reply: Reply) -> None:
        if self._local is not None:
            self._local[key] = reply
