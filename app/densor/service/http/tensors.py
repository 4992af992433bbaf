"""The Open Inference Protocol's tensors as columns, from JSON or from its binary extension."""

import struct
from itertools import chain
from math import prod
from typing import Annotated, Any

import msgspec
import numpy as np
import polars as pl
from msgspec import Meta, Raw

from densor.schemas.cancellation import checkpoint
from densor.schemas.errors import InputError, TooLargeError

TEXT = "BYTES"
DTYPES = {
    "BOOL": "?",
    **{
        f"{sign}INT{8 * size}": f"<{code}{size}"
        for sign, code in (("", "i"), ("U", "u"))
        for size in (1, 2, 4, 8)
    },
    **{f"FP{8 * size}": f"<f{size}" for size in (2, 4, 8)},
}

MOST_JSON_VALUES = 1 << 21
"""In one tensor. They are all Python objects for a moment, made in one step of some 50 ms."""

_LENGTH = struct.Struct("<I")
_JSON_TYPES = {"b": bool, "i": int, "u": int, "f": float}
_Shape = Annotated[list[Annotated[int, Meta(ge=0, lt=2**31)]], Meta(min_length=1, max_length=4)]


class TensorParameters(msgspec.Struct):
    binary_data_size: Annotated[int, Meta(ge=0)] | None = None


class InputTensor(msgspec.Struct):
    name: str
    datatype: str
    shape: Raw
    data: Raw = Raw()
    parameters: TensorParameters | None = None

    def __post_init__(self) -> None:
        checkpoint()  # It also lets other threads run while a large body is decoded.

    def dimensions(self) -> list[int]:
        """Rows first. Clients often send a column as a matrix that is one wide."""
        if len(self.shape) > 200:
            raise InputError("a shape has at most four dimensions")
        shape: list[int] = msgspec.json.decode(self.shape, type=_Shape)
        if 0 in shape[1:]:
            raise InputError("only the number of rows may be 0")
        return shape[:1] if shape[1:] == [1] else shape

    def column(self, binary: memoryview | None) -> pl.Series:
        """Null, NaN and empty text are empty cells."""
        shape = self.dimensions()
        if self.datatype != TEXT and self.datatype not in DTYPES:
            raise InputError(f"the datatype must be one of {', '.join([*DTYPES, TEXT])}")
        if self.datatype == TEXT and len(shape) > 1:
            raise InputError("text must have the shape [rows]")
        values = self._from_json() if binary is None else self._from_binary(binary, prod(shape))
        if len(values) != prod(shape):
            raise InputError(f"the shape has {prod(shape):,} values, but the data has {len(values):,}")
        return (values.reshape(tuple(shape)) if len(shape) > 1 and shape[0] else values).alias(self.name)

    def _from_json(self) -> pl.Series:
        text = bytes(self.data)
        if text.count(b",") + text.count(b"[") + text.count(b"{") > MOST_JSON_VALUES:
            raise TooLargeError(f"past {MOST_JSON_VALUES:,} values, send it as binary data", type="too_large")
        values = msgspec.json.decode(text, type=list) if text else []
        while values and all(isinstance(value, list) for value in values):
            values = list(chain.from_iterable(values))
        if self.datatype == TEXT:
            return pl.Series(msgspec.convert(values, list[str | None]), dtype=pl.String)
        empty = _numbers(np.empty(0, DTYPES[self.datatype]))
        expected: Any = _JSON_TYPES[np.dtype(DTYPES[self.datatype]).kind]
        try:
            return pl.Series(msgspec.convert(values, list[expected | None]), dtype=empty.dtype)
        except (TypeError, OverflowError):
            raise InputError(f"a value does not fit {self.datatype}") from None

    def _from_binary(self, data: memoryview, count: int) -> pl.Series:
        if self.datatype != TEXT:
            if len(data) % np.dtype(dtype := DTYPES[self.datatype]).itemsize:
                raise InputError(f"binary_data_size is no whole number of {self.datatype} values")
            return _numbers(np.frombuffer(data, "u1") != 0 if dtype == "?" else np.frombuffer(data, dtype))
        texts: list[str] = []
        end = 0
        while len(texts) < count and end + _LENGTH.size <= len(data):
            start = end + _LENGTH.size
            end = start + _LENGTH.unpack_from(data, end)[0]
            texts.append(str(data[start:end], "utf-8"))
        if end != len(data):
            raise InputError("binary_data_size does not match the texts' own lengths")
        return pl.Series(texts, dtype=pl.String)


def _numbers(array: np.ndarray[Any, Any]) -> pl.Series:
    """A copy, since the body's bytes need not be aligned."""
    return pl.Series(array.astype(np.float32 if array.dtype == np.float16 else array.dtype), nan_to_null=True)
