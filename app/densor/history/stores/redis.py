"""History in Redis, which replicas share."""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry

from densor.history.stores.base import TIMEOUT_SECONDS, HistoryUnavailableError, Rewrite, Stored

log = logging.getLogger(__name__)

_PREFIX, _FINGERPRINT = b"densor:history:", b"densor:history-fingerprint"

_APPEND = """
local found = {}
for i, key in ipairs(KEYS) do
  if #ARGV[i + 1] > 0 then
    redis.call('RPUSH', key, ARGV[i + 1])
    redis.call('EXPIRE', key, ARGV[1])
  end
  found[i] = redis.call('LRANGE', key, 0, -1)
end
return found
"""
_REWRITE = """
local done = 0
for i, key in ipairs(KEYS) do
  local count, old, new = tonumber(ARGV[3 * i - 1]), ARGV[3 * i], ARGV[3 * i + 1]
  if count == 0 or table.concat(redis.call('LRANGE', key, 0, count - 1)) == old then
    redis.call('LTRIM', key, count, -1)
    if #new > 0 then
      redis.call('LPUSH', key, new)
      redis.call('EXPIRE', key, ARGV[1])
    end
    done = done + 1
  end
end
return done
"""
_HOLDING = """
local found = {}
for _, key in ipairs(KEYS) do
  if string.find(table.concat(redis.call('LRANGE', key, 0, -1)), ARGV[1], 1, true) then
    found[#found + 1] = key
  end
end
return found
"""


class RedisStore:
    def __init__(self, url: str) -> None:
        # One retry replaces a connection that died while idle. A piece that is added twice does no harm.
        self._redis = Redis.from_url(
            url,
            socket_timeout=TIMEOUT_SECONDS,
            socket_connect_timeout=TIMEOUT_SECONDS,
            retry=Retry(NoBackoff(), 1),
        )
        scripts = map(self._redis.register_script, (_APPEND, _REWRITE, _HOLDING))
        self._append, self._rewrite, self._holding = scripts

    def append(self, pieces: Mapping[int, bytes], seconds: float) -> list[Stored]:
        with _as_unavailable():
            return list(self._append(list(map(_name, pieces)), [math.ceil(seconds), *pieces.values()]))

    def rewrite(self, rewrites: Sequence[Rewrite], seconds: float) -> bool:
        values = [value for _, old, new in rewrites for value in (len(old), b"".join(old), new)]
        with _as_unavailable():
            done = self._rewrite([_name(rewrite.key) for rewrite in rewrites], [math.ceil(seconds), *values])
        return bool(done == len(rewrites))

    def holding(self, needle: bytes) -> Iterator[list[int]]:
        cursor = None
        while cursor != 0:
            with _as_unavailable():
                cursor, names = self._redis.scan(cursor or 0, _PREFIX + b"*", count=256)
                found = self._holding(names, [needle])
            yield [int(name.removeprefix(_PREFIX), 16) for name in found]

    def claim(self, fingerprint: bytes) -> bytes:
        with _as_unavailable():
            facts = self._redis.info()
            if not facts["aof_enabled"] or (facts["maxmemory"] and facts["maxmemory_policy"] != "noeviction"):
                log.warning(
                    "history can be lost: its Redis needs appendonly yes and maxmemory-policy noeviction"
                )
            self._redis.set(_FINGERPRINT, fingerprint, nx=True)
            found = self._redis.get(_FINGERPRINT)
        assert isinstance(found, bytes)
        return found

    def sweep(self) -> None:
        """Redis does so itself."""
        with _as_unavailable():
            self._redis.ping()

    def scrub(self) -> None:
        """Redis rewrites its log by itself, as that grows."""


def _name(key: int) -> bytes:
    return b"%s%016x" % (_PREFIX, key)


@contextmanager
def _as_unavailable() -> Iterator[None]:
    try:
        yield
    except RedisError as error:
        raise HistoryUnavailableError(f"the history store cannot be used: {error}") from error
