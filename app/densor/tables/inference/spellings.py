"""Finds the text columns that hold numbers or dates, and settles how the training data spells them."""

import re
from collections.abc import Mapping
from datetime import date
from typing import NamedTuple

import numpy as np
import polars as pl

from densor.schemas.errors import InputError
from densor.tables.inference.headers import names_a_birth
from densor.tables.text.dates import NEVER, DateSpelling, is_time
from densor.tables.text.dialect import Clues, Spelling, settle
from densor.tables.text.numbers import PLAIN, NumberSpelling, words_in
from densor.tables.text.spelling import is_missing, without_missing

_PROBE = 300
_DISTINCT_FOR_A_UNIT = 25
_TWO_DIGIT_YEAR = r"^\s*[0-9]{1,2}[-/. ]\w{1,9}[-/. ]([0-9]{2})(?:$|[ T,])"
_NEAR_FUTURE = 10
"""Two-digit years this far ahead are still taken for due dates rather than for the last century."""


class Reading(NamedTuple):
    """What a text column mostly holds, and the share of its values that are written so."""

    spelling: Spelling
    share: float


def probe(series: pl.Series) -> list[str]:
    """Some values of a text column, from all over it."""
    present = series.drop_nulls()
    sample = present.gather_every(len(present) // _PROBE + 1).cast(pl.String).to_list()
    texts = [text.strip() for text in sample if not is_missing(text)]
    if len(texts) < 20 < len(present) - len(sample):
        return without_missing(present).drop_nulls().head(_PROBE).to_list()
    return texts


def first_reading(series: pl.Series, asked: str | None, inherited: Spelling | None) -> Reading | None:
    """Before the column's doubtful values have had their answer."""
    texts = probe(series)
    dated = [text for text in texts if not re.match(NEVER, text)]
    times = sum(bool(re.search("[0-9]", text)) and is_time(text) for text in dated) / max(len(dated), 1)
    if asked in ("dmy", "mdy"):
        return Reading(DateSpelling(order=asked, stated=True), times)
    if times > 0.5:
        return Reading(inherited if isinstance(inherited, DateSpelling) else DateSpelling(), times)
    words = (
        {}
        if all(PLAIN.read(t) is not None and t[-1].isdigit() for t in texts)
        else words_in(texts, _DISTINCT_FOR_A_UNIT)
    )
    spelling = inherited if isinstance(inherited, NumberSpelling) else NumberSpelling(decimal=None)
    spelling = spelling.changed(words={**spelling.words, **words})
    if asked in ("integer", "decimal", "real") and not Clues(spelling, series.cast(pl.String)).sure:
        spelling = spelling.changed(thousands=".," if asked == "integer" else "", decimal=".", stated=True)
    numbers = sum(spelling.read(text) is not None for text in texts) / max(len(texts), 1)
    return Reading(spelling, numbers) if numbers > 0.5 else None


def settled(frame: pl.DataFrame, readings: Mapping[str, Reading]) -> dict[str, Reading]:
    """What one column leaves open, the others may settle."""
    sure = {name: reading for name, reading in readings.items() if reading.share >= 0.9}
    answers = settle(
        {name: Clues(reading.spelling, frame[name].cast(pl.String)) for name, reading in sure.items()}
    )
    return {
        name: reading._replace(spelling=answers.get(name, reading.spelling))
        for name, reading in readings.items()
    }


def number_spelling(series: pl.Series, spelling: NumberSpelling) -> NumberSpelling:
    """With nothing to go by, a point marks decimals, and so does no comma beside plain whole numbers."""
    if spelling.decimal is None:
        text = series.cast(pl.String)
        commas = Clues(spelling, text.filter(text.str.contains(",", literal=True))).doubtful
        if len(commas) and not text.str.contains(r"^[^.,]*[0-9][^.,]*$").any():
            raise InputError(
                f"column {series.name!r}: the comma in {commas[0]!r} may mark thousands or decimals; "
                f"settle it with --type {series.name}=integer or --type {series.name}=decimal"
            )
    return spelling.answering(".") if spelling.decimal is None else spelling


def date_spelling(series: pl.Series, spelling: DateSpelling, century: str | None) -> DateSpelling:
    text = series.cast(pl.String).drop_nulls().unique(maintain_order=True)
    if spelling.order is None:
        for example in Clues(spelling, text).doubtful:
            if spelling.reading(example) is None:
                raise InputError(
                    f"column {series.name!r}: {example!r} may have the day or the month first; "
                    f"settle it with --type {series.name}=dmy or --type {series.name}=mdy"
                )
    years = text.str.extract(_TWO_DIGIT_YEAR).drop_nulls().cast(pl.Int64).unique().to_numpy()
    return spelling.changed(last_year=last_year(years, series.name, century)) if len(years) else spelling


def last_year(years: np.ndarray, name: str, century: str | None) -> int:
    """The end of the hundred years that these two-digit years lie in."""
    now = date.today().year
    if century == "past" or (century is None and names_a_birth(name)):
        return now
    ahead = np.sort((years - now) % 100)
    coming = ahead[(ahead > 0) & (ahead <= 2068 - now)]
    if century == "future" or not len(coming):
        return now + 75 if century else 2068
    if (years >= 69).any():
        # The years stop at their widest gap. Unless they run through today, that is before it.
        edges = np.sort(np.r_[years[years < 69], -1, years[years >= 69].min()])
        widest = np.diff(edges).argmax()
        runs_on = coming[0] <= 2 and np.diff(edges)[widest] > 3
        return 2000 + int(edges[widest : widest + 2].mean()) if runs_on else now
    if coming[-1] <= _NEAR_FUTURE:
        return 2068
    raise InputError(
        f"column {name!r}: the year {(now + coming[-1]) % 100:02} may be in this century or the last; "
        f"settle it with --type {name}=past or --type {name}=future"
    )
