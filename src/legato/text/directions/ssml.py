"""Obeys SSML tags in the first pass. A tag that cannot be obeyed is reported, and its words stay."""

import html
import re
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace

from legato.errors import InvalidRequest
from legato.events import Skipped, Span
from legato.text.directions.say_as import say_as
from legato.text.directions.tags import Tag, read_tag
from legato.text.directions.wording import Wordings
from legato.text.markup import inline
from legato.text.markup.inline import InlineMarkup
from legato.text.pinyin import pinyin_for
from legato.text.tape import LINE, PARAGRAPH, Tape, is_han, is_latin
from legato.text.units import Bookmark, Break, Direction, Manner, Silence, SpokenWord, Strength, VoiceTag
from legato.text.vocabulary import words

_STRUCTURE = {"speak": "", "xml": "", "s": LINE, "p": PARAGRAPH}
#: These replace their content, so they are read whole.
_WORDINGS = words("sub say-as phoneme")
_OBEYED = _WORDINGS | words("break mark voice prosody")
#: With `markup`, these are formatting, and not unknown.
_HTML = words("""a b i u em strong code pre kbd del small sup span div br hr img ul ol li blockquote details
    summary table thead tbody tr td th h1 h2 h3 h4 h5 h6""")
_STRENGTHS = {"none": 0.0, "x-weak": 0.1, "weak": 0.25, "medium": 0.5, "strong": 0.75, "x-strong": 1.2}
_RATES = {"x-slow": 0.6, "slow": 0.8, "medium": 1.0, "default": 1.0, "fast": 1.25, "x-fast": 1.5}
_TIME = re.compile(r"\+?([0-9]*\.?[0-9]+) ?(m?s)")
_RATE = re.compile(r"([+-]?)([0-9]*\.?[0-9]+) ?(%?)")
_CONTENT = re.compile(r"[^<]{0,300}")
_IPA = re.compile(r"[a-z\xe6-\u03ff\u1d00-\u1dbf'.:‿ -]{1,200}")
_DEEPEST = 32
#: A reading is one word, which must fit into one engine call.
_LONGEST_READING = 380


@dataclass(frozen=True, slots=True)
class DirectionLimits:
    #: The longest silence between two words.
    break_seconds: float = 10.0
    #: The different voices that one text may name.
    voices: int = 6


@dataclass(frozen=True, slots=True)
class _OpenElement:
    name: str
    #: The manner outside it.
    outer: Manner
    #: What to report if it is never closed. None if it has been reported already.
    unclosed: Skipped | None


