"""Keys and identifiers. Different indices get different ones, and none is among those of training."""

import math
import re
import string
from collections import Counter
from typing import Literal, Self

import numpy as np
import polars as pl

from densor.tables.columns.base import PRIVACY_FLOOR
from densor.tables.stand_ins.base import Dice, StandIn, as_text

_DIGITS, _HEX = string.digits, "0123456789abcdef"
_ALPHABETS = {"9": _DIGITS, "A": string.ascii_uppercase, "a": string.ascii_lowercase}
_LARGEST = 10**15
_MOST_SLOTS = 2**31 - 1
_ROOMY = 10**7
LONGEST_CODE = 64


class Serial(StandIn):
    """Numbers in sequence."""

    kind: Literal["serial"] = "serial"
    first: int = 1
    prefix: str = ""

    @classmethod
    def past(cls, largest: float) -> Self:
        """From a round number, which says little about the last real one."""
        unit = 10 ** max(len(str(int(abs(largest)))) - 2, 1)
        return cls(first=(int(largest) // unit + 1) * unit)

    def make(self, dice: Dice) -> pl.Series:
        numbers = pl.Series(dice.index + self.first)
        return self.prefix + numbers.cast(pl.String) if self.prefix else numbers


class Code(StandIn):
    """Text of one shape. Its first characters, as a number, lie in a stretch that holds no real value."""

    kind: Literal["code"] = "code"
    alphabets: tuple[str, ...]
    """What each character can be."""
    start: int = 0
    count: int = 0
    check: Literal["luhn", "iban"] | None = None

    @classmethod
    def like(
        cls, distinct: pl.Series, check: Literal["luhn", "iban"] | None = None, digits_only: bool = False
    ) -> Self | None:
        """Of the commonest shape among these values. None if they are long, or have nothing to vary."""
        texts = distinct.filter(distinct.str.contains(f"^[ -~]{{1,{LONGEST_CODE}}}$"))
        if 2 * len(texts) <= len(distinct):
            return None
        is_hex = (
            texts.str.contains("(?i)^[0-9a-f-]{16,}$").all() and shapes_of(texts).n_unique() > len(texts) / 2
        )
        shapes = texts.str.replace_all("[0-9a-fA-F]", "9") if is_hex else shapes_of(texts)
        texts = texts.filter(shapes == (shape := Counter(shapes.head(5000)).most_common(1)[0][0]))
        characters = np.array(texts.to_list(), "S").view(np.uint8).reshape(len(texts), -1)
        hexadecimal = _HEX if texts.str.contains("[a-f]").any() else _HEX.upper()
        alphabets = _alphabets(shape, characters, {"9": hexadecimal} if is_hex else _ALPHABETS)
        if is_hex and re.fullmatch("9{8}(-9{4}){3}-9{12}", shape):
            alphabets[14], alphabets[19] = "4", hexadecimal[8:12]  # A random UUID says so.
        if check:
            for place in {"luhn": (-1,), "iban": (2, 3)}[check]:
                alphabets[place] = "0"
        if check == "iban":
            alphabets[:2] = Counter(texts.str.head(2)).most_common(1)[0][0]
        code = cls(alphabets=tuple(alphabets), check=check)
        if not code._leading:
            return None
        code = code._in_widest_gap(characters)
        if code.count >= 10 * len(texts) or digits_only or check:
            return code
        # Dense keys leave no room, so a letter takes the first digit's place.
        first = code._leading[0]
        alphabets[first] = _DIGITS if _DIGITS[1] not in alphabets[first] else string.ascii_uppercase
        code = cls(alphabets=tuple(alphabets))
        return code.changed(count=code._size)

    @property
    def _leading(self) -> list[int]:
        """The places that vary, as far as they make a number that an integer holds."""
        places = [place for place, alphabet in enumerate(self.alphabets) if len(alphabet) > 1]
        sizes = np.cumprod([float(len(self.alphabets[place])) for place in places])
        return places[: (sizes <= _LARGEST).sum()]

    @property
    def _size(self) -> int:
        return math.prod(len(self.alphabets[place]) for place in self._leading)

    def _in_widest_gap(self, characters: np.ndarray) -> Self:
        numbers = np.zeros(len(characters), np.int64)
        for place in self._leading:
            alphabet = np.frombuffer(self.alphabets[place].encode(), np.uint8)
            numbers = numbers * len(alphabet) + alphabet.searchsorted(characters[:, place]).clip(
                max=len(alphabet) - 1
            )
        edges = np.r_[-1, np.unique(numbers), self._size]
        gaps = np.diff(edges)
        # Between real values, made-up ones look the most alike.
        widest = 1 + gaps[1:-1].argmax() if gaps[1:-1].max(initial=0) > _ROOMY else gaps.argmax()
        # Round ends say little about the real values beside them.
        unit = 10 ** max(len(str(gaps[widest])) - 2, 0)
        start, end = (edges[widest] // unit + 1) * unit, edges[widest + 1] // unit * unit
        return self.changed(start=int(start), count=int(max(end - start, 1)))

    def make(self, dice: Dice) -> pl.Series:
        slots = min(self.count, _MOST_SLOTS)
        stride = next(
            step for step in range(int(0.6180339887 * slots) + 1, 2 * slots + 2) if math.gcd(step, slots) == 1
        )
        spacing = self.count // slots
        number = (
            self.start
            + (dice.index % slots * stride + dice.seed % slots) % slots * spacing
            + dice.below(spacing, 0)
        )
        sizes = np.array([len(alphabet) for alphabet in self.alphabets])
        chosen, leading = np.zeros((len(number), len(sizes)), np.int64), self._leading
        if len(rest := np.setdiff1d(np.flatnonzero(sizes > 1), leading)):
            chosen[:, rest] = dice.below(sizes[rest], rest + 1)
        for place in reversed(leading):
            number, chosen[:, place] = np.divmod(number, sizes[place])
        joined = np.frombuffer("".join(self.alphabets).encode(), np.uint8)
        characters = joined[chosen + (sizes.cumsum() - sizes)]
        codes = _checked(as_text(characters), self.check)
        # Past the shape's last free value, codes grow longer rather than repeat.
        laps = pl.Series(dice.index // slots)
        return codes + laps.cast(pl.String).replace("0", "") if laps.gt(0).any() else codes


def shapes_of(texts: pl.Series) -> pl.Series:
    return texts.str.replace_all("[0-9]", "9").str.replace_all("[A-Z]", "A").str.replace_all("[a-z]", "a")


def _alphabets(shape: str, characters: np.ndarray, by_class: dict[str, str]) -> list[str]:
    """A character that all values share stays, unless too few vouch for it or it only pads a number."""
    is_fixed = (characters == characters[0]).all(axis=0) & (len(characters) >= PRIVACY_FLOOR)
    for place in reversed(range(len(shape) - 1)):
        is_fixed[place] &= not (
            characters[0, place] == ord("0") and shape[place + 1] == "9" and not is_fixed[place + 1]
        )
    alphabets = [
        chr(code) if fixed else by_class.get(kind, kind)
        for kind, code, fixed in zip(shape, characters[0], is_fixed, strict=True)
    ]
    if alphabets[0] == _DIGITS and ord("0") not in characters[:, 0]:
        alphabets[0] = _DIGITS[1:]
    return alphabets


def _checked(codes: pl.Series, check: str | None) -> pl.Series:
    if check is None:
        return codes
    from stdnum import iban, luhn

    def with_check(code: str) -> str:
        if check == "luhn":
            return code[:-1] + str(luhn.calc_check_digit("".join(filter(str.isdigit, code[:-1]))))
        return code[:2] + str(iban.calc_check_digits(code)) + code[4:]

    return codes.replace_strict({code: with_check(code) for code in codes.unique()}, return_dtype=pl.String)


class IpAddress(StandIn):
    """IP addresses from ranges that are reserved, and so nobody's."""

    kind: Literal["ip"] = "ip"
    version: Literal[4, 6] = 4

    def make(self, dice: Dice) -> pl.Series:
        number = (dice.index % 2**28 * 165_902_235 + dice.seed % 2**28) % 2**28
        if self.version == 6:
            return pl.Series(
                [f"2001:db8::{high:x}:{low:x}" for high, low in np.c_[np.divmod(number, 2**16)].tolist()],
                dtype=pl.String,
            )
        octets = pl.DataFrame([((240 << 24) + number) >> shift & 255 for shift in (24, 16, 8, 0)])
        return octets.select(pl.concat_str(pl.all(), separator=".")).to_series()
