"""Whether one column says who somebody is, going by its values and then by its name."""

import ipaddress
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Literal, NamedTuple

import polars as pl

from densor.tables.inference.headers import names_a_thing, names_an_instrument, personal_form
from densor.tables.inference.keys import present
from densor.tables.inference.times import digit_format, is_epoch
from densor.tables.stand_ins.names import locales, names_of, street_suffixes
from densor.tables.text.dates import is_time
from densor.tables.text.numbers import PLAIN
from densor.tables.text.series import is_text

Form = Literal[
    "full name",
    "last, first",
    "first name",
    "last name",
    "email",
    "address",
    "card",
    "iban",
    "ip",
    "identifier",
    "detail",
]

_PROBED, _FEWEST, _FEWEST_NAMES = 200, 5, 20
_TAX_NUMBERS = (
    *(
        "br.cpf",
        "ca.sin",
        "cn.ric",
        "de.idnr",
        "es.nif",
        "eu.vat",
        "fi.hetu",
        "fr.nir",
        "in_.aadhaar",
        "in_.pan",
    ),
    *(
        "it.codicefiscale",
        "mx.curp",
        "nl.bsn",
        "no.fodselsnummer",
        "pl.pesel",
        "se.personnummer",
        "tr.tckimlik",
        "za.idnr",
    ),
)
_EMAIL = r"[^@\s]+@[^@\s]+\.[^@\s]+"
_STREET = (
    r"(?i)\b(st|ave|rd|blvd|ln|rue|avenue|boulevard|chemin|impasse|calle|avenida|via|viale|piazza|rua|ul|ulica|ул|улица)\b"
    r"|(stra(ss|ß)e|str\.|weg|platz|gasse|allee|ring|straat|laan|gatan?|vägen|vej|veien|katu)\b|[路街号]|丁目"
    r"|^[^0-9,]{8,}, [0-9]+$|^[0-9]+, [^0-9,]{8,}$"
)
_LONG_DIGITS = r"\+?[0-9(][0-9 ()./-]{6,20}[0-9]( ?(x|ext\.?) ?[0-9]+)?"
_OTHER_IDENTIFIERS = (
    r"(?i)([0-9a-f]{2}[:-]){5}[0-9a-f]{2}"  # A network card.
    r"|[0-9 -]*[*x•]{4}[*x• -]*[0-9]{2,4}"  # A masked card number.
    r"|[a-z]{2} ?([0-9]{2} ?){3}[a-z]"  # British national insurance.
    r"|(cust|cus|cli|kd|acc|acct|usr|user|mem|pat|emp)[-_ ]?[0-9]+"
)


class Personal(NamedTuple):
    form: Form
    why: str
    rank: int = 0
    """How well it tells people apart: 0 for a person, 1 for what one has, 2 for a mere detail."""


