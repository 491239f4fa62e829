"""How much a decoded sample looks like the text that people save in that encoding."""

import re

_UNUSUAL = re.compile(r"[^\t\n\r\x20-\x7e]")
_TYPOGRAPHY = "\xa0\xad‘’“”„–—…"
_WESTERN_MARKS = _TYPOGRAPHY + "•€£¥¢°±×÷§©®™«»¿¡·½¼¾²³µºª"
_WESTERN_RUN = re.compile(f"[{_WESTERN_MARKS}]+")
_WESTERN_WORD = re.compile(r"[^\W\d_ºªµ²³½¼¾]+")
_SIGN_IN_A_WORD = re.compile(r"[^\W\d][¿¡³¼½¾±£¥§][^\W\d]")
_CHINESE_MARKS = "，。、！？：；《》【】～￥℃\u3000"


def likelihood(text: str, encoding: str) -> float:
    """About the share of the characters beyond ASCII that are usual. Small differences settle ties."""
    if encoding == "utf-8":
        return _utf8(text)
    if encoding == "gb18030":
        return _chinese(text)
    return 0.99 * _western(text) if encoding == "cp1252" else 0.95 * _utf16(text)


def may_be_chinese(utf8: str, gb18030: str | None) -> bool:
    """A few characters of GB18030 can be valid UTF-8 by chance, as two-byte letters."""
    two_bytes = all("\x80" <= character < "\u0800" for character in _UNUSUAL.findall(utf8))
    return two_bytes and gb18030 is not None and _chinese(gb18030) > 0.9


def _utf8(text: str) -> float:
    """Signs among Latin words, or words in one alphabet, are real. A lone letter or a jumble is chance."""
    unusual = set(_UNUSUAL.findall(text))
    if re.search("[A-Za-z]", text) or all(character < "\u0180" for character in unusual):
        return 1.1
    rare = any(c < "\u0386" or "\u0460" <= c < "\u0490" or "\u0492" <= c < "\u0531" for c in unusual)
    one_alphabet = len({ord(character) >> 8 for character in unusual}) == 1
    return 1.1 if one_alphabet and len(unusual) > 1 and not rare else 0.7


def _utf16(text: str) -> float:
    usual = sum(c < "\u0700" or "\u2000" <= c < "\u2200" or "\u3000" <= c < "\u3100" for c in text)
    usual += sum(c > "\uff00" or _is_common_han(c) for c in text)
    # Almost any bytes decode as UTF-16, so the text must be very convincing.
    return usual / len(text) if usual > 0.9 * len(text) else 0


def _is_common_han(character: str) -> bool:
    """Whether it is in the first, everyday level of the simplified or the traditional standard."""
    simplified, traditional = character.encode("gb2312", "ignore"), character.encode("big5", "ignore")
    return b"\xb0" <= simplified < b"\xd8" or b"\xa4\x40" <= traditional < b"\xc6\x80"


def _chinese(text: str) -> float:
    found = list(_UNUSUAL.finditer(text))
    # Korean in EUC-KR decodes as common Han, but with spaces and only from the first rows of the table.
    if len(found) >= 8 and " " in text and all(b"\xb0" <= c[0].encode("gb18030") < b"\xc9" for c in found):
        return 0
    scores = [_chinese_character(text, c.start()) for c in found]
    # A few bytes of any encoding make mostly common characters, so one odd character is too many.
    if not scores or (len(scores) < 8 and 0 in scores):
        return 0
    return sum(scores) / len(scores)


def _chinese_character(text: str, index: int) -> float:
    character, encoded = text[index], text[index].encode("gb18030")
    if _is_common_han(character):
        # A Western accent and the letter after it decode as one stray character in a Latin word.
        around = [c.isascii() and c.isalpha() for c in (text[index - 1 : index], text[index + 1 : index + 2])]
        return 0.3 if all(around) or (any(around) and encoded[1] < 0x80) else 1
    if len(encoded) == 4 or character in _CHINESE_MARKS + _WESTERN_MARKS or "\uff00" < character < "\uff5f":
        return 1
    return 0.8 if character in "éèêáàüóòíìúù" else 0


def _western(text: str) -> float:
    unusual = _UNUSUAL.findall(text)
    if not unusual or _SIGN_IN_A_WORD.search(text):
        return 0
    score = sum(len(run) for run in _WESTERN_RUN.findall(text) if len(run.strip(_TYPOGRAPHY)) < 3)
    for word in _WESTERN_WORD.findall(text):
        accents = len(_UNUSUAL.findall(word))
        cased = word.islower() or word.isupper() or word[1:].islower()
        if cased and (accents * 3 <= len(word) * 2 or word in "àéèÀÉÈåíóáöÅ"):
            score += accents
    return score / len(unusual)
