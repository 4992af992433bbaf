"""Names, emails and street addresses, put together from Faker's word lists.

Faker's own generators take a tenth of a millisecond for each value, ten times what drawing a whole row does.
"""

from collections.abc import Iterable
from functools import cache, lru_cache
from importlib import import_module
from pkgutil import iter_modules
from typing import Literal

import polars as pl

from densor.tables.stand_ins.base import Dice, StandIn

NameForm = Literal["full name", "last, first", "first name", "last name", "email", "address"]

_FEWEST_NAMES = 40
_FIRST, _LAST, _INITIAL, _STREET, _SUFFIX, _HOUSE = range(6)


@cache
def locales(fewest: int = _FEWEST_NAMES) -> list[str]:
    """By default, those with enough names to make people from."""
    found = [module.name for module in iter_modules(import_module("faker.providers.person").__path__)]
    return [
        locale for locale in found if all(len(names_of(locale, part)) >= fewest for part in ("first", "last"))
    ]


@cache
def names_of(locale: str, part: Literal["first", "last"]) -> pl.Series:
    names = getattr(import_module(f"faker.providers.person.{locale}").Provider, f"{part}_names")
    return pl.Series(sorted(set(names)) if isinstance(names, Iterable) else [], dtype=pl.String)


@cache
def street_suffixes() -> pl.Series:
    return pl.Series(sorted(set(import_module("faker.providers.address.en_US").Provider.street_suffixes)))


@lru_cache(maxsize=64)
def _short_names(locale: str, part: Literal["first", "last"], longest: int) -> pl.Series:
    names = names_of(locale, part)
    short = names.filter((names.str.len_chars() <= longest) & ~names.str.contains(" "))
    return short if len(short) >= _FEWEST_NAMES else names


class Name(StandIn):
    """The dice are the person's, not the column's, so that a name and an email agree."""

    kind: Literal["name"] = "name"
    form: NameForm
    locale: str = "en_US"
    longest: int
    """The most characters that a value may have."""
    longest_name: int = 20
    upper: bool = False

    def make(self, dice: Dice) -> pl.Series:
        def pick(words: pl.Series, purpose: int) -> pl.Series:
            return words.gather(dice.below(len(words), purpose))

        firsts, lasts = (_short_names(self.locale, part, self.longest_name) for part in ("first", "last"))
        first, last = pick(firsts, _FIRST), pick(lasts, _LAST)
        # With a middle initial, a made-up name is hardly ever a real customer's by chance.
        initial = pick(firsts, _INITIAL).str.head(1) + "."
        match self.form:
            case "full name":
                made = first + " " + initial + " " + last
            case "last, first":
                made = last + ", " + first + " " + initial
            case "first name" | "last name":
                made = first if self.form == "first name" else last
            case "email":
                ending = pl.Series(dice.index + 1).cast(pl.String) + "@example.net"
                user = (
                    (first + "." + last)
                    .str.normalize("NFKD")
                    .str.to_lowercase()
                    .str.replace_all("[^a-z.]", "")
                    .str.strip_chars(".")
                )
                room = (self.longest - ending.str.len_chars().cast(pl.Int64)).clip(0)
                return user.str.head(room).str.strip_chars(".") + ending
            case "address":
                house = pl.Series(dice.below(9999, _HOUSE) + 1).cast(pl.String)
                made = house + " " + pick(lasts, _STREET) + " " + pick(street_suffixes(), _SUFFIX)
        made = made.str.head(self.longest).str.strip_chars()
        return made.str.to_uppercase() if self.upper else made
