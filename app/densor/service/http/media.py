"""Which table format a Content-Type or an Accept header names. None stands for JSON."""

import re

from densor.schemas.api import ARROW, CSV, JSON, PARQUET, XLSX
from densor.tables.io.formats import Format

MEDIA_TYPES: dict[Format, bytes] = {"csv": CSV.encode(), "parquet": PARQUET.encode(), "arrow": ARROW.encode()}

_WRITTEN: dict[bytes, Format | None] = {
    JSON.encode(): None,
    b"application/x-parquet": "parquet",
    **{media_type: format for format, media_type in MEDIA_TYPES.items()},
}
READ: dict[bytes, Format | None] = {
    **_WRITTEN,
    b"text/tab-separated-values": "tsv",
    b"application/x-ndjson": "jsonl",
    XLSX.encode(): "xlsx",
}
_QUALITY = re.compile(rb";\s*q=([01](?:\.\d*)?)")


def sent_format(header: bytes) -> Format | None:
    """An unknown type counts as JSON, since `curl -d` labels it as a form."""
    return READ.get(_media_type(header))


def accepted_format(header: bytes) -> Format | None:
    offers = [offer for offer in header.split(b",") if _media_type(offer) in _WRITTEN and _quality(offer)]
    return _WRITTEN[_media_type(max(offers, key=_quality))] if offers else None


def _media_type(value: bytes) -> bytes:
    return value.partition(b";")[0].strip().lower()


def _quality(offer: bytes) -> float:
    return float(match[1]) if (match := _QUALITY.search(offer)) else 1.0
