"""Bytes to text, for the formats that are text."""

import codecs
from collections.abc import Iterator
from typing import IO

import chardet

from densor.schemas.cancellation import checkpoint

_PIECE = 1 << 18
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp932", "gb18030", "cp949"),
)


def encoding_of(file: IO[bytes]) -> str:
    """For a file small enough to read whole."""
    return _guess(file.read())


def text_pieces(file: IO[bytes]) -> Iterator[str]:
    """One pass. The encoding is judged on the first piece that is not plain ASCII, however late it comes."""
    decoder = None
    while data := file.read(_PIECE) + file.readline(_PIECE):
        checkpoint()
        # UTF-16 can pass for ASCII but for its zero bytes.
        if decoder is None and (not data.isascii() or 4 * data[:1000].count(0) > len(data[:1000])):
            decoder = codecs.getincrementaldecoder(_guess(data))()
        yield decoder.decode(data) if decoder else data.decode()
    if decoder:
        yield decoder.decode(b"", final=True)


def _guess(data: bytes) -> str:
    guess = chardet.detect(
        data, max_bytes=2 * _PIECE, include_encodings=_ENCODINGS, no_match_encoding="utf-8"
    )
    return guess["encoding"] or "utf-8"
