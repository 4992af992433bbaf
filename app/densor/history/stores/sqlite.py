"""History in a SQLite file, which the workers on one machine share."""

import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from densor.history.stores.base import TIMEOUT_SECONDS, HistoryUnavailableError, Rewrite, Stored

_SET_UP = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA secure_delete = ON;
PRAGMA wal_autocheckpoint = 4000;
CREATE TABLE IF NOT EXISTS pieces (
    key INTEGER, place INTEGER, expires REAL, events BLOB, PRIMARY KEY (key, place)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS fingerprint (only INTEGER PRIMARY KEY, value BLOB);
"""
_READ = "SELECT place, events FROM pieces WHERE key = ? AND expires > ? ORDER BY place"
_INSERT = "INSERT INTO pieces VALUES (?, ?, ?, ?)"
_APPEND = "INSERT INTO pieces SELECT ?1, coalesce(max(place), 0) + 1, ?2, ?3 FROM pieces WHERE key = ?1"

_SIGNED = 1 << 63
"""SQLite's integers are signed."""
_STRETCHES = [(start, start + (1 << 56) - 1) for start in range(-_SIGNED, _SIGNED, 1 << 56)]
"""Keys are hashes, so each of these holds about a 256th of the store."""


class SqliteStore:
    """A commit reaches the operating system before it returns, so it outlives the process."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock, self._sweeps = path, threading.Lock(), count(time.time_ns())
        self._connection: sqlite3.Connection | None = None

    def append(self, pieces: Mapping[int, bytes], seconds: float) -> list[Stored]:
        now = time.time()
        added = [(key - _SIGNED, now + seconds, piece) for key, piece in pieces.items() if piece]
        with self._transaction(writes=bool(added)) as database:
            database.executemany(_APPEND, added)
            return [[row[1] for row in database.execute(_READ, (key - _SIGNED, now))] for key in pieces]

    def rewrite(self, rewrites: Sequence[Rewrite], seconds: float) -> bool:
        now, done = time.time(), 0
        with self._transaction(writes=True) as database:
            for key, old, new in rewrites:
                found = database.execute(_READ, (key - _SIGNED, now)).fetchall()[: len(old)]
                if [events for _, events in found] != old:
                    continue
                last, done = found[-1][0] if found else 0, done + 1
                database.execute("DELETE FROM pieces WHERE key = ? AND place <= ?", (key - _SIGNED, last))
                if new:
                    database.execute(_INSERT, (key - _SIGNED, last, now + seconds, new))
        return done == len(rewrites)

    def holding(self, needle: bytes) -> Iterator[list[int]]:
        query = "SELECT DISTINCT key FROM pieces WHERE key BETWEEN ? AND ? AND instr(events, ?)"
        for stretch in _STRETCHES:
            with self._transaction() as database:
                keys = [key + _SIGNED for (key,) in database.execute(query, (*stretch, needle))]
            yield keys

    def claim(self, fingerprint: bytes) -> bytes:
        with self._transaction(writes=True) as database:
            database.execute("INSERT OR IGNORE INTO fingerprint VALUES (1, ?)", (fingerprint,))
            return bytes(database.execute("SELECT value FROM fingerprint").fetchone()[0])

    def sweep(self) -> None:
        stretch = _STRETCHES[next(self._sweeps) % len(_STRETCHES)]
        with self._transaction(writes=True) as database:
            query = "DELETE FROM pieces WHERE key BETWEEN ? AND ? AND expires <= ?"
            database.execute(query, (*stretch, time.time()))

    def scrub(self) -> None:
        with self._database() as database:
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    @contextmanager
    def _transaction(self, writes: bool = False) -> Iterator[sqlite3.Connection]:
        with self._database() as database, database:
            database.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            yield database

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                if self._connection is None:
                    opened = sqlite3.connect(
                        self._path, TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
                    )
                    opened.executescript(_SET_UP)
                    self._connection = opened
                yield self._connection
            except sqlite3.DatabaseError as error:
                raise HistoryUnavailableError(f"the history store cannot be used: {error}") from error
