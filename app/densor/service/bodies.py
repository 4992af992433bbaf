"""Reads a request's options at once, and leaves its JSON records as text until their batch runs.

So a waiting request takes little more memory than its body, and no single step holds the interpreter long.
"""

import codecs
import itertools
import re
from collections.abc import Sequence
from typing import Any, TypeVar
from urllib.parse import parse_qsl

import msgspec
import polars as pl
from msgspec import Raw

from densor.schemas.api import ModelRequest, Record
from densor.schemas.errors import InputError, Location, TooLargeError
from densor.schemas.settings import Settings
from densor.service.media import sent_format
from densor.service.messages import Request, unpack

Rows = list[Raw] | pl.DataFrame
Options = TypeVar("Options", bound=ModelRequest)

LARGEST_PIECE = 1 << 20
"""The most JSON that one record, or all the options together, may take."""

_fields = msgspec.json.Decoder(dict[str, Raw]).decode
_records = msgspec.json.Decoder(list[Raw]).decode
_record = msgspec.json.Decoder(Record).decode
_value = msgspec.json.Decoder().decode
_JSON_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


def is_slow_to_read(request: Request, body: bytes) -> bool:
    headers = request.headers
    is_table = sent_format(headers.get(b"content-type", b"")) is not None
    return len(body) > LARGEST_PIECE or is_table or b"content-encoding" in headers


def read(request: Request, body: bytes, kind: type[Options], settings: Settings) -> tuple[Options, Rows]:
    """The options, from the body or the query, and the records. The options' own `records` stay empty."""
    if (encoding := request.headers.get(b"content-encoding", b"identity")) != b"identity":
        body = unpack(body, encoding, settings.max_body_bytes)
    if format := sent_format(request.headers.get(b"content-type", b"")):
        from densor.tables.io.reading import (
            read_bytes,  # Its libraries take 50 MB, which JSON can do without.
        )

        return _options(kind, request, {"records": []}), read_bytes(body, format, settings.max_body_bytes)
    return read_json(request, body, kind, settings.max_records)


def read_json(
    request: Request, body: bytes, kind: type[Options], max_records: int
) -> tuple[Options, list[Raw]]:
    fields, records = _split_json(body.removeprefix(codecs.BOM_UTF8), max_records)
    return _options(kind, request, fields), records


def _options(kind: type[Options], request: Request, fields: dict[str, Any]) -> Options:
    if request.query:
        fields = dict(parse_qsl(request.query.decode("latin-1"))) | fields
    return kind.model_validate(fields)


def too_many_records(limit: int) -> TooLargeError:
    return TooLargeError(f"one request may send or ask for {limit:,} records; split it", type="too_large")


def decode_records(texts: Sequence[Raw]) -> list[Record]:
    records = []
    try:
        for text in texts:
            records.append(_record(text))
    except _JSON_ERRORS as error:
        raise _bad_json(error, bytes(texts[len(records)]), ("records", len(records))) from None
    return records


def _split_json(body: bytes, max_records: int) -> tuple[dict[str, Any], list[Raw]]:
    loc: Location = ()
    fields: dict[str, Any] = {}
    records: list[Raw] = []
    try:
        if len(body) > LARGEST_PIECE:
            _check_large(body, max_records)
        for name, text in _fields(body).items():
            loc = (name,)
            if name == "records":
                fields[name], records = [], _records(text)
            else:
                fields[name] = _value(text)
    except _JSON_ERRORS as error:
        raise _bad_json(error, body, loc) from None
    if len(body) > LARGEST_PIECE:
        _check_pieces(records)
    return fields, records


def _check_large(body: bytes, max_records: int) -> None:
    """Refuses a flood of tiny values before each has become a Python object."""
    counter = itertools.count(1)

    class Counted(msgspec.Struct, gc=False):
        def __post_init__(self) -> None:
            if next(counter) > max_records:
                raise _TooManyError

    class Outline(msgspec.Struct):
        records: Raw = Raw(b"[]")

    records = msgspec.json.decode(body, type=Outline).records
    if len(body) - len(records) > LARGEST_PIECE:
        raise TooLargeError("besides its records, a body may hold 1 MiB", type="too_large")
    try:
        msgspec.json.decode(records, type=list[Counted])
    except _TooManyError:
        raise too_many_records(max_records) from None


class _TooManyError(Exception):
    """Stops the decoder, which would report an `InputError` as its own."""


def _check_pieces(records: list[Raw]) -> None:
    for index, text in enumerate(records):
        if len(text) > LARGEST_PIECE:
            raise TooLargeError("a record may hold 1 MiB", ("records", index), "too_large")


def _bad_json(error: Exception, text: bytes, loc: Location) -> InputError:
    if isinstance(error, RecursionError):
        return InputError("the JSON is nested too deeply", loc, "json_invalid")
    msg = str(error)
    if (at := re.search(r"\(byte (\d+)\)", msg)) and text.startswith((b"NaN", b"Infinity"), int(at[1])):
        msg = f"JSON has no NaN or Infinity {at[0]}; send null for an empty cell"
    return InputError(msg, loc, "json_invalid")
