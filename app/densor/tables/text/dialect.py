"""How one source spells its numbers and dates.

Most values can be read in one way only. A *doubtful* one, such as 1.234 or 07/04/2025, has two readings, and
the source's dialect picks one for each column: a stated type wins, then the source's own *sure* values, then
the spelling in training. Evidence that conflicts is an error.
"""

import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

import polars as pl

from densor.schemas.errors import InputError
from densor.schemas.frozen import Frozen

SURVEY_ROWS = 20_000
"""A source shows its dialect in its first rows, or in as many more as it takes to settle a doubt."""

_PLAUSIBLE_SHARE = 0.1
"""A doubtful value that suits its column in both readings counts for this much of a sure one. So a stray
cell cannot change the reading of all the others, and a source that is spelt differently throughout can."""
_WEIGHED = 200


class Spelling(Frozen):
    """One column's answer to the question that its doubtful values pose."""

    stated: bool = False
    """Whether `--type` gave the answer."""

    DOUBTFUL: ClassVar[str]
    SURE: ClassVar[Mapping[str, str]]
    """By answer, the pattern of the values that allow no other. Python and polars both read these."""
    SETTLE_WITH: ClassVar[tuple[str, str]]
    """The kinds that `--type` takes for the two answers."""

    @property
    @abstractmethod
    def answer(self) -> str | None: ...

    @abstractmethod
    def answering(self, answer: str) -> Self: ...

    @abstractmethod
    def reading(self, doubtful: str) -> float | None:
        """None where it has no answer."""

    @property
    @abstractmethod
    def departure(self) -> str:
        """A pattern that finds every value which could show that a source has another answer."""

    def departs(self, text: str) -> bool:
        return re.search(self.departure, text) is not None

    def any_departs(self, text: pl.Series) -> bool:
        return text.str.contains(self.departure).any()


Dialect = Mapping[str, Spelling]
"""By column name, the spellings in which a source differs from training."""


@dataclass(frozen=True)
class Clues:
    """What some rows of a column show. `suits` says whether training could have held a value."""

    spelling: Spelling
    text: pl.Series
    suits: Callable[[float], bool] = lambda _: True

    @property
    def doubtful(self) -> pl.Series:
        return self.text.filter(self.text.str.contains(self.spelling.DOUBTFUL))

    @property
    def sure(self) -> Counter[str]:
        patterns = self.spelling.SURE.items()
        return +Counter({answer: int(self.text.str.contains(pattern).sum()) for answer, pattern in patterns})


def settle(columns: Mapping[str, Clues]) -> dict[str, Spelling]:
    """The spellings that these clues change. A column without sure values follows the others' departures."""
    if not any(clues.spelling.any_departs(clues.text) for clues in columns.values()):
        return {}
    sure = {name: clues.sure for name, clues in columns.items()}
    departures: Counter[str] = Counter()
    for name, counts in sure.items():
        departures.update(
            {answer: n for answer, n in counts.items() if answer != columns[name].spelling.answer}
        )
    settled = {}
    for name, clues in columns.items():
        elsewhere = {} if clues.spelling.stated else departures
        shown = sure[name] or {answer: n for answer, n in elsewhere.items() if answer in clues.spelling.SURE}
        if (spelling := _settled(clues, shown)) != clues.spelling:
            settled[name] = spelling
    return settled


def _settled(clues: Clues, shown: Mapping[str, int]) -> Spelling:
    usual, doubtful = clues.spelling, clues.doubtful
    probe = doubtful.gather_every(len(doubtful) // _WEIGHED + 1).to_list()
    for answer, votes in shown.items():
        rival = usual.answering(answer)
        readings = [(usual.reading(text), rival.reading(text)) for text in probe]
        changed = [(old, new) for old, new in readings if old != new and new is not None]
        defence = sum(
            _PLAUSIBLE_SHARE if clues.suits(new) else 1
            for old, new in changed
            if old is not None and clues.suits(old)
        )
        is_outweighed = usual.stated or len(shown) > 1 or votes * len(probe) <= defence * len(doubtful)
        if changed and is_outweighed:
            raise conflict(
                usual, doubtful.name, next(t for t in probe if usual.reading(t) != rival.reading(t))
            )
        if len(shown) == 1 and not usual.stated:
            return rival
    return usual


def check_agrees(spelling: Spelling, text: pl.Series) -> None:
    """For rows past the survey. Refuses doubtful values that their own sure ones would read otherwise."""
    if spelling.any_departs(text):
        clues = Clues(spelling.changed(stated=True), text)
        _settled(clues, clues.sure)


def conflict(spelling: Spelling, name: str, example: str) -> InputError:
    first, second = spelling.SETTLE_WITH
    return InputError(
        f"column {name!r}: {example!r} can be read in two ways, and the other values disagree on which; "
        f"write them all one way, or train with --type {name}={first} or --type {name}={second}",
        type="ambiguous",
    )
