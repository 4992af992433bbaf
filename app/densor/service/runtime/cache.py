"""Whole replies by request: in this process first, then in Redis if there is one."""

import hashlib
from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from densor.schemas.settings import Settings
from densor.service.runtime import metrics
from densor.service.runtime.admission import SMALL_ROWS
from densor.service.runtime.requests import Reply, Ticket

if TYPE_CHECKING:
    from densor.service.runtime.redis_cache import RedisCache

LARGEST_ENTRY = 1 << 20
ENTRY_OVERHEAD = 500
"""About what Python spends on an entry besides its bytes."""

OnLookup = Callable[[Ticket, Reply | None], None]


class MissStorm:
    """Notices a flood of requests that Redis does not know. Asking it then only costs a third of the rate.

    In a storm only a fixed share of the keys goes to Redis, which is enough to see when hits come back.
    """

    WINDOW_SECONDS = 0.5
    LEAST_RATE = 2000
    """Lookups a second. Below this, Redis takes under a tenth of a core."""
    MOST_HITS = 0.05
    SAMPLED = 1 / 64

    def __init__(self) -> None:
        self._began, self._is_on = 0.0, False
        self._offered = self._asked = self.hits = 0

    def lets_through(self, key: bytes, now: float) -> bool:
        if (seconds := now - self._began) >= self.WINDOW_SECONDS:
            self._is_on = (
                self._offered >= self.LEAST_RATE * seconds and self.hits <= self.MOST_HITS * self._asked
            )
            self._began = now
            self._offered = self._asked = self.hits = 0
        is_asked = not self._is_on or key[0] < 256 * self.SAMPLED
        self._offered += 1
        self._asked += is_asked
        return is_asked


def _size(reply: Reply) -> int:
    return sum(map(len, reply.chunks)) + len(reply.scored) + ENTRY_OVERHEAD


class Cache:
    """A key covers the version's content, so no entry ever goes stale."""

    def __init__(self, settings: Settings) -> None:
        self._local: OrderedDict[bytes, Reply] = OrderedDict()  # The least recently used comes first.
        self._room = settings.cache_mb << 20
        self.shared: RedisCache | None = None
        if settings.redis_url:
            from densor.service.runtime import redis_cache  # Its libraries take 15 MB.

            self.shared = redis_cache.RedisCache(settings.redis_url, settings.cache_seconds)
        self._storm = MissStorm()
        self.is_on = bool(self._room or self.shared)

    def get(self, ticket: Ticket, found: OnLookup) -> None:
        """Gives the ticket its key, and calls `found` with the reply or None: now, or once Redis has said."""
        key = ticket.cache_key = hashlib.sha256(ticket.served.fingerprint + ticket.request.identity).digest()
        if reply := self._local.get(key):
            self._local.move_to_end(key)
        elif self.shared and (ticket.weight > SMALL_ROWS or self._storm.lets_through(key, ticket.started)):
            ticket.uses_redis = True
            return self.shared.get(key, partial(self._found_in_redis, ticket, found))
        return self._found(ticket, found, reply)

    def put(self, ticket: Ticket, reply: Reply) -> None:
        if (size := _size(reply)) <= LARGEST_ENTRY:
            self._keep(ticket.cache_key, reply, size)
            if self.shared and ticket.uses_redis:
                self.shared.put(ticket.cache_key, reply)

    def _found_in_redis(self, ticket: Ticket, found: OnLookup, reply: Reply | None) -> None:
        if reply:
            self._storm.hits += 1
            self._keep(ticket.cache_key, reply, _size(reply))
        self._found(ticket, found, reply)

    def _found(self, ticket: Ticket, found: OnLookup, reply: Reply | None) -> None:
        (metrics.CACHE_HITS if reply else metrics.CACHE_MISSES).pending += 1
        found(ticket, reply)

    def _keep(self, key: bytes, reply: Reply, size: int) -> None:
        if key not in self._local:
            self._local[key] = reply
            self._room -= size
            while self._room < 0:
                self._room += _size(self._local.popitem(last=False)[1])
