"""Just enough of Thrift's compact protocol to read Parquet's footer and page headers."""

from io import BytesIO
from typing import Any

from densor.tables.io.budget import Budget

TRUE, FALSE, BYTE, I16, I32, I64, DOUBLE, BYTES, LIST, STRUCT = 1, 2, 3, 4, 5, 6, 7, 8, 9, 12

Struct = dict[tuple[int, int], Any]
"""Values by field number and type. Arrow skips a field of the wrong type, and so must we."""

_MOST_DEPTH = 16
_STRUCT_BYTES, _VALUE_BYTES = 256, 32
"""About the memory that each takes once parsed, here or in Arrow."""


class Decoder:
    def __init__(self, data: bytes, position: int, budget: Budget) -> None:
        self.file, self._size, self._budget = BytesIO(data), len(data), budget
        self.skip(position)

    def struct(self, depth: int = 0) -> Struct:
        self._budget.spend(_STRUCT_BYTES)
        fields: Struct = {}
        number = 0
        while tag := self._byte():
            number, kind = number + (tag >> 4) if tag >> 4 else self._integer(), tag & 15
            if (number, kind) in fields or not 0 < number < 256:
                raise ValueError("its metadata is damaged")
            # A field that is true or false says so in its type.
            fields[number, kind] = None if kind in (TRUE, FALSE) else self._value(kind, depth + 1)
        return fields

    def skip(self, size: int) -> None:
        if not 0 <= size <= self._size - self.file.tell():
            raise ValueError("its metadata points outside the file")
        self.file.seek(size, 1)

    def _value(self, kind: int, depth: int) -> Any:
        """Only integers, lists and structs are kept."""
        if kind in (I16, I32, I64):
            return self._integer()
        if kind in (TRUE, FALSE, BYTE, DOUBLE, BYTES):
            return self.skip(self._varint() if kind == BYTES else 8 if kind == DOUBLE else 1)
        if kind not in (LIST, STRUCT) or depth > _MOST_DEPTH:
            raise ValueError("its metadata is damaged")
        if kind == STRUCT:
            return self.struct(depth)
        tag = self._byte()
        size = self._varint() if tag >> 4 == 15 else tag >> 4
        self._budget.spend(_VALUE_BYTES * size)
        return [self._value(tag & 15, depth + 1) for _ in range(size)]

    def _integer(self) -> int:
        zigzag = self._varint()
        return (zigzag >> 1) ^ -(zigzag & 1)

    def _varint(self) -> int:
        number = 0
        for shift in range(0, 70, 7):
            number |= ((byte := self._byte()) & 127) << shift
            if byte < 128:
                return number
        raise ValueError("its metadata is damaged")

    def _byte(self) -> int:
        if not (byte := self.file.read(1)):
            raise ValueError("its metadata is cut short")
        return byte[0]
