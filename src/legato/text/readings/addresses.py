"""E-mail and web addresses."""

import re

from legato.text.context import LanguageContext
from legato.text.readings.base import Reading
from legato.text.readings.numerals import cardinal, digits, han_digits
from legato.text.tape import Tape
from legato.text.vocabulary import table

_NAME = re.compile(r"[A-Za-z0-9._%&+@-]{0,100}")
_URL = re.compile(r"[A-Za-z0-9._~:/?#@!$&'()*+,;=%-]{0,2000}")
_EMAIL = re.compile(r"[\w.%&+-]+@[\w-]+(?:\.[\w-]+)*?\.(?:[a-z]{2,}|[A-Z]{2,})(?![\w-]|\.[a-z])")
_DOMAIN = re.compile(
    r"(?:[A-Za-z0-9-]+\.)+(?:com|org|net|edu|gov|io|ai|dev|app|co|cn|uk|de|fr|jp|ca|au|eu|info|ly|tv|me)"
    r"(?![\w-]|\.[a-z])"
)
_PARTS = re.compile(r"[A-Za-z]+|[0-9]+|.")
_OPAQUE = re.compile(r"%|[0-9]{6}|(?:[0-9]+[A-Za-z]+){2}|.{40}")
_MARKS = {
    "en": table(".=dot; @=at; /=slash; _=underscore; -=dash; +=plus; &=and; :=colon"),
    "zh": table(".=点; @=at; /=斜杠; _=下划线; -=杠; +=加; &=and; :=冒号"),
}
#: Spoken characters after which the rest of a path is left out.
_LONGEST = 120


def read_address(prose: Tape, index: int, context: LanguageContext) -> Reading | None:
    name = prose.run(_NAME, index)
    start = index
    if name.lower() in ("http", "https", "ftp", "ws", "wss", "file") and prose.has("://", index + len(name)):
        start += len(name) + 3
    elif "." not in name.rstrip("."):
        return None
    elif email := _EMAIL.match(name):
        written = _trim(prose.run(_URL, index)) if prose.at(index + email.end()) == "/" else email[0]
        return Reading(index + len(written), _say(written[:_LONGEST], context.language_at(prose, index)))
    elif not name.startswith("www."):
        domain = _DOMAIN.match(name)
        if domain is None:
            return None
        if prose.at(index + domain.end()) != "/":
            return Reading(index + domain.end(), _say(domain[0], context.language_at(prose, index)))
    url = _trim(prose.run(_URL, start))
    return Reading(start + len(url), _say(_speakable(url), context.language_at(prose, index)))


def _trim(url: str) -> str:
    """Leave the sentence's own punctuation out of an address."""
    url = url.rstrip(".,;:!?'*")
    while url.endswith(")") and url.count(")") > url.count("("):
        url = url[:-1].rstrip(".,;:!?'*")
    return url


def _speakable(url: str) -> str:
    """The host and as much of the path as a listener could follow."""
    said, *path = re.split("[?#]", url)[0].split("/")
    for part in filter(None, path):
        if _OPAQUE.search(part) or len(said) + len(part) > _LONGEST // 2:
            break
        said += "/" + re.sub("[-_]", " ", part)
    return said[:_LONGEST]


def _say(address: str, language: str) -> str:
    marks = _MARKS.get(language)
    if marks is None:
        return address
    said = ""
    for part in _PARTS.findall(address):
        if part.isdigit():
            plain = len(part) < 3 and part[0] != "0"
            word = (
                han_digits(part, "幺") if language == "zh" else cardinal(int(part)) if plain else digits(part)
            )
        else:
            word = part if part.isalpha() else marks.get(part, "")
        if word and len(said) < _LONGEST * (2 if language == "en" else 0.9):
            said += f" {word}"
    return said.lstrip()
