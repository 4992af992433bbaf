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


def names_a_time(name: str) -> bool:
    return bool(_TIME.search(words_of(name)))


def names_a_birth(name: str) -> bool:
    return bool(_BIRTH.search(words_of(name)))


def names_a_period(name: str) -> bool:
    return bool(_PERIOD.search(words_of(name)))
