"""The options of one stream."""

import dataclasses
import difflib
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Self, TypedDict

from legato.audio.formats import check_format
from legato.errors import InvalidRequest
from legato.text.directions.director import check_skip

_LANGUAGE = re.compile(r"[A-Za-z]{2,3}([-_][A-Za-z0-9]{2,8}){0,3}")
#: A request's table is compiled on the event loop, in time that grows with its characters.
_TABLE_CHARACTERS = 20_000


class StreamOptions(TypedDict, total=False):
    """The same options as keyword arguments."""

    voice: str | None
    language: str | None
    speed: float
    instructions: str | None
    format: str
    sample_rate: int
    markup: bool
    seed: int | None
    paced: bool
    ssml: bool
    skip: Collection[str]
    pronunciations: Mapping[str, str] | None


@dataclass(frozen=True, slots=True)
class Options:
    voice: str | None = None
    language: str | None = None
    speed: float = 1.0
    instructions: str | None = None
    format: str = "pcm"
    sample_rate: int = 24000
    markup: bool = True
    seed: int | None = None
    paced: bool = False
    ssml: bool = False
    skip: Collection[str] = ()
    pronunciations: Mapping[str, str] | None = None

    def __post_init__(self) -> None:
        voice, language, seed = self.voice, self.language, self.seed
        self._need(
            "voice", voice is None or (_is_text(voice, 1024) and bool(voice.strip())), "a voice's name"
        )
        self._need(
            "language",
            language is None or (isinstance(language, str) and bool(_LANGUAGE.fullmatch(language))),
            "a code such as en or zh",
        )
        self._need("speed", _is(self.speed, Real) and 0.25 <= self.speed <= 4, "a number from 0.25 to 4")
        self._need(
            "instructions",
            self.instructions is None or _is_text(self.instructions, 4096),
            "text of at most 4096 characters",
        )
        self._need("format", isinstance(self.format, str), "a name such as pcm or mp3")
        self._need("sample_rate", _is(self.sample_rate, Integral), "a whole number of hertz, such as 24000")
        self._need(
            "seed", seed is None or (_is(seed, Integral) and 0 <= seed < 2**64), "a whole number from 0"
        )
        self._need("markup", isinstance(self.markup, bool), "true or false")
        self._need("paced", isinstance(self.paced, bool), "true or false")
        self._need("ssml", isinstance(self.ssml, bool), "true or false")
        object.__setattr__(self, "skip", check_skip(self.skip))
        if (table := self.pronunciations) is not None:
            self._need(
                "pronunciations",
                _is_table(table),
                f'a table such as {{"SQL": "sequel"}}, with at most 100 written and 300 spoken characters in'
                f" an entry and {_TABLE_CHARACTERS:,} in all",
            )
            object.__setattr__(self, "pronunciations", dict(table))
        check_format(self.format, self.sample_rate)

    def _need(self, name: str, holds: bool, wanted: str) -> None:
        if not holds:
            raise InvalidRequest(f"{name} must be {wanted}, not {getattr(self, name)!a:.60}.", param=name)

    @classmethod
    def parse(cls, fields: Mapping[str, Any], **defaults: Any) -> Self:
        """From a message or a request body, where unknown fields and nulls are ignored."""
        return cls(**defaults | {name: fields[name] for name in _NAMES if fields.get(name) is not None})

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any], **defaults: Any) -> Self:
        """From keyword arguments, where an unknown one is a mistake."""
        for name in arguments.keys() - _NAMES:
            close = [known for known in _NAMES if name in known] or difflib.get_close_matches(name, _NAMES, 1)
            hint = f"Did you mean {close[0]}?" if close else f"The options are {', '.join(_NAMES)}."
            raise InvalidRequest(f"There is no option {name}. {hint}", param=name)
        return cls.parse(arguments, **defaults)


_NAMES = tuple(field.name for field in dataclasses.fields(Options))


def _is(value: object, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _is_table(table: object) -> bool:
    return (
        isinstance(table, Mapping)
        and all(_is_text(key, 100) and key.strip() and _is_text(said, 300) for key, said in table.items())
        and sum(len(key) + len(said) for key, said in table.items()) <= _TABLE_CHARACTERS
    )


def _is_text(value: object, longest: int) -> bool:
    """A string that can be encoded: JSON can carry half of a surrogate pair."""
    return isinstance(value, str) and len(value) <= longest and not re.search("[\0\ud800-\udfff]", value)
