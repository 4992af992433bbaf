"""A table in one call, from an address or from an upload's bytes."""

import math
from collections.abc import Iterator

import polars as pl

from densor.tables.io import uploads
from densor.tables.io.addresses import Address
from densor.tables.io.budget import Budget
from densor.tables.io.faults import explained
from densor.tables.io.formats import Format
from densor.tables.io.sources import Source

MAX_UPLOAD_BYTES = 256 << 20


def read_table(address: Address) -> pl.DataFrame:
    return Source(address).read()


def read_batches(address: Address, rows: int) -> Iterator[pl.DataFrame]:
    return Source(address).batches(rows, last=True)


def read_bytes(
    data: bytes, format: Format, max_bytes: int = MAX_UPLOAD_BYTES, max_rows: float = math.inf
) -> pl.DataFrame:
    """An upload, gzipped or not. It is a `TooLargeError` as soon as it is known to pass either limit.

    Repeated values count each time, and a cell counts at least 8 bytes.
    """
    with explained(format):
        return pl.concat(uploads.read(data, format, Budget(max_bytes, max_rows)))
