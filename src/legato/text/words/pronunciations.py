"""The user's own table of what to say for a word or a phrase."""

import functools
from collections.abc import Mapping
from typing import Protocol

from legato.errors import InvalidRequest
from legato.text.pinyin import pinyin_for
from legato.text.readings.base import Reading
from legato.text.tape import Choices, Tape, is_wide
from legato.text.vocabulary import CLOSERS, TERMINALS

_POSSESSIVES = Choices(["'s", "’s"])


class ReadingTable(Protocol):
    """Readings that come before any rule."""

    def get(self, written: str) -> str | None: ...
    def read(self, prose: Tape, index: int) -> Reading | None: ...


class Pronunciations:
    """An entry in small letters matches in any case, and one with a capital as written. The longest wins."""

    def __init__(self, entries: tuple[tuple[str, str], ...]) -> None:
        self._spoken = {" ".join(written.split()): " ".join(spoken.split()) for written, spoken in entries}
        self._pinyin = {key: pinyin_for(key, value, "pronunciations") for key, value in self._spoken.items()}
        self._prefixes = {key[:n].lower() for key in self._spoken for n in range(1, len(key) + 1)}
        self._unfinished = {key[:n].lower() for key in self._spoken for n in range(1, len(key))}

    def get(self, written: str) -> str | None:
        return self._spoken.get(written, self._spoken.get(written.lower()))

    def read(self, prose: Tape, index: int) -> Reading | None:
        seen = prose.text[index]
        if seen.lower() not in self._prefixes or (_joins(prose.before(index, 1)) and _joins(seen)):
            return None
        found = None
        while seen.lower() in self._prefixes:
            end = index + len(seen)
            spoken = self.get(seen)
            if spoken is not None and not (_joins(seen[-1]) and _joins(prose.at(end))):
                pinyin = self._pinyin.get(seen)
                found = Reading(end, seen, pinyin=pinyin) if pinyin else Reading(end, spoken)
            if seen.lower() not in self._unfinished or not prose.at(end):
                break
            seen += prose.at(end)
        if found is None:
            return None
        last = prose.text[found.end - 1]
        if last in TERMINALS + CLOSERS:
            prose.at(found.end)  # Markup that closes after it must be known before the word is released.
        if found.spoken and _joins(last) and prose.longest(_POSSESSIVES, found.end):
            return Reading(found.end + 2, found.spoken + "'s")
        return found


def _joins(character: str) -> bool:
    return character.isalnum() and not is_wide(character)


_compiled = functools.lru_cache(maxsize=8)(Pronunciations)


def lay_over(table: Mapping[str, str], changes: Mapping[str, str] | None) -> Mapping[str, str]:
    """A change in small letters matches in any case, so it replaces the entries in every case."""
    if not changes:
        return table
    return {written: spoken for written, spoken in table.items() if written.lower() not in changes} | {
        **changes
    }


def compile_pronunciations(table: Mapping[str, str]) -> Pronunciations:
    if not isinstance(table, Mapping) or not all(
        isinstance(text, str) for pair in table.items() for text in pair
    ):
        raise InvalidRequest(
            'pronunciations must map written text to spoken text, such as {"SQL": "sequel"}.',
            param="pronunciations",
        )
    return _compiled(tuple(table.items()))