def personal(series: pl.Series) -> Personal | None:
    if not (is_text(series) or series.dtype.is_numeric()):
        return None
    values = present(series.gather_every(len(series) // 100_000 + 1))
    if values.dtype.is_float() and not (values % 1 == 0).all():
        return None
    distinct = (
        (values.cast(pl.Int128, strict=False) if values.dtype.is_numeric() else values)
        .drop_nulls()
        .unique(maintain_order=True)
    )
    texts = distinct.gather_every(len(distinct) // _PROBED + 1).cast(pl.String).to_list()
    are_short = all(len(text) < 4 and text.isascii() for text in texts)
    if not texts or (are_short and personal_form(series.name) is None):
        return None
    found = (
        _by_format(texts)
        or _by_words(texts)
        or _by_name(series.name, texts)
        or _in_doubt(distinct.alias(series.name), texts)
    )
    # A key that never repeats is left out as an ID, whoever it belongs to.
    is_key = found is not None and found.form == "identifier" and len(distinct) >= max(0.9 * len(values), 10)
    return None if is_key else found


def _share(texts: list[str], test: Callable[[str], object]) -> float:
    return sum(bool(test(text)) for text in texts) / len(texts)


def _by_format(texts: list[str]) -> Personal | None:
    if _share(texts, lambda text: "@" in text and re.search(_EMAIL, text[:400])) >= 0.2:
        return Personal("email", "email addresses")
    if _share(texts, lambda text: len(text) >= 7 and re.search("[0-9]", text)) < 0.5:
        return None
    if _share(texts, _is_ip_address) >= 0.8:
        return Personal("ip", "IP addresses", 1)
    if _share(texts, import_module("stdnum.iban").is_valid) >= 0.5:
        return Personal("iban", "bank accounts", 1)
    if _share(texts, re.compile(_OTHER_IDENTIFIERS).fullmatch) >= 0.8:
        return Personal("identifier", "identifiers")
    if len(texts) < _FEWEST:
        return None
    is_luhn = import_module("stdnum.luhn").is_valid
    if (
        _share(
            texts,
            lambda text: re.fullmatch("([0-9][ -]?){12,19}", text) and is_luhn(re.sub("[ -]", "", text)),
        )
        >= 0.8
    ):
        return Personal("card", "card numbers", 1)
    for scheme in _TAX_NUMBERS if min(map(len, texts)) >= 8 else ():
        if _share(texts[:30], import_module(f"stdnum.{scheme}").is_valid) >= 0.9:
            return Personal("identifier", "tax or identity numbers")
    return None


def _is_ip_address(text: str) -> bool:
    with suppress(ValueError):
        return bool(ipaddress.ip_address(text))
    return False


def _by_words(texts: list[str]) -> Personal | None:
    if len(texts) < _FEWEST or _share(texts, lambda text: re.search(r"[^\W\d]{2}", text)) < 0.5:
        return None
    if _share(texts, lambda text: re.search("[0-9]", text)) >= 0.5:
        suffixes = "|".join(street_suffixes())
        is_street = re.compile(rf"{_STREET}|^[0-9]+\w? .*\b({suffixes})\b").search
        return (
            Personal("address", "street addresses", 1)
            if _share(texts, lambda text: is_street(text[:200])) >= 0.5
            else None
        )
    words = [re.findall(r"[^\W\d]{2,}", text[:200].casefold()) for text in texts]
    first = {name for locale in locales(fewest=1) for name in _folded(locale, "first")}
    if sum(2 <= len(own) <= 6 and (own[0] in first or own[1] in first) for own in words) >= 0.7 * len(texts):
        if _share(texts, lambda text: "," in text) > 0.5:
            return Personal("last, first", "names")
        if (
            sum(bool(own) and own[0] in first for own in words) >= 0.5 * len(texts)
            or best_locale(texts)[1] >= 0.5
        ):
            return Personal("full name", "names")
    surnames = "|".join(name for locale in ("zh_CN", "ko_KR", "ja_JP") for name in names_of(locale, "last"))
    if _share(texts, re.compile(rf"({surnames}) ?[^\x00-\u2fff]{{1,3}}").fullmatch) >= 0.8:
        return Personal("full name", "names")
    folded = {text.casefold() for text in texts}
    for part in ("first", "last") if len(texts) >= _FEWEST_NAMES else ():
        if max(len(folded & _folded(locale, part)) for locale in locales()) >= 0.7 * len(folded):
            return Personal("first name" if part == "first" else "last name", f"{part} names", 2)
    return None


@cache
def _folded(locale: str, part: Literal["first", "last"]) -> frozenset[str]:
    return frozenset(name.casefold() for name in names_of(locale, part))


def best_locale(texts: list[str]) -> tuple[str, float]:
    """The locale whose lists hold the greatest share of these words, and that share."""
    words = [word for text in texts for word in re.findall(r"[^\W\d]{2,}", text[:200].casefold())] or [""]
    shares = {
        locale: sum(word in _folded(locale, "first") or word in _folded(locale, "last") for word in words)
        / len(words)
        for locale in locales()
    }
    best = max(shares, key=shares.__getitem__)
    return ("en_US" if shares["en_US"] >= shares[best] - 0.1 else best), shares[best]


def _by_name(name: str, texts: list[str]) -> Personal | None:
    """`account` holds people only if its values are more than checking and savings."""
    form, has_digits = personal_form(name), _share(texts, lambda text: re.search("[0-9]", text)) >= 0.5
    is_varied = len(texts) >= _FEWEST_NAMES or (has_digits and min(map(len, texts)) >= 5)
    why = "going by its name"
    match form:
        case "first name" | "last name" if len(texts) >= _FEWEST:
            return Personal(form, why, 2)
        case "full name" if len(texts) >= _FEWEST:
            return Personal("identifier" if has_digits else "full name", why)
        case "address" if has_digits and _share(texts, str.isdigit) < 0.5:
            return Personal("address", why, 1)
        case "identifier" if is_varied and not any(map(is_time, texts[:5])):
            is_words = not has_digits and _share(texts, lambda text: " " in text) > 0.5
            return Personal("full name" if is_words else "identifier", why, int(names_an_instrument(name)))
    return None


def _in_doubt(distinct: pl.Series, texts: list[str]) -> Personal | None:
    """Long strings of digits are phone, account or tax numbers more often than anything else."""

    def is_long(text: str) -> bool:
        is_formatted = (
            not text.isdigit() and (text[0] == "+" or PLAIN.read(text) is None) and not is_time(text)
        )
        is_digits = bool(re.fullmatch(_LONG_DIGITS, text)) and len(re.findall("[0-9]", text)) >= 9
        return is_digits and (is_formatted or (text.isdigit() and not text.endswith("00")))

    if len(texts) < _FEWEST or names_a_thing(distinct.name) or _share(texts, is_long) < 0.9:
        return None
    if all(map(str.isdigit, texts)):
        numbers = distinct.cast(pl.Float64, strict=False)
        if len(set(map(len, texts))) > 2 or is_epoch(numbers) or digit_format(distinct):
            return None
    return Personal("identifier", "long numbers that may be phones or accounts", 1)
