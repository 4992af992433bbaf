"""A stand-in is a function of a seed and an index, so one person's details agree in any row or part."""

import zlib
from abc import abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from densor.schemas.frozen import Frozen
from densor.schemas.layout import Floats

Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Dice:
    """Random numbers that are fixed for each index. Each `purpose` has its own."""

    seed: int
    index: Indices

    def named(self, name: str) -> Self:
        return type(self)(self.seed ^ zlib.crc32(name.encode(errors="replace")) << 20, self.index)

    def bits(self, purpose: int | Indices) -> NDArray[np.uint64]:
        """SplitMix64 (Steele, Lea and Flood, 2014). An array of purposes gives (rows, purposes)."""
        state = mixed(self.index.astype(np.uint64) ^ mixed(np.array([self.seed], np.uint64)))
        purposes = np.atleast_1d(purpose).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        bits = mixed(state[:, None] + purposes)
        return bits if np.ndim(purpose) else bits[:, 0]

    def uniform(self, purpose: int | Indices) -> Floats:
        return np.asarray((self.bits(purpose) >> np.uint64(11)) / 2.0**53)

    def below(self, count: int | Indices, purpose: int | Indices) -> Indices:
        return (self.uniform(purpose) * count).astype(np.int64)


def mixed(state: NDArray[np.uint64]) -> NDArray[np.uint64]:
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        state = (state ^ state >> np.uint64(shift)) * np.uint64(factor)
    return state ^ state >> np.uint64(31)


class StandIn(Frozen):
    @abstractmethod
    def make(self, dice: Dice) -> pl.Series: ...


def as_text(characters: NDArray[np.uint8]) -> pl.Series:
    """Rows of ASCII codes, each ended by a zero or by the last column."""
    packed = np.ascontiguousarray(characters, np.uint8).view(f"S{characters.shape[1]}")[:, 0]
    return pl.Series(packed.tolist(), dtype=pl.Binary).cast(pl.String)
