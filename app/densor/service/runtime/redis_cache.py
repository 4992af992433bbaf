"""Redis as a cache that can only help: it is read once a batch, written behind, and left alone when unwell.

An entry is stored under a hash of its key and sealed with the key itself. So only the sender of the same
request can read it, and an entry that was changed or moved is a miss.
"""

import asyncio
import hashlib
import logging
import random
from collections.abc import Callable
from typing import Any

import hiredis
import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from redis import RedisError
from redis.asyncio import ConnectionPool
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from densor.service.runtime import metrics
from densor.service.runtime.requests import Reply

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 0.025
"""The longest that a request waits for Redis."""

TIMEOUT_SECONDS = 1.0
PAUSE_SECONDS = 0.5
RIDE_SECONDS = 0.01
MOST_UNWRITTEN_BYTES = 16 << 20
NONCE_BYTES = 12

# One command sets any number of entries with an expiry; MSETEX needs Redis 8.4.
SET_ALL = "for i, name in ipairs(KEYS) do redis.call('SET', name, ARGV[i + 1], 'EX', ARGV[1]) end"

Reads = list[tuple[bytes, Callable[[Reply | None], None]]]
"""Keys, and who waits for each. A list is emptied when they are told."""

_pack, _unpack = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(Reply).decode


class RedisCache:
    def __init__(self, url: str, seconds: int) -> None:
        # The exchange as a whole has a time-out, which is cheaper than one for each read and write.
        pool = ConnectionPool.from_url(url, socket_timeout=None, retry=Retry(NoBackoff(), 0))
        self._connection = pool.connection_class(**pool.connection_kwargs)
        self._seconds = seconds
        self._loop = asyncio.get_running_loop()
        self._reads: Reads = []
        self._writes: dict[bytes, bytes] = {}
        self._unwritten_bytes = 0
        self._wanted = asyncio.Event()
        self._responsive = self._reachable = False
        self._last_cause: str | None = "not asked yet"

    def get(self, key: bytes, found: Callable[[Reply | None], None]) -> None:
        if not self._responsive:
            return found(None)
        if not self._reads:
            self._loop.call_later(PATIENCE_SECONDS, self._give_up, self._reads)
            self._wanted.set()
        return self._reads.append((key, found))

    def put(self, key: bytes, reply: Reply) -> None:
        if self._reachable and self._unwritten_bytes < MOST_UNWRITTEN_BYTES:
            if not self._writes:
                self._loop.call_soon(self._write_soon)
            self._writes[_name(key)] = entry = _seal(key, reply)
            self._unwritten_bytes += len(entry)

    async def exchange(self) -> None:
        """One round trip with all that is waiting. Until one succeeds, every read is a miss at once."""
        reads, writes = self._reads, self._writes
        self._reads, self._writes, self._unwritten_bytes = [], {}, 0
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                entries = await self._round_trip([_name(key) for key, _ in reads], writes)
        except (RedisError, OSError) as error:
            self._report(error)
            await self._connection.disconnect(nowait=True)  # An answer may still be on its way.
            return
        self._report(None)
        for (key, found), entry in zip(reads, entries, strict=False):
            found(_unseal(key, entry) if entry else None)
        reads.clear()

    async def run(self) -> None:
        try:
            while True:
                await (self._wanted.wait() if self._reachable else asyncio.sleep(PAUSE_SECONDS))
                self._wanted.clear()
                await self.exchange()
        finally:
            await self._connection.disconnect(nowait=True)

    async def _round_trip(self, names: list[bytes], writes: dict[bytes, bytes]) -> list[bytes | None]:
        """The client's own pipeline takes 125 us a round trip and 18 us an entry; this takes 47 and 3."""
        commands: list[Any] = (
            [("EVAL", SET_ALL, len(writes), *writes, self._seconds, *writes.values())] if writes else []
        )
        commands.append(("MGET", *names) if names else ("PING",))
        await self._connection.send_packed_command(b"".join(map(hiredis.pack_command, commands)))
        answers = [await self._connection.read_response() for _ in commands]
        return answers[-1] if names else []

    def _write_soon(self) -> None:
        """Several writes mean traffic, and so a read that they can travel with."""
        if len(self._writes) > 1:
            self._loop.call_later(RIDE_SECONDS, self._want, self._writes)
        else:
            self._want(self._writes)

    def _want(self, writes: dict[bytes, bytes]) -> None:
        if writes and writes is self._writes:
            self._wanted.set()

    def _give_up(self, reads: Reads) -> None:
        if reads:
            self._responsive = False
            for _, found in reads:
                found(None)
            reads.clear()

    def _report(self, error: Exception | None) -> None:
        self._responsive = self._reachable = error is None
        if (cause := f"{type(error).__name__}: {error}" if error else None) != self._last_cause:
            self._last_cause = cause
            metrics.REDIS_UP.set(self._reachable)
            if cause:
                log.warning("doing without Redis until it answers: %s", cause)
            else:
                log.info("using Redis")


def _name(key: bytes) -> bytes:
    return b"densor:" + hashlib.sha256(key).hexdigest().encode()


def _seal(key: bytes, reply: Reply) -> bytes:
    nonce = random.randbytes(NONCE_BYTES)  # It must not repeat for one key, but need not be secret.
    return nonce + AESGCM(key).encrypt(nonce, _pack(reply), None)


def _unseal(key: bytes, entry: bytes) -> Reply | None:
    try:
        return _unpack(AESGCM(key).decrypt(entry[:NONCE_BYTES], entry[NONCE_BYTES:], None))
    except (InvalidTag, ValueError):
        return None
