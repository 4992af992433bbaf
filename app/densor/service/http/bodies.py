"""Unpacks a body and reads its JSON, within limits that hold before anything large is made.

A large body's records stay text until they are parsed, so it takes little more memory than its bytes.
"""

import codecs
import itertools
import math
import re
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, overload

import msgspec
from msgspec import UNSET, Raw

from densor.schemas.api import Record
from densor.schemas.cancellation import checkpoint
from densor.schemas.errors import InputError, Location, TooLargeError
from densor.service.runtime.pipeline import too_many_records
from densor.service.runtime.requests import Reserve

QUICK_BYTES = 128 << 10
"""JSON up to this size is read in about a millisecond, so on the event loop."""

LARGEST_VALUE = 1 << 20
"""The most JSON that one record, or all the options together, may take."""

INFLATED_AT_ONCE = 1 << 10
"""Deflate packs at most 1,032 to 1, so this much gives at most about 1 MiB."""

JSON_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

_LISTS = ("records", "history")
_record = msgspec.json.Decoder(Record).decode
_fields = msgspec.json.Decoder(dict[str, Raw]).decode
_PLACE = re.compile(r" - at `\$\.(\w+)(?:\[(\d+)\])?[^`]*`$")
_UNKNOWN = re.compile(r"Object contains unknown field `(.*)`", re.DOTALL)


def check_body_size(size: int, limit: int) -> None:
    if size > limit:
        raise TooLargeError(
            f"a body may hold {limit >> 20} MiB, unpacked; send it in parts", type="too_large"
        )


def unpack(body: bytes, encoding: bytes, limit: int, reserve: Reserve) -> bytes:
    """Undoes a Content-Encoding. The request is charged for what comes out, as it does."""
    if encoding.lower() in (b"", b"identity"):
        return body
    if encoding.lower() not in (b"gzip", b"deflate"):
        raise InputError("the only Content-Encodings understood are gzip and deflate")
    checkpoint(math.inf)
    either_header = 32 + zlib.MAX_WBITS
    parts, size, inflater = [], 0, zlib.decompressobj(either_header)
    broken = f"the body is not whole {encoding.decode()}, though Content-Encoding says so"
    for start in range(0, len(body), INFLATED_AT_ONCE):
        packed = body[start : start + INFLATED_AT_ONCE]
        while packed:
            inflater = zlib.decompressobj(either_header) if inflater.eof else inflater  # Another member.
            try:
                parts.append(inflater.decompress(packed))
            except zlib.error:
                raise InputError(broken) from None
            packed, size = inflater.unused_data, size + len(parts[-1])
        check_body_size(size, limit)
        reserve(len(body) + 2 * size)  # In parts, and then whole.
        checkpoint()
    if not inflater.eof:
        raise InputError(broken)
    return b"".join(parts)


class TextRecords(Sequence[Record]):
    """Records as JSON text. Each is decoded whenever it is asked for."""

    def __init__(self, texts: list[Raw], rows: range) -> None:
        self._texts, self._rows = texts, rows

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[Record]:
        return map(self._decode, self._rows)

    @overload
    def __getitem__(self, index: int) -> Record: ...
    @overload
    def __getitem__(self, index: slice) -> "TextRecords": ...
    def __getitem__(self, index: int | slice) -> "Record | TextRecords":
        if isinstance(index, slice):
            return TextRecords(self._texts, self._rows[index])
        return self._decode(self._rows[index])

    def _decode(self, row: int) -> Record:
        checkpoint()
        try:
            return _record(self._texts[row])
        except JSON_ERRORS as error:
            raise bad_json(error, bytes(self._texts[row]), ("records", row)) from None


class JsonSplitter:
    """Splits a request with these fields into its options, still as JSON, its records and its history."""

    def __init__(self, fields: Sequence[str], max_records: int) -> None:
        def decoder(record: Any) -> Any:
            lists = {"records": list[record], "history": list[record] | None}
            types = [(name, lists.get(name, Raw), UNSET) for name in fields]
            return msgspec.json.Decoder(msgspec.defstruct("Body", types, forbid_unknown_fields=True)).decode

        self._at_once, self._as_text = decoder(Record), decoder(Raw)
        self._max_records = max_records

    def __call__(self, body: bytes) -> tuple[bytes, Sequence[Record], Sequence[Record] | None]:
        body = body.removeprefix(codecs.BOM_UTF8)
        try:
            fields = self._at_once(body) if len(body) <= QUICK_BYTES else self._slowly(body)
        except JSON_ERRORS:
            fields = self._slowly(body)  # Which finds the place of the fault.
        if records := getattr(fields, "records", ()):
            fields.records = ()
        if history := getattr(fields, "history", None):
            fields.history = ()
        options = msgspec.json.encode(fields)
        if len(options) > LARGEST_VALUE:
            raise TooLargeError("besides its records, a body may hold 1 MiB", type="too_large")
        return options, records or [], None if history is UNSET else history

    def _slowly(self, body: bytes) -> Any:
        try:
            if len(body) > QUICK_BYTES:
                checkpoint(math.inf)
                if not holds_at_most(body, _LISTS, self._max_records):
                    raise too_many_records(self._max_records)
            fields = self._as_text(body)
        except JSON_ERRORS as error:
            raise bad_json(error, body) from None
        for name in _LISTS:
            if texts := getattr(fields, name, None):
                for row in (row for row, text in enumerate(texts) if len(text) > LARGEST_VALUE):
                    raise TooLargeError("a record may hold 1 MiB", (name, row), "too_large")
                setattr(fields, name, TextRecords(texts, range(len(texts))))
        return fields


def decode_fields(options: bytes) -> dict[str, Any]:
    fields = {}
    for name, text in _fields(options).items():
        try:
            fields[name] = msgspec.json.decode(text)
        except JSON_ERRORS as error:
            raise bad_json(error, bytes(text), (name,)) from None
    return fields


class _TooManyError(Exception):
    """Stops the decoder, which would report an `InputError` as its own."""


def holds_at_most(body: bytes, fields: Sequence[str], limit: int) -> bool:
    """Counts the objects in some lists without making them, so that a flood of tiny ones costs nothing."""
    counter = itertools.count(1)

    class Counted(msgspec.Struct, gc=False):
        def __post_init__(self) -> None:
            checkpoint()
            if next(counter) > limit:
                raise _TooManyError

    try:
        msgspec.json.decode(
            body, type=msgspec.defstruct("Outline", [(field, list[Counted] | None, None) for field in fields])
        )
    except _TooManyError:
        return False
    return True


def bad_json(error: Exception, text: bytes, loc: Location = ()) -> InputError:
    if isinstance(error, RecursionError):
        return InputError("the JSON is nested too deeply", loc, "json_invalid")
    msg = str(error)
    if unknown := _UNKNOWN.fullmatch(msg):
        return InputError("Extra inputs are not permitted", (unknown[1],), "extra_forbidden")
    if not loc and (place := _PLACE.search(msg)):
        loc = (place[1], int(place[2])) if place[2] else (place[1],)
    if (at := re.search(r"\(byte (\d+)\)", msg)) and text.startswith((b"NaN", b"Infinity"), int(at[1])):
        msg = f"JSON has no NaN or Infinity {at[0]}; send null for an empty cell"
    return InputError(msg, loc, "json_invalid")
