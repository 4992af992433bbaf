"""Records as history keeps them: fixed-size rows that hold no identifier, and that any version can read."""

import hashlib
import re
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from densor.schemas.errors import InputError
from densor.schemas.layout import OMITTED, Cells, Floats, Mask
from densor.tables.columns.labels import Labels
from densor.tables.events import MOST_ENTITIES, MOST_TRACKED
from densor.tables.labelling import ANOMALY, NORMAL, UNKNOWN, Labelling
from densor.tables.stand_ins.base import mixed
from densor.tables.table import Table
from densor.tables.text.spelling import is_missing, shown

EVENT = np.dtype(
    [
        ("time", "<f8"),
        ("id", "<u8"),  # Equal for a record that is sent again.
        ("keys", "<u8", MOST_ENTITIES),  # 0 for none.
        ("content", "<u4"),  # Equal for records that differ only in when and whose they are.
        ("values", "<u4", MOST_TRACKED),  # A number's float32 bits, or a label's hash.
        (
            "tags",
            "u1",
            MOST_TRACKED,
        ),  # The column that each value is of, since a new version may track others.
        ("verdict", "u1"),  # 0 for none.
        ("omitted", "u1"),  # A bit for each entity that the record does not name.
    ]
)

KNOWN_NORMAL, KNOWN_ANOMALY = 1, 2

Log = NDArray[np.void]
Hashes = NDArray[np.uint64]
Raw = pl.DataFrame | Sequence[Mapping[str, Any]]

_WHOLE_NUMBER = re.compile(r"0*([0-9]+)(\.0*)?")


def canonical(value: object) -> str | None:
    """One text for 7, 7.0 and "007", so that a file and a request name the same entity."""
    if type(value) is int:
        return str(value)
    if isinstance(value, list | dict):
        raise InputError(f"expected a single value, got {shown(value)}")
    if value is None or value != value:
        return None
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()
    if found := _WHOLE_NUMBER.fullmatch(text):
        return found[1]
    return None if is_missing(text) and text != "NA" else text


def tag_of(name: str) -> int:
    return zlib.crc32(name.encode(errors="replace")) % 255 + 1