class SsmlReader:
    def __init__(
        self,
        directions: deque[Direction],
        wordings: Wordings,
        settle: Callable[[], None],
        markup: bool,
        limits: DirectionLimits,
    ) -> None:
        """`settle` reads all the prose so far, so that no reading reaches across a tag."""
        self._directions = directions
        self._wordings = wordings
        self._settle = settle
        self._markup = markup
        self._limits = limits
        self._open: list[_OpenElement] = []
        self._voices: set[str] = set()
        # The manner at the first pass, that of the last word released, and the changes between the two.
        self._manner = self._released = Manner()
        self._changes: deque[tuple[int, Manner]] = deque()
        self._last: SpokenWord | Break | None = None
        #: Where the word before the latest break starts, and the seconds of all the breaks at that place.
        self._silence = (-1, 0.0)

    def read(self, source: Tape, index: int, at_line_start: bool) -> InlineMarkup | None:
        tag = read_tag(source, index)
        if tag is None or (at_line_start and tag.name in (*_WORDINGS, "s", "p")):
            return None
        if tag.name not in _OBEYED and tag.name not in _STRUCTURE and not self._is_tag(source, index, tag):
            return None
        end = tag.end
        # Every look ahead comes first, since this runs again if the text ends too soon.
        previous = source.before(index, 1)
        between_words = (is_latin(previous) or previous == ".") and is_latin(source.at(end))
        content = self._content(source, tag) if tag.name in _WORDINGS and not tag.closing else None
        span = (source.dropped + index, source.dropped + end)
        written = Skipped(source.text[index:end], span, "")
        try:
            if tag.fault:
                raise ValueError(tag.fault)
            if tag.name in _STRUCTURE:
                return InlineMarkup(end, _STRUCTURE[tag.name])
            if tag.closing:
                self._close(tag.name, span[0])
            elif tag.name in _WORDINGS:
                return self._reword(source, tag, content)
            elif self._obey(tag, written):
                return InlineMarkup(end, " ")
        except (ValueError, InvalidRequest) as error:
            self._report(written, str(error))
            if not (tag.closing or tag.empty or tag.name in ("break", "mark")):
                self._enter(tag.name, None)
        return InlineMarkup(end, " " * between_words)

    def finish(self) -> None:
        while self._open:
            self._leave()

    def apply(self, units: list[SpokenWord | Break]) -> list[SpokenWord | Break]:
        """Give each word its manner, and end the clause before a silence or another voice."""
        directed: list[SpokenWord | Break] = []
        for unit in units:
            if isinstance(unit, SpokenWord):
                before, last = self._released, self._last
                while self._changes and self._changes[0][0] <= unit.span[0]:
                    self._released = self._changes.popleft()[1]
                manner = self._released
                if isinstance(last, SpokenWord) and before._replace(rate=manner.rate) != manner:
                    directed.append(Break(Strength.CLAUSE, "，" if is_han(last.spoken[-1]) else ",", 0))
                unit = replace(self._wordings.restore(unit), manner=manner)
            directed.append(unit)
            self._last = unit
        return directed

    def _is_tag(self, source: Tape, index: int, tag: Tag) -> bool:
        """Whether an unknown name is meant as a tag, unlike those of `x <y`, `List<String>` and HTML."""
        if tag.fault and not tag.attributes:
            return False
        if source.before(index, 1).isalnum() and source.text[index + 1].isupper():
            return False
        if not self._markup:
            return True
        formatting = inline.tag(source, index, mid_sentence=False)
        return tag.name not in _HTML and not (formatting and formatting.hides_until)

    def _obey(self, tag: Tag, written: Skipped) -> bool:
        """Returns whether the tag parts the words on its two sides."""
        if tag.name == "mark":
            self._directions.append(Direction(written.span[0], Bookmark(_need(tag, "name"))))
        elif tag.name == "break":
            self._break(_seconds(tag), written)
        elif tag.name not in _OBEYED:
            raise ValueError(f"The tag <{tag.name}> is unknown. Use {', '.join(sorted(_OBEYED))}.")
        elif tag.empty or len(self._open) >= _DEEPEST:
            raise ValueError(f"<{tag.name}> must enclose its words, at most {_DEEPEST} tags deep.")
        elif tag.name == "voice":
            self._begin(tag, written, self._manner._replace(voice=self._voice(_need(tag, "name"), written)))
        else:
            self._begin(tag, written, self._manner._replace(rate=_rate(_need(tag, "rate"))))
            if others := tag.attributes.keys() - {"rate"}:
                self._report(written, f"<prosody> obeys only rate, not {', '.join(sorted(others))}.")
        return tag.name != "mark"

    def _break(self, seconds: float, written: Skipped) -> None:
        self._change(self._manner._replace(breaks=self._manner.breaks + 1), written.span[0])
        said, longest = self._wordings.last_start, self._limits.break_seconds
        earlier = self._silence[1] if self._silence[0] == said else 0.0
        if earlier + seconds > longest:
            seconds = longest - earlier
            self._report(written, f"The silence was cut to {longest:g} s (limits.break_seconds).")
        self._silence = (said, earlier + seconds)
        self._directions.append(Direction(written.span[0], Silence(seconds, said)))

    def _voice(self, name: str, written: Skipped) -> VoiceTag:
        if name not in self._voices and len(self._voices) >= self._limits.voices:
            raise ValueError(f"One text may name {self._limits.voices} voices (limits.voices_per_text).")
        self._voices.add(name)
        return VoiceTag(name, written.text, written.span)

    def _begin(self, tag: Tag, written: Skipped, manner: Manner) -> None:
        self._enter(tag.name, replace(written, reason=f"The tag has no closing </{tag.name}>."))
        self._change(manner, written.span[0])

    def _enter(self, name: str, unclosed: Skipped | None) -> None:
        if len(self._open) < _DEEPEST:
            self._open.append(_OpenElement(name, self._manner, unclosed))

    def _leave(self) -> None:
        if unclosed := self._open.pop().unclosed:
            self._report(unclosed, unclosed.reason)

    def _close(self, name: str, offset: int) -> None:
        if name in ("break", "mark"):
            return
        if all(element.name != name for element in self._open):
            raise ValueError(f"No <{name}> is open.")
        while self._open[-1].name != name:
            self._leave()
        outer = self._open.pop().outer._replace(breaks=self._manner.breaks)
        if outer != self._manner:
            self._change(outer, offset)

    def _change(self, manner: Manner, offset: int) -> None:
        self._settle()
        self._manner = manner
        self._changes.append((offset, manner))

    def _report(self, written: Skipped, reason: str) -> None:
        self._directions.append(Direction(written.span[0], replace(written, reason=reason)))

    def _content(self, source: Tape, tag: Tag) -> tuple[str, int] | None:
        """The words that the tag encloses, and the end of the element with any `'s` after it."""
        if tag.fault or tag.empty:
            return None
        content = source.run(_CONTENT, tag.end)
        index = tag.end + len(content)
        closer = read_tag(source, index) if source.at(index) == "<" else None
        if not closer or not closer.closing or closer.name != tag.name or closer.fault or not content.strip():
            return None
        end = closer.end
        owns = source.is_in("'’", end) and source.at(end + 1) == "s" and not is_latin(source.at(end + 2))
        return content, end + 2 * owns

    def _reword(self, source: Tape, tag: Tag, found: tuple[str, int] | None) -> InlineMarkup:
        if found is None:
            raise ValueError(f"<{tag.name}> must enclose plain words, at most 300 characters, and be closed.")
        content, end = found
        start = source.dropped + tag.end + len(content) - len(content.lstrip())
        span: Span = (start, start + len(content.strip()))
        written, wordings = " ".join(html.unescape(content).split()), self._wordings
        language = wordings.language_before(source.text[end : end + 1])
        pinyin: tuple[str, ...] = ()
        ipa, final = "", False
        if tag.name == "sub":
            said = _need(tag, "alias")
        elif tag.name == "say-as":
            kind, form = _need(tag, "interpret-as").lower(), tag.attributes.get("format", "")
            said, final = say_as(written, kind, form, language)
        else:
            said = written.strip("*_") if self._markup else written
            pinyin, ipa = _phonemes(said, tag)
        spoken = said if final or pinyin else wordings.read_apart(said, language)
        if not 0 < len(spoken) <= _LONGEST_READING:
            raise ValueError(f"<{tag.name}> must give from 1 to {_LONGEST_READING} characters to say.")
        if source.text[end - 1] == "s":
            spoken, ipa = spoken + "'s", ipa and ipa + _possessive(ipa)
        word = SpokenWord(content.strip(), span, spoken, "", spaced=True, pinyin=pinyin, ipa=ipa)
        return InlineMarkup(end, wordings.add(word))


