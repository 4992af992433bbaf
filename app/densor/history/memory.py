"""The events that the service remembers. They belong to a model's name, so they outlive its versions."""

import hashlib
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from densor.history.log import EVENT, Hashes, Log, Recorder, in_order
from densor.history.stores.base import HistoryUnavailableError, Rewrite, Store, Stored
from densor.history.stores.opening import open_store
from densor.schemas.cancellation import checkpoint
from densor.schemas.settings import Settings

LATE_EVENTS = 32
"""So many more events are kept than count, so that a late or retried record finds its history whole."""
MOST_PIECES = 16
PAUSE_SECONDS = 0.5
"""After a failure requests are refused at once for so long, instead of each waiting for the store."""
_KEYS_AT_ONCE = 512


class Memory:
    """The store is opened when it is first needed."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._failure = settings, (0.0, "")
        self.trouble: str | None = None
        self._opened: tuple[Store, bytes] | None = None

    def secret(self, name: str) -> bytes:
        """For the `Recorder` of a model with this name."""
        with self._store():
            assert self._opened
            return hashlib.blake2b(name.encode(), key=self._opened[1]).digest()

    def remember(self, recorder: Recorder, log: Log) -> dict[int, bytes]:
        """Returns all that is now kept for the events' entities."""
        pieces, kept = latest_by_key(recorder, log)
        found, horizon = self._append(pieces, recorder.events.horizon), recorder.events.horizon
        rewrites = [
            Rewrite(key, own, _compacted(own, kept[key], horizon))
            for key, own in found.items()
            if len(own) > MOST_PIECES or sum(map(len, own)) > (kept[key] + MOST_PIECES) * EVENT.itemsize
        ]
        for start in range(0, len(rewrites), _KEYS_AT_ONCE):
            with self._store() as store:
                store.rewrite(rewrites[start : start + _KEYS_AT_ONCE], horizon)
        return {key: b"".join(own) for key, own in found.items()}

    def recall(self, keys: Hashes) -> dict[int, bytes]:
        found = self._append(dict.fromkeys(keys[keys > 0].tolist(), b""), 0)
        return {key: b"".join(own) for key, own in found.items()}

    def forget(self, recorder: Recorder, entity: int, value: object) -> int:
        """Erases an entity's events, from the other entities' histories too, and counts them."""
        if not (key := recorder.key(entity, value)):
            return 0
        erased, needle = self._erase([key], key, recorder), np.array(key, "<u8").tobytes()
        with self._store() as store:
            for keys in store.holding(needle) if len(recorder.events.entities) > 1 else ():
                checkpoint()
                erased |= self._erase(keys, key, recorder)
            store.scrub()
        return len(erased)

    def sweep(self) -> None:
        """Also finds out whether the store answers."""
        try:
            with self._store() as store:
                store.sweep()
            self.trouble = None
        except HistoryUnavailableError as error:
            self.trouble = str(error)

    def _erase(self, holders: list[int], key: int, recorder: Recorder) -> set[int]:
        erased: set[int] = set()
        while holders:
            rewrites = []
            for holder, own in self._append(dict.fromkeys(holders, b""), 0).items():
                log = np.frombuffer(b"".join(own), EVENT)
                is_theirs = (log["keys"] == key).any(axis=1)
                erased.update(log["id"][is_theirs].tolist())
                rewrites.append(Rewrite(holder, own, log[~is_theirs].tobytes()))
            with self._store() as store:
                holders = [] if store.rewrite(rewrites, recorder.events.horizon) else holders
        return erased

    def _append(self, pieces: Mapping[int, bytes], seconds: float) -> dict[int, Stored]:
        items, found = list(pieces.items()), []
        for start in range(0, len(items), _KEYS_AT_ONCE):
            checkpoint()
            with self._store() as store:
                found += store.append(dict(items[start : start + _KEYS_AT_ONCE]), seconds)
        return dict(zip(pieces, found, strict=True))

    @contextmanager
    def _store(self) -> Iterator[Store]:
        until, why = self._failure
        if time.monotonic() < until:
            raise HistoryUnavailableError(why)
        try:
            self._opened = self._opened or open_store(self._settings)
            yield self._opened[0]
        except HistoryUnavailableError as error:
            self._failure = time.monotonic() + PAUSE_SECONDS, str(error)
            raise


def latest_by_key(recorder: Recorder, log: Log) -> tuple[dict[int, bytes], dict[int, int]]:
    """Each entity's latest events, and how many of them are worth keeping."""
    pieces: dict[int, bytes] = {}
    kept: dict[int, int] = {}
    for place, entity in enumerate(recorder.events.entities):
        pieces |= (own := _by_key(log, log["keys"][:, place], entity.kept + LATE_EVENTS))
        kept |= dict.fromkeys(own, entity.kept + LATE_EVENTS)
    return pieces, kept


def _by_key(log: Log, keys: Hashes, most: int) -> dict[int, bytes]:
    log, keys = in_order(log, keys)
    distinct, starts, counts = np.unique(keys, return_index=True, return_counts=True)
    data, ends = log.tobytes(), starts + counts
    spans = (EVENT.itemsize * np.array([np.maximum(starts, ends - most), ends])).T.tolist()
    return {key: data[start:end] for key, (start, end) in zip(distinct.tolist(), spans, strict=True)}


def _compacted(pieces: Stored, most: int, horizon: float) -> bytes:
    log = np.frombuffer(b"".join(pieces), EVENT)
    log = in_order(log, np.ones(len(log), np.uint64))[0][-most:]
    # One event with a date far in the future must not make all the others old.
    return log[log["time"] >= min(log["time"][-1], time.time()) - 2 * horizon].tobytes()
