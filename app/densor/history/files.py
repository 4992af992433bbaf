"""Summaries for a source of any size and row order. The events wait on disk, split up by entity."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from densor.history.log import EVENT, Log, Recorder
from densor.history.summaries import summarise
from densor.schemas.cancellation import checkpoint
from densor.schemas.layout import Floats
from densor.tables.io.addresses import AnyPath

BLOCK_ROWS = 1 << 15
PARTS = 16
"""A part that has more events than `MOST_EVENTS` is split into this many again."""
MOST_EVENTS = 1 << 18

_NUMBERED = np.dtype([("row", "<i8"), ("event", EVENT)])
_HISTORY = -1


@dataclass(frozen=True)
class SpooledSummaries:
    """Each row's summaries, in a folder. It is small enough to send to a worker that can see that folder."""

    folder: AnyPath
    counts: tuple[int, ...]
    """The summaries of each entity."""

    @classmethod
    def write(
        cls, recorder: Recorder, history: Iterable[Log], own: Iterable[Log], folder: Path
    ) -> "SpooledSummaries":
        """`own` are the events of the rows in order, and `history` further ones."""
        entities, rows = range(len(recorder.events.entities)), 0
        for logs in history, own:
            for log in logs:
                numbered = np.empty(len(log), _NUMBERED)
                numbered["row"] = np.arange(len(log)) + rows if logs is own else _HISTORY
                numbered["event"] = log
                rows += len(log) * (logs is own)
                for entity in entities:
                    _scatter(numbered, entity, 0, folder / f"events-{entity}")
        spooled = cls(
            folder, tuple(sum(s.entity == entity for s in recorder.events.summaries) for entity in entities)
        )
        for entity in entities:
            spooled._summarise(recorder, entity, 0, folder / f"events-{entity}")
        return spooled

    def _summarise(self, recorder: Recorder, entity: int, depth: int, stem: Path) -> None:
        for path in sorted(stem.parent.glob(f"{stem.name}-{'[0-9]' * 2}")):
            checkpoint()
            size = path.stat().st_size // _NUMBERED.itemsize
            if size > MOST_EVENTS and depth < 3:
                for start in range(0, size, MOST_EVENTS):
                    some = np.fromfile(path, _NUMBERED, MOST_EVENTS, offset=start * _NUMBERED.itemsize)
                    _scatter(some, entity, depth + 1, path)
                path.unlink()
                self._summarise(recorder, entity, depth + 1, path)
                continue
            numbered = np.fromfile(path, _NUMBERED)
            path.unlink()
            own = numbered[numbered["row"] != _HISTORY]
            found = np.empty(len(own), self._row(entity))
            found["row"] = own["row"]
            found["values"] = summarise(recorder, entity, numbered["event"], own["event"]).T
            _append(found, own["row"] // BLOCK_ROWS, stem.with_name(f"_summaries-{entity}"))

    @contextmanager
    def copied_to(self, folder: AnyPath | None) -> Iterator["SpooledSummaries"]:
        assert isinstance(self.folder, Path)
        copies = {folder / path.name: path for path in self.folder.iterdir()} if folder else {}
        for copy, path in copies.items():
            copy.write_bytes(path.read_bytes())
        yield replace(self, folder=folder or self.folder)
        for copy in copies:
            copy.unlink()

    def _row(self, entity: int) -> np.dtype[Any]:
        return np.dtype([("row", "<i8"), ("values", "<f8", (self.counts[entity],))])

    def read(self, first_row: int, rows: int) -> Floats:
        """(summaries, rows)"""
        parts = [np.empty((count, rows)) for count in self.counts]
        for block in range(first_row // BLOCK_ROWS, -(-(first_row + rows) // BLOCK_ROWS)) if rows else ():
            for entity, part in enumerate(parts):
                found = np.frombuffer(
                    (self.folder / f"_summaries-{entity}-{block:02}").read_bytes(), self._row(entity)
                )
                found = found[(found["row"] >= first_row) & (found["row"] < first_row + rows)]
                part[:, found["row"] - first_row] = found["values"].T
        return np.vstack(parts)


def _scatter(numbered: NDArray[np.void], entity: int, depth: int, stem: Path) -> None:
    keys = numbered["event"]["keys"][:, entity]
    # Rows without an entity have no history, so they can go anywhere.
    spread = np.where(keys > 0, keys, numbered["row"].astype(np.uint64))
    _append(numbered, (spread // PARTS**depth % PARTS).astype(np.int64), stem)


def _append(rows: NDArray[np.void], places: NDArray[np.int64], stem: Path) -> None:
    """Adds each row to the file of its place, in order."""
    order = places.argsort(kind="stable")
    distinct, starts = np.unique(places[order], return_index=True)
    for place, some in zip(distinct.tolist(), np.split(order, starts[1:]), strict=False):
        with stem.with_name(f"{stem.name}-{place:02}").open("ab") as file:
            rows.take(some).tofile(file)