def _need(tag: Tag, attribute: str) -> str:
    value = tag.attributes.get(attribute, "").strip()
    if not value or not value.isprintable():
        raise ValueError(f'<{tag.name}> needs {attribute}="...", in printable characters.')
    return value


def _seconds(tag: Tag) -> float:
    if "time" in tag.attributes:
        if time := _TIME.fullmatch(tag.attributes["time"].strip().lower()):
            return float(time[1]) / (1000 if time[2] == "ms" else 1)
    elif tag.attributes.keys() <= {"strength"}:
        strength = tag.attributes.get("strength", "medium").lower()
        if strength in _STRENGTHS:
            return _STRENGTHS[strength]
    raise ValueError(f'<break> takes a time such as "500ms" or "2s", or a strength: {", ".join(_STRENGTHS)}.')


def _rate(value: str) -> float:
    rate = _RATES.get(value.lower(), 0.0)
    if found := _RATE.fullmatch(value):
        rate = float(found[1] + found[2]) / (100 if found[3] else 1) + bool(found[1])
    if not 0.25 <= rate <= 4:
        raise ValueError(f"rate must be from 25% to 400%, or one of {', '.join(_RATES)}.")
    return rate


def _phonemes(written: str, tag: Tag) -> tuple[tuple[str, ...], str]:
    """The pinyin or the IPA that a `<phoneme>` gives."""
    value, alphabet = _need(tag, "ph"), tag.attributes.get("alphabet", "").lower()
    if "pinyin" in alphabet or alphabet == "py" or (not alphabet and is_han(written[:1])):
        if pinyin := pinyin_for(written, value, "text"):
            return pinyin, ""
        raise ValueError(
            'Pinyin needs one syllable with its tone for each Han character, as in "huan2 qian2".'
        )
    if alphabet not in ("", "ipa"):
        raise ValueError("alphabet must be ipa or pinyin.")
    if not _IPA.fullmatch(value := value.strip("/[]")):
        raise ValueError("ph must be at most 200 characters of IPA, such as təˈmɑːtəʊ.")
    return (), value


def _possessive(ipa: str) -> str:
    return "ɪz" if ipa[-1] in "szʃʒʧʤ" else "s" if ipa[-1] in "ptkfθ" else "z"
