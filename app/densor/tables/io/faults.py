"""Turns whatever a library raises about a table into one line."""

import csv
import struct
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl
import pyarrow as pa

from densor.schemas.errors import InputError
from densor.tables.io.s3 import StoreError

_LIBRARY_ERRORS = (
    *(ValueError, OSError, EOFError, MemoryError, OverflowError, NotImplementedError, RecursionError),
    *(csv.Error, struct.error, SyntaxError, tokenize.TokenError, zlib.error, zipfile.BadZipFile),
    *(pa.ArrowException, pl.exceptions.PolarsError, pl.exceptions.PanicException),
)


@contextmanager
def explained(format: str, name: object = None) -> Iterator[None]:
    prefix = "" if name is None else f"{name}: "
    try:
        yield
    except InputError as error:
        raise type(error)(prefix + error.msg, error.loc, error.type) from None
    except StoreError as error:
        raise InputError(f"{prefix}{error.strerror}") from None
    except _LIBRARY_ERRORS as error:
        cause = str(error).partition("\n")[0][:200]
        raise InputError(f"{prefix}cannot be read as {format}: {cause}") from error
