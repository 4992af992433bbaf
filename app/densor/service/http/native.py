"""Densor's own wire format: JSON or a table in, JSON or a table out."""

import json
import math
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any
from urllib.parse import parse_qsl, quote

import msgspec
import numpy as np
import polars as pl

from densor.schemas.cancellation import checkpoint
from densor.schemas.errors import TooLargeError
from densor.schemas.settings import Settings
from densor.service.http.bodies import JsonSplitter, decode_fields
from densor.service.http.endpoint import Endpoint
from densor.service.http.media import MEDIA_TYPES, accepted_format, sent_format
from densor.service.http.messages import JSON_HEADERS, RequestHead
from densor.service.runtime.calls.base import Call
from densor.service.runtime.catalog import Served
from densor.service.runtime.requests import Reply, Request, Reserve, Writer
from densor.tables.io.formats import Format

QUICK_OPTION_BYTES = 4 << 10
OPTION_GROWTH = 32
"""Options are checked value by value, as Python objects, so a byte of them counts as this many."""

USUAL_PACKING, LEAST_ALLOWANCE = 8, 256 << 10
READING_COPIES = 4
"""While a table is read, it is there as bytes, as text, in parts and whole."""

LONGEST_HEADER = 1000
"""Proxies allow a response's headers 4 KB in all."""

CallType = Any
"""A subclass of `Call`. mypy does not know that one can be a cache's key."""

encode = msgspec.json.Encoder(decimal_format="number", enc_hook=np.generic.item).encode


class NativeEndpoint(Endpoint):
    def __init__(self, head: RequestHead, caller: bytes, settings: Settings, call: CallType) -> None:
        super().__init__(head, caller, settings)
        self.route, self._type = head.path, call
        self._split = _splitter(call, settings.max_records)
        self._format = sent_format(head.content_type)
        accepted = accepted_format(head.accept) if call.gives_frames else None
        self._writer: Writer = TableWriter(accepted) if accepted else JsonWriter()

    def _request(self, body: bytes, identity: bytes, reserve: Reserve) -> Request:
        if self._format:
            call = self._call(b'{"records": []}')
            frame = _read_table(body, self._format, self.settings, reserve)
            return Request(call, frame, self._writer, len(body) + int(frame.estimated_size()), identity)
        options, records, history = self._split(body)
        size = len(body) + OPTION_GROWTH * len(options)
        if len(options) > QUICK_OPTION_BYTES:
            checkpoint(math.inf)
            reserve(size)
        call = self._call(options)
        return Request(
            call if history is None else call.with_history(history), records, self._writer, size, identity
        )

    def _call(self, options: bytes) -> Call[Any]:
        make = _make_call if len(options) > QUICK_OPTION_BYTES else _known_call
        return make(self._type, self.head.query, options, self._writer.takes_frames)


def _make_call(call: CallType, query: bytes, options: bytes, as_frame: bool) -> Call[Any]:
    fields = dict(parse_qsl(query.decode("latin-1"))) | decode_fields(options)
    made: Call[Any] = call(call.options_type.model_validate(fields), as_frame)
    return made


_known_call = lru_cache(256)(_make_call)
"""Most requests repeat their options, and checking them costs as much as the rest of reading."""


@cache
def _splitter(call: CallType, max_records: int) -> JsonSplitter:
    return JsonSplitter(list(call.options_type.model_fields), max_records)


def _read_table(body: bytes, format: Format, settings: Settings, reserve: Reserve) -> pl.DataFrame:
    """Its size shows only as it is read. So it gets a modest allowance, and larger ones if need be."""
    checkpoint(math.inf)
    from densor.tables.io.reading import read_bytes  # Its libraries take 50 MB, which JSON can do without.

    def read(allowance: int) -> pl.DataFrame:
        reserve(len(body) + READING_COPIES * allowance)
        return read_bytes(body, format, allowance, settings.max_records)

    allowance = max(USUAL_PACKING * len(body), LEAST_ALLOWANCE)
    while allowance < settings.max_body_bytes:
        with suppress(TooLargeError):
            return read(allowance)
        allowance *= USUAL_PACKING
    return read(settings.max_body_bytes)


class JsonWriter:
    takes_frames = False

    def part(self, rows: list[Any]) -> tuple[bytes, int]:
        items = encode(rows)[1:-1]
        return items, len(items)

    def whole(self, served: Served, call: Call[Any], parts: list[bytes], facts: Mapping[str, Any]) -> Reply:
        if call.rows_field is None:
            return Reply([encode({**served.signature, **facts})], JSON_HEADERS)
        opening = encode({**served.signature, **facts, call.rows_field: ()})[:-2]
        if len(parts) == 1:
            return Reply([opening + parts[0] + b"]}"], JSON_HEADERS)
        return Reply(
            [opening, parts[0], *(x for part in parts[1:] for x in (b",", part)), b"]}"], JSON_HEADERS
        )


class TableWriter:
    takes_frames = True

    def __init__(self, format: Format) -> None:
        self._format = format

    def part(self, rows: pl.DataFrame) -> tuple[pl.DataFrame, int]:
        return rows, int(rows.estimated_size())

    def whole(
        self, served: Served, call: Call[Any], parts: list[pl.DataFrame], facts: Mapping[str, Any]
    ) -> Reply:
        from densor.tables.io.writing import to_bytes

        headers = (
            (b"content-type", MEDIA_TYPES[self._format]),
            (b"x-model", quote(served.stored.name).encode()),
            (b"x-version", b"%d" % served.stored.version),
            *((f"x-{name.replace('_', '-')}".encode(), _header_value(fact)) for name, fact in facts.items()),
        )
        return Reply([to_bytes(pl.concat(parts, how="diagonal"), self._format)], headers)


def _header_value(fact: Any) -> bytes:
    """JSON in printable ASCII. A long list is cut short."""
    while len(text := json.dumps(fact).replace("\x7f", "\\u007f")) > LONGEST_HEADER:
        fact = fact[: len(fact) // 2]
    return text.encode()
