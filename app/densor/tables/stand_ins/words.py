"""Text that means nothing, and numbers that belong to nobody."""

from typing import Literal, Self

import numpy as np
import polars as pl

from densor.tables.stand_ins.base import Dice, StandIn, as_text

LONGEST_TEXT = 400

_CONSONANTS, _VOWELS = b"bdfghklmnprstvzc", b"aeiouaeiouaeioae"


class Words(StandIn):
    """Syllables, as long as the real values and with as many spaces."""

    kind: Literal["words"] = "words"
    lengths: tuple[int, ...] = (8,)
    """Quantiles."""
    spaces: float = 0.0
    """Their share of the characters."""
    case: Literal["lower", "title", "upper"] = "title"

    @classmethod
    def like(cls, texts: pl.Series) -> Self:
        texts = texts.head(10_000)
        lengths = texts.str.len_chars().to_numpy().clip(1, LONGEST_TEXT)
        is_lower, is_upper = (
            (texts == cased).to_numpy().mean() > 0.5
            for cased in (texts.str.to_lowercase(), texts.str.to_uppercase())
        )
        return cls(
            lengths=tuple(np.quantile(lengths, np.linspace(0.05, 0.95, 10), method="nearest").tolist()),
            spaces=round(float(texts.str.count_matches(" ").sum()) / float(texts.str.len_chars().sum()), 2),
            case="lower" if is_lower else "upper" if is_upper else "title",
        )

    def make(self, dice: Dice) -> pl.Series:
        lengths = np.array(self.lengths)[dice.below(len(self.lengths), 0)]
        places = np.arange(max(self.lengths))
        noise = dice.bits(np.arange(1, len(places) // 8 + 2)).view(np.uint8)[:, : len(places)]
        alphabet = np.frombuffer(_CONSONANTS + _VOWELS, np.uint8)
        letters = alphabet[(noise & 15) + (places % 2 * 16).astype(np.uint8)]
        # Only every third place can be a space, so no word is a single letter.
        is_space = (places % 3 == 2) & (noise >> 4 < 48 * self.spaces) & (places < lengths[:, None] - 2)
        letters[is_space] = ord(" ")
        if self.case != "lower":
            capitals = slice(1 if self.case == "title" else None)
            letters[:, capitals] &= np.where(is_space, 0xFF, 0xDF).astype(np.uint8)[:, capitals]
        return as_text(letters * (places < lengths[:, None]))


class Spread(StandIn):
    """Numbers, or days since 1970, evenly between two round ends."""

    kind: Literal["spread"] = "spread"
    low: float
    high: float
    decimals: int = 0

    @classmethod
    def like(cls, values: np.ndarray) -> Self:
        low, high = np.quantile(values, [0.05, 0.95])
        digits = 1 - int(np.floor(np.log10(high - low or 1)))
        decimals = next(
            (places for places in range(7) if np.allclose(values, values.round(places), 1e-12, 0)), 7
        )
        return cls(low=round(low, digits), high=round(high, digits), decimals=decimals)

    def make(self, dice: Dice) -> pl.Series:
        return pl.Series((self.low + dice.uniform(0) * (self.high - self.low)).round(self.decimals))