class Recorder:
    """Turns one model's records into events. With a `secret`, nobody else can tell whose they are."""

    def __init__(self, table: Table, secret: bytes = b"") -> None:
        assert table.events is not None
        self.table, self.events = table, table.events
        self._hashers = [
            hashlib.blake2b(f"{name}=".encode(errors="replace"), digest_size=8, key=secret)
            for name in table.entities
        ]
        columns = table.own_columns
        self._names = np.array([[_hash(column.name)] for column in columns], np.uint64)
        self._is_content = np.array([[c.scale != "date" and not c.calendar] for c in columns])
        self.label_hashes = {
            index: np.array([*map(_label_hash, column.labels), 1, 0], np.uint64)
            for index, column in enumerate(columns)
            if isinstance(column, Labels)
        }
        """For each kept label, then the pool and an empty cell."""
        self._tags = [tag_of(columns[index].name) for index in self.events.tracked]

    def key(self, entity: int, value: object) -> int:
        if (text := canonical(value)) is None:
            return 0
        hasher = self._hashers[entity].copy()
        hasher.update(text.encode(errors="replace"))
        return int.from_bytes(hasher.digest()) or 1

    def record(self, raw: Raw, cells: Cells) -> Log:
        """`cells` are the same rows, parsed."""
        events, log = self.events, np.zeros(cells.shape[1], EVENT)
        log["time"] = self.table.columns[events.time].ordinary(cells[events.time])
        for place, entity in enumerate(events.entities):
            values, is_omitted = self._column(raw, entity.name)
            log["keys"][:, place] = _hashed(values, entity.name, lambda value: self.key(place, value))  # noqa: B023
            log["omitted"] |= (is_omitted | (log["time"] == OMITTED)).astype(np.uint8) << place
        bits = self._bits(raw, cells)
        for slot, index in enumerate(events.tracked):
            with np.errstate(over="ignore"):
                is_label = index in self.label_hashes
                log["values"][:, slot] = (
                    bits[index] if is_label else cells[index].astype(np.float32).view(np.uint32)
                )
            log["tags"][:, slot] = self._tags[slot] * np.isfinite(cells[index])
        parts = mixed(bits ^ self._names) * (cells[: len(bits)] != OMITTED)
        log["content"] = (parts * self._is_content).sum(axis=0, dtype=np.uint64)
        own = parts.sum(axis=0, dtype=np.uint64)
        if events.key:
            keys = _hashed(self._column(raw, events.key)[0], events.key, lambda value: self.key(0, value))
            own = np.where(keys > 0, keys, own)
        log["id"] = mixed(own + log["keys"].sum(axis=1, dtype=np.uint64))
        if events.label:
            verdicts = self._verdicts(raw, *events.label)
            log["verdict"] = KNOWN_NORMAL * (verdicts == NORMAL) + KNOWN_ANOMALY * (verdicts == ANOMALY)
        return log

    def placed(self, raw: Raw, cells: Cells) -> Log:
        """The same for records that are of use only as history, and so must say when and whose they are."""
        log, events = self.record(raw, cells), self.events
        for row in np.flatnonzero(log["omitted"] & 1)[:1].tolist():
            name = self.table.names[events.time] if log["time"][row] == OMITTED else events.entities[0].name
            raise InputError("history needs this column", ("records", row, name), "missing")
        return log

    def values(self, log: Log, column: int) -> tuple[NDArray[np.uint32], Mask]:
        """A tracked column's bits in each event, and which events have any."""
        slot = self.events.tracked.index(column)
        values, has_value = log["values"][:, slot].copy(), log["tags"][:, slot] == self._tags[slot]
        # Events that an earlier version wrote may have it in another slot.
        for other in range(MOST_TRACKED) if not has_value[:-1].all() else ():
            is_there = (log["tags"][:, other] == self._tags[slot]) & ~has_value
            values[is_there], has_value = log["values"][is_there, other], has_value | is_there
        return values, has_value

    def label_cells(self, column: int, bits: NDArray[np.generic]) -> Floats:
        hashes = self.label_hashes[column][:-2].astype(np.uint32)
        order = hashes.argsort()
        cells = order[hashes[order].searchsorted(bits).clip(max=len(hashes) - 1)]
        return np.where(hashes[cells] == bits, cells, len(hashes)).astype(np.float64)

    def shown(self, log: Log, column: int) -> list[Any]:
        """A tracked column's values for JSON, as far as history keeps them."""
        bits, has_value = self.values(log, column)
        is_label = column in self.label_hashes
        # By way of text, a float32 loses the digits that it never had.
        cells = (
            self.label_cells(column, bits)
            if is_label
            else bits.view(np.float32).astype(str).astype(np.float64)
        )
        return self.table.columns[column].to_values(np.where(has_value, cells, np.nan))

    def _bits(self, raw: Raw, cells: Cells) -> Hashes:
        """Each value as 64 bits that do not depend on the model's vocabulary."""
        own = cells[: len(self._names)]
        bits = np.where(np.isnan(own), np.nan, own + 0.0).view(np.uint64)
        for index, hashes in self.label_hashes.items():
            bits[index] = hashes[np.fmin(own[index], len(hashes) - 1).astype(np.intp)]
            if len(rare := np.flatnonzero(own[index] == len(hashes) - 2)):
                values, _ = self._column(raw, name := self.table.names[index])
                some = values.gather(rare) if isinstance(values, pl.Series) else [values[row] for row in rare]
                bits[index, rare] = _hashed(some, name, _label_hash)
        return bits

    def _verdicts(self, raw: Raw, name: str, value: str | None) -> NDArray[np.int8]:
        values, _ = self._column(raw, name)
        if not isinstance(values, pl.Series):
            if all(label is None for label in values):
                return np.full(len(values), UNKNOWN, np.int8)
            values = pl.Series([None if label is None else str(label) for label in values], dtype=pl.String)
        return Labelling.choose(name, value, {}, [name]).verdicts(values.to_frame(name))

    def _column(self, raw: Raw, name: str) -> tuple[pl.Series | list[Any], NDArray[np.bool_]]:
        """Its values as they were sent, and the rows that omit it."""
        find = self.table.known_name
        if isinstance(raw, pl.DataFrame):
            sent = (
                name if name in raw else next((other for other in raw.columns if find(other) == name), None)
            )
            values = pl.Series([None] * raw.height, dtype=pl.String) if sent is None else raw[sent]
            return values, np.full(raw.height, sent is None)
        found = [
            record[name] if name in record else next((v for k, v in record.items() if find(k) == name), ...)
            for record in raw
        ]
        return [None if value is ... else value for value in found], np.array([v is ... for v in found], bool)


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest()) or 1


def _label_hash(label: object) -> int:
    return _hash((canonical(label) or "").casefold())


def _hashed(values: pl.Series | list[Any], name: str, hash_of: Callable[[object], int]) -> Hashes:
    if isinstance(values, pl.Series) and not values.dtype.is_nested():
        values = values.cast(pl.String) if values.dtype in (pl.Categorical, pl.Enum, pl.Null) else values
        distinct = values.unique()
        hashes = pl.Series(list(map(hash_of, distinct.to_list())), dtype=pl.UInt64)
        return values.replace_strict(distinct, hashes, return_dtype=pl.UInt64).to_numpy()
    found = []
    try:
        for value in values.to_list() if isinstance(values, pl.Series) else values:
            found.append(hash_of(value))
    except InputError as error:
        raise InputError(error.msg, ("records", len(found), name)) from None
    return np.array(found, np.uint64)


def in_order(log: Log, keys: Hashes) -> tuple[Log, Hashes]:
    """Each key's events by time, without those that have no time.

    Of an event that was sent twice the later is kept, and the earlier's label if the later has none.
    """
    by_id = mixed(keys) ^ log["id"]
    ids, latest = np.unique(by_id[::-1], return_index=True)
    kept = len(log) - 1 - latest
    kept = kept[(keys[kept] > 0) & np.isfinite(log["time"][kept])]
    kept = kept[np.lexsort([log["content"][kept], log["time"][kept], keys[kept]])]
    ordered = log.take(kept)
    if len(ids) < len(log):
        labelled, verdicts = np.flatnonzero(log["verdict"]), np.zeros(len(ids), np.uint8)
        verdicts[ids.searchsorted(by_id[labelled])] = log["verdict"][labelled]
        ordered["verdict"] = verdicts[ids.searchsorted(by_id[kept])]
    return ordered, keys[kept]
