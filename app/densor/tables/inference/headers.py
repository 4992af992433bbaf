"""What a column's name suggests, in the commoner languages. The values always have their say too."""

import re
import unicodedata

_CODE = re.compile(
    r"^(id|cod|codigo|codice)\b"
    r"|\b(id|uuid|guid|zip|zip ?code|post(al)? ?code|plz|cep|phone|ssn|sku|mcc|ean|gtin)$"
)
_MAYBE_CODE = re.compile(
    r"(\b(num|no|nbr|nro|number|cd|key|ref|acct|account)|nr|nummer|numer|code|kod|#)$"
    r"|^(numero|nr|nro|no)\b(?! (of|de|di)\b)"
    r"|(?<!pa)(?<!val)(?<!ac)(?<!gr)(?<![bmou])(?<!sol)(?<!lip)id$"
)
_TIME = re.compile(r"time|date|datum|fecha|epoch|stamp|creat|updat|\b(ts|at|on|when|day|dob|dt|data)\b")
_BIRTH = re.compile(r"birth|born|\bdob\b|gebo|geburt|naiss|nacim|nascim|nascit|urodz|fodsel|syntym|рожд|生")
_PERIOD = re.compile(
    r"\b(year|yr|fy|month|quarter|week|period[eo]?|step|jahr|monat|quartal|woche|annee|mois|anno|ano|mes|jaar|rok)\b"
    r"|jahr$|год|年"
)


def words_of(name: str) -> str:
    """Lower case, without accents, and with a space wherever the name breaks between words."""
    spaced = re.sub(r"(?:[^\w#]|_)+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
    letters = unicodedata.normalize("NFKD", spaced.strip().lower())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def names_a_code(name: str) -> bool:
    return bool(_CODE.search(words_of(name)))


def may_name_a_code(name: str) -> bool:
    """`VendorNum` does and `education-num` does not, which only their values can tell."""
    return names_a_code(name) or bool(_MAYBE_CODE.search(words_of(name)))


def names_a_key(name: str) -> bool:
    """Of something with a life of its own, as a terminal has and a postcode has not."""
    return may_name_a_code(name) and not re.search(r"code|zip|post", words_of(name))


def names_a_time(name: str) -> bool:
    return bool(_TIME.search(words_of(name)))


def names_a_date(name: str) -> bool:
    return bool(re.search(r"date|datum|fecha|\b(on|at|day|dt|data|booked|posted|due)$", words_of(name)))


def names_a_birth(name: str) -> bool:
    return bool(_BIRTH.search(words_of(name)))


def names_a_period(name: str) -> bool:
    return bool(_PERIOD.search(words_of(name)))


_PERSON = "|".join(
    [
        "customer|cust|client[ei]?|kunden?|kund|klant|klient|asiakas|musteri|ugyfel|zakaznik|pelanggan",
        "users?|usuario|utilisateur|utente|benutzer|nutzer|gebruiker|uzytkownik|person[ae]?|personal",
        "member|membre|mitglieds?|socio|patient(?:en)?|paciente|employee|empleado|mitarbeiter|student",
        "subscriber|insured|policy ?holder|card ?holder|holder|owner|buyer|payer|payee|sender|receiver",
        "recipient|beneficiary|borrower|applicant|driver|passenger|guest|contact|agent",
        "клиент|пользователь|客户|用户|顧客|会員|会员|고객",
    ]
)
_INSTRUMENT = "account|acct|konto|compte|cuenta|conto|conta|rekening|card|karten?|carte|tarjeta|device|счет"
_WHO = f"{_PERSON}|{_INSTRUMENT}"
_SUFFIX = "id|no|nr|num|number|nummer|numero|numer|code|codigo|key|ref|hash|token|n|#|号|编号|番号|번호"
_NAME = "name|nom|nombre|nome|naam|navn|namn|nimi|imie|isim|nev|jmeno|имя|名"
_PERSONAL = {
    "first name": r"\b(first|given|fore|middle) ?name|vorname|prenom|voornaam",
    "last name": r"\b(last|family|sur|maiden) ?name|nachname|apellido|cognome|achternaam|nazwisko|фамилия",
    "full name": rf"^(full ?)?(({_WHO}) ?)?({_NAME})( (du |del? |do )?({_WHO}|complet[oe]?))?$|фио|姓名|氏名",
    "address": r"address|\baddr\b|street|stra(ss|ß)e|anschrift|adres|direccion|indirizzo|endereco"
    r"|адрес|地址|住所",
    "identifier": rf"^(({_SUFFIX}|cod) ?(del? |du |do )?)?({_WHO}) ?({_SUFFIX})?$|\b({_WHO}) ?({_SUFFIX})$"
    r"|phone|mobile|telefo|телефон|电话|電話|\b(tel|cell|fax|handy|imei|iban|pan)\b"
    r"|\b(ssn|sin|tin|nino|dni|nif|cpf|bsn|pesel)\b|passport|licen[cs]e n"
    r"|tax ?(id|n)|national ?id|steuer ?(id|n)|user ?name|login ?(id|name)?$",
}
_THING = re.compile(
    r"sku|ean|gtin|upc|isbn|product|item|artikel|article|merchant|vendor|store|terminal|amount|price"
)


def personal_form(name: str) -> str | None:
    """What sort of personal value the name announces."""
    words = words_of(name)
    patterns = {form: unicodedata.normalize("NFKD", pattern) for form, pattern in _PERSONAL.items()}
    return next((form for form, pattern in patterns.items() if re.search(pattern, words)), None)


def names_an_instrument(name: str) -> bool:
    """One person may have several of these."""
    return bool(re.search(_INSTRUMENT, words_of(name)))


def names_a_thing(name: str) -> bool:
    return bool(_THING.search(words_of(name)))
