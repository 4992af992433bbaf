"""One version's view of the remembered events."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import polars as pl

from densor.history.log import EVENT, KNOWN_ANOMALY, Log, Raw, Recorder, in_order
from densor.history.memory import Memory, latest_by_key
from densor.history.reading import earlier_events
from densor.history.summaries import summaries_of, summarise
from densor.schemas.cancellation import checkpoint
from densor.schemas.errors import InputError
from densor.schemas.layout import Cells, Floats, Mask
from densor.tables.stand_ins.base import Indices, mixed
from densor.tables.table import Table

ROWS_AT_ONCE = 1024
"""Each row may bring several hundred remembered events."""


class LiveHistory:
    """Records come as several senders' `sources`, with their cells end to end."""

    def __init__(self, memory: Memory, name: str, table: Table) -> None:
        self._memory, self._name, self._table = memory, name, table
        self._plain = Recorder(table)
        self._keyed: Recorder | None = None

    @property
    def recorder(self) -> Recorder:
        self._keyed = self._keyed or Recorder(self._table, self._memory.secret(self._name))
        return self._keyed

    def summarise(self, sources: Sequence[Raw], cells: Cells, history: Raw | None, remember: bool) -> None:
        """Fills in the summaries. A sender's records are each other's history, remembered or not."""
        summaries = cells[len(self._table.own_columns) :]
        if history is not None:
            log = _log(self._plain, sources, cells)
            summaries[:] = summaries_of(
                self._plain, np.concatenate([earlier_events(self._plain, history), log]), log
            )
            if remember:
                self.remember(sources, cells)
            return
        log = _log(self.recorder, sources, cells, must_be_placed=remember)
        if len(log) > ROWS_AT_ONCE:
            summaries[:] = self._in_parts(log, remember)
            return
        kept = self._memory.remember(self.recorder, log) if remember else self._memory.recall(log["keys"])
        senders = np.repeat(np.arange(len(sources)) * (not remember), list(map(len, sources)))
        entities = range(len(self._table.entities))
        summaries[:] = np.vstack([self._summaries(entity, kept, log, senders) for entity in entities])

    def remember(self, sources: Sequence[Raw], cells: Cells) -> Mask:
        return self.keep(_log(self.recorder, sources, cells, must_be_placed=True))

    def keep(self, log: Log) -> Mask:
        """Says which were kept: an event needs a time and an entity."""
        for start in range(0, len(log), ROWS_AT_ONCE):
            self._memory.remember(self.recorder, log[start : start + ROWS_AT_ONCE])
        return np.asarray(np.isfinite(log["time"]) & log["keys"].any(axis=1))

    def forget(self, name: str, value: object) -> int:
        entities = self._table.entities
        if (known := self._table.known_name(name)) not in entities:
            raise InputError(f"expected one of the model's entities: {', '.join(entities)}", ("entity", name))
        return self._memory.forget(self.recorder, entities.index(known or ""), value)

    def timelines(
        self, records: Raw, cells: Cells, history: Raw | None
    ) -> list[dict[str, list[dict[str, Any]]]]:
        """For each record and entity, the remembered events or those of `history`, oldest first."""
        if history is None:
            kept = self._memory.recall(keys := self.recorder.record(records, cells)["keys"])
        else:
            keys = self._plain.record(records, cells)["keys"]
            kept, _ = latest_by_key(self._plain, earlier_events(self._plain, history))
        return [
            {
                name: self._timeline(kept.get(key, b""))
                for name, key in zip(self._table.entities, row, strict=False)
            }
            for row in keys.tolist()
        ]

    def _timeline(self, kept: bytes) -> list[dict[str, Any]]:
        checkpoint()
        log, recorder, columns = np.frombuffer(kept, EVENT), self._plain, self._table.columns
        log = in_order(log, np.ones(len(log), np.uint64))[0]
        times = columns[recorder.events.time].to_values(log["time"].copy())
        values = {columns[index].name: recorder.shown(log, index) for index in recorder.events.tracked}
        return [
            {
                "time": time,
                "values": {name: own[row] for name, own in values.items()},
                "anomaly": verdict == KNOWN_ANOMALY,
            }
            for row, (time, verdict) in enumerate(zip(times, log["verdict"].tolist(), strict=True))
        ]

    def _in_parts(self, log: Log, remember: bool) -> Floats:
        """For one sender's many records. Each part has all the records of some entities."""
        found = []
        for entity in range(len(self._table.entities)):
            keys = log["keys"][:, entity]
            part_of = keys % (len(np.unique(keys)) // ROWS_AT_ONCE + 1)
            parts = [np.flatnonzero(part_of == part) for part in np.unique(part_of)]
            values = [
                self._summaries(entity, self._memory.recall(keys[rows]), log[rows], rows * 0)
                for rows in parts
            ]
            found.append(np.hstack(values)[:, np.concatenate(parts).argsort()])
        if remember:
            self.keep(log)
        return np.vstack(found)

    def _summaries(self, entity: int, kept: dict[int, bytes], log: Log, senders: Indices) -> Floats:
        """Each sender has a copy of what is `kept`, under keys of its own."""
        keys = log["keys"][:, entity]
        salted = (keys ^ mixed(senders.astype(np.uint64))) * (keys > 0)
        distinct, firsts = np.unique(salted, return_index=True)
        stored = [kept.get(key, b"") for key in keys[firsts].tolist()]
        past = np.frombuffer(b"".join([*stored, log.tobytes()]), EVENT)
        owners = np.concatenate([distinct.repeat([len(own) // EVENT.itemsize for own in stored]), salted])
        return summarise(self.recorder, entity, past, log, (owners, salted))


def _log(recorder: Recorder, sources: Sequence[Raw], cells: Cells, must_be_placed: bool = False) -> Log:
    record = recorder.placed if must_be_placed else recorder.record
    lists = [source for source in sources if not isinstance(source, pl.DataFrame)]
    if len(lists) == len(sources) > 1:
        return record([sent for source in lists for sent in source], cells)
    spans = pairwise(accumulate(map(len, sources), initial=0))
    return np.concatenate([record(raw, cells[:, a:b]) for raw, (a, b) in zip(sources, spans, strict=True)])
