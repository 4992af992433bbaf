"""What an address names: a local path, an object in a bucket, a standard stream or a database."""

import os
import re
from pathlib import Path

from densor.schemas.errors import InputError
from densor.tables.io.s3 import S3Path

STANDARD_STREAM = "-"

AnyPath = Path | S3Path
Address = str | os.PathLike[str] | S3Path

# `Path` turns `s3://` into `s3:/`, which must not become a local folder. One letter is a Windows drive.
_URL = re.compile(r"([a-z][\w+:-]+):/+(.*)", re.IGNORECASE | re.DOTALL)
_S3_SCHEMES = ("s3", "s3a", "s3n")
_BUCKET = re.compile(r"[\w.-]+")
_SECRETS = (
    (r"(:/+).*\?.*@.*", r"\1***"),  # Either the login holds a `?` or a parameter holds an `@`.
    (r"(^[\w+:-]+:/+|^(?=[^@]*:)).*@", r"\1***@"),
    (r"(:/+[^/:@]+:)(?!\d+(/|$)).*", r"\1***"),  # No port, so a login that lacks its `@`.
    (r"(:/.*?\?).*", r"\1***"),
    (r"((?:password|passwd|pwd|secret|token)\w*\s*=).*", r"\1***"),
)


def scheme_of(address: Address) -> str | None:
    """None for a local path."""
    return match[1].lower() if (match := _URL.match(_text(address))) else None


def is_location(address: Address) -> bool:
    return scheme_of(address) in (None, *_S3_SCHEMES)


def locate(address: Address) -> AnyPath:
    text = _text(address)
    if not is_location(text):
        raise InputError(f"cannot use {without_secrets(text)} here; give a local path or an s3:// address")
    if not (match := _URL.match(text)) and not text.startswith("s3:"):
        return Path(text)
    bucket, _, key = (match[2] if match else "").partition("/")
    if not _BUCKET.fullmatch(bucket):
        raise InputError("expected s3://BUCKET/KEY; credentials and the endpoint come from AWS_* variables")
    return S3Path(bucket, key.rstrip("/"))


def without_secrets(address: str) -> str:
    """Hides a URL's login and parameters. A mistyped URL may hold a password anywhere, so it errs wide."""
    for pattern, mask in _SECRETS:
        address = re.sub(pattern, mask, address, flags=re.IGNORECASE | re.DOTALL)
    return address


def _text(address: Address) -> str:
    return str(address) if isinstance(address, S3Path) else os.fspath(address)
