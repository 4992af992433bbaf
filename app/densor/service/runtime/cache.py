"""Whole replies by request: in this process first, then in Redis if there is one."""

import hashlib
from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from densor.schemas.settings import Settings
from densor.service.runtime import metrics
from densor.service.runtime.requests import Reply, Ticket

if TYPE_CHECKING:
    from densor.service.runtime.redis_cache import RedisCache

LARGEST_ENTRY = 1 << 20
ENTRY_OVERHEAD = 500
"""About what Python spends on an entry besides its bytes."""

Found = Callable[[Ticket, Reply | None], None]


def _size(reply: Reply) -> int:
    return sum(map(len, reply.chunks)) + len(reply.scored) + ENTRY_OVERHEAD


class Cache:
    """A key covers the version's content, so no entry ever goes stale."""

    def __init__(self, settings: Settings) -> None:
        self._local: OrderedDict[bytes, Reply] = OrderedDict()  # The least recently used comes first.
        self._room = settings.cache_mb << 20
        self._hits = self._misses = 0
        self.shared: RedisCache | None = None
        if settings.redis_url:
            from densor.service.runtime import redis_cache  # Its libraries take 15 MB.

            self.shared = redis_cache.RedisCache(settings.redis_url, settings.cache_seconds)
        self.is_on = bool(self._room or self.shared)

    def get(self, ticket: Ticket, found: Found) -> None:
        """Gives the ticket its key, and calls `found` with the reply or None: now, or once Redis has said."""
        key = ticket.cache_key = hashlib.sha256(ticket.served.fingerprint + ticket.request.identity).digest()
        if reply := self._local.get(key):
            self._local.move_to_end(key)
        elif self.shared:
            return self.shared.get(key, partial(self._found, ticket, found))
        return self._found(ticket, found, reply)

    def put(self, key: bytes, reply: Reply) -> None:
        if (size := _size(reply)) <= LARGEST_ENTRY:
            self._keep(key, reply, size)
            if self.shared:
                self.shared.put(key, reply)

    def count(self) -> None:
        """Adds the lookups since the last call to the metrics."""
        metrics.CACHE_LOOKUPS.labels("hit").inc(self._hits)
        metrics.CACHE_LOOKUPS.labels("miss").inc(self._misses)
        self._hits = self._misses = 0

    def _found(self, ticket: Ticket, found: Found, reply: Reply | None) -> None:
        if reply:
            self._hits += 1
            self._keep(ticket.cache_key, reply, _size(reply))
        else:
            self._misses += 1
        found(ticket, reply)

    def _keep(self, key: bytes, reply: Reply, size: int) -> None:
        if key not in self._local:
            self._local[key] = reply
            self._room -= size
            while self._room < 0:
                self._room += _size(self._local.popitem(last=False)[1])
