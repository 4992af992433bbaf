"""NumPy's `.npy`: a matrix with columns x0, x1, ..., or a stack of images."""

import io
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from math import prod
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from densor.schemas.errors import InputError
from densor.tables.io.addresses import AnyPath
from densor.tables.io.arrays import from_numpy, to_matrix
from densor.tables.io.s3 import S3Path

_BLOCK_BYTES = 1 << 23


def read(source: AnyPath | bytes) -> Iterator[pl.DataFrame]:
    if isinstance(source, S3Path):  # Only a local file can be mapped.
        with tempfile.NamedTemporaryFile() as copy, source.open() as file:
            shutil.copyfileobj(file, copy)
            copy.flush()
            yield from read(Path(copy.name))
        return
    array = np.atleast_1d(
        np.lib.format.open_memmap(source, mode="r")
        if isinstance(source, Path)
        else np.lib.format.read_array(io.BytesIO(source), allow_pickle=False)
    )
    if not (row_bytes := array.itemsize * prod(array.shape[1:])):
        raise InputError("the array has no columns")
    rows = max(1, _BLOCK_BYTES // row_bytes)
    for start in range(0, max(1, len(array)), rows):
        yield from_numpy(np.array(array[start : start + rows]))


def write(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    if not file.seekable():
        with tempfile.TemporaryFile() as copy:
            write(frames, copy)
            copy.seek(0)
            shutil.copyfileobj(copy, file)
        return
    rows = 0
    for frame in frames:
        for name, dtype in frame.schema.items():
            if not (dtype.is_numeric() or dtype == pl.Boolean or (dtype == pl.Array and frame.width == 1)):
                raise InputError(f".npy holds only numbers, unlike column {name!r}; write .parquet or .csv")
        block = to_matrix(frame)
        # An empty cell in a later batch is NaN, so only images can stay integers.
        block = block if block.ndim > 2 else block.astype(np.float64)
        rows += len(block)
        # NumPy pads the header so that the count of rows can grow in place.
        file.seek(0)
        header = {"descr": block.dtype.str, "fortran_order": False, "shape": (rows, *block.shape[1:])}
        np.lib.format.write_array_header_1_0(file, header)
        file.seek(0, io.SEEK_END)
        file.write(block.tobytes())
