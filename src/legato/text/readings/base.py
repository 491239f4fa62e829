"""The result of a rule: what to say for a stretch of text, and where that stretch ends."""

from typing import NamedTuple

from legato.text.tape import is_wide

#: In a list of readings, one that ends with this is followed by a pause.
PAUSE = ","


class Reading(NamedTuple):
    end: int
    #: Empty for something that is passed over in silence.
    spoken: str
    #: The last character is an abbreviation's dot that also ends the sentence.
    stops: bool = False
    #: The syllable for each character of `spoken`, if the user has given them.
    pinyin: tuple[str, ...] = ()
    #: How `spoken` sounds, where its spelling does not tell.
    ipa: str = ""


def joined(parts: list[Reading], start: int, end: int) -> list[Reading]:
    """Make words whose sources follow one another. A part with no source of its own joins a neighbour."""
    words: list[Reading] = []
    waiting = ""
    for part in parts:
        reached = words[-1].end if words else start
        if part.spoken == PAUSE:
            if waiting:
                waiting = _join(waiting, PAUSE)
            elif words:
                words[-1] = Reading(max(reached, part.end), _join(words[-1].spoken, PAUSE))
        elif part.end > reached and part.spoken:
            words.append(Reading(part.end, _join(waiting, part.spoken)))
            waiting = ""
        elif words and not waiting and (part.end or not part.spoken or is_wide(part.spoken[0])):
            words[-1] = Reading(max(reached, part.end), _join(words[-1].spoken, part.spoken))
        else:
            waiting = _join(waiting, part.spoken)
    if waiting:
        last = words.pop().spoken if words else ""
        words.append(Reading(end, _join(last, waiting)))
    if words:
        words[-1] = Reading(words[-1].end, words[-1].spoken.removesuffix(PAUSE))
    return words


def _join(first: str, second: str) -> str:
    if second == PAUSE:
        return first.removesuffix(PAUSE) + PAUSE
    return first + " " * bool(first and second and not (is_wide(first[-1]) and is_wide(second[0]))) + second
