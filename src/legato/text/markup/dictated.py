"""Signs that look like markup, but are part of a password or are a telephone's keys."""

import re

from legato.text.tape import Choices, Tape, is_latin
from legato.text.vocabulary import SECRET_BEFORE

_PRINTABLE = "".join(map(chr, range(33, 127)))
#: These close a link or an element, also straight after the word "password".
_CLOSING = Choices(["](", "][", "</", "<br"])
_KEY_BEFORE = re.compile(r"(?:(?i:\b(?:press|dial|dialing|enter|hit|text|key in))|[按拨打]|输入) ?[\d#*]*$")
_KEY_NAMES = Choices([" key", " symbol", " sign", " character", " operator", " wildcard", "键", "号"])
_CODE_BEFORE = re.compile(r"(?:(?i:code|pin|enter|dial|key in)|密码|输入)[^.。$]*\d{3}$")
_KEYS = re.compile("[0-9#*]{0,24}")


def is_dictated(source: Tape, index: int, line: str, in_emphasis: bool) -> bool:
    """`line` is the end of the line so far, without its markup."""
    sign = source.text[index]
    if sign in "`【" or (sign in "*_" and in_emphasis and not source.at(index + 1).isalnum()):
        return False
    if sign == "*" and _is_star_key(source, index, line):
        return True
    token = line[len(line.rstrip(_PRINTABLE)) :].rpartition(":")[2]
    if not token.strip("\"'") or not SECRET_BEFORE.search(line[-48 - len(token) : -len(token)]):
        return False
    return not source.longest(_CLOSING, index)


def _is_star_key(source: Tape, index: int, line: str) -> bool:
    if _KEY_BEFORE.search(line[-24:]) and source.at(index + 1) != "*":
        keys = source.run(_KEYS, index + 1)
        return not is_latin(source.at(index + 1 + len(keys))) and not keys.endswith("*")
    if _CODE_BEFORE.search(line[-48:]):
        return not source.at(index + 1).isalnum()
    return line.endswith((" ", "按")) and bool(source.longest(_KEY_NAMES, index + 1))
