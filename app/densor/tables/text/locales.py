"""Words for currencies and months in many languages, from the Unicode CLDR by way of Babel."""

from collections import defaultdict
from functools import cache

from babel import Locale
from babel.numbers import list_currencies

_LOCALES = (
    *("en", "de", "fr", "es", "it", "pt", "nl", "sv", "da", "nb", "fi", "pl", "cs", "sk", "hu", "ro", "bg"),
    *("ru", "uk", "tr", "el", "id", "ms", "ja", "zh", "ko", "vi", "th", "he", "ar", "ca", "sl", "hi"),
    *("de_AT", "es_MX", "es_PE", "en_KE", "en_PK"),
)
_INFORMAL = ("fr", "sfr", "tl", "lei", "rmb", "euro", "euros", "руб", "грн", "円", "원")  # noqa: RUF001


@cache
def _locales() -> list[Locale]:
    return [Locale.parse(name) for name in _LOCALES]


def _plain(word: str) -> str:
    return word.casefold().strip(".\u200e\u200f")


@cache
def _currencies() -> frozenset[str]:
    symbols = {_plain(symbol) for locale in _locales() for symbol in locale.currency_symbols.values()}
    # A lone letter is more often a multiplier or a grade than a currency.
    return frozenset(
        s for s in {*symbols, *map(_plain, list_currencies()), *_INFORMAL} if len(s) > 1 or not s.isascii()
    )


def is_currency(word: str) -> bool:
    return _plain(word) in _currencies()


@cache
def _months() -> dict[str, int]:
    meanings: dict[str, set[int]] = defaultdict(set)
    for locale in _locales():
        for context in "format", "stand-alone":
            for width in "wide", "abbreviated":
                for number, name in locale.months[context][width].items():
                    meanings[_plain(name)] |= {number}
    # Polish and Czech give one word to different months, and Excel's German has a spelling of its own.
    return {name: min(found) for name, found in meanings.items() if len(found) == 1} | {"mrz": 3}


def month_number(word: str) -> int | None:
    return _months().get(_plain(word))
