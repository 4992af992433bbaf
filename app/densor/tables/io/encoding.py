"""Bytes to text, for the formats that are text."""

from typing import IO

import chardet

_BLOCK = 1 << 18
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp932", "gb18030", "cp949"),
)


def encoding_of(file: IO[bytes]) -> str:
    """Judged on the first block that is not plain ASCII, however late it comes. Rewinds the file."""
    first = block = file.read(_BLOCK) + file.readline(_BLOCK)
    while block and block.isascii():
        block = file.read(_BLOCK) + file.readline(_BLOCK)
    file.seek(0)
    guess = chardet.detect(
        block or first, max_bytes=2 * _BLOCK, include_encodings=_ENCODINGS, no_match_encoding="utf-8"
    )
    return guess["encoding"] or "utf-8"
