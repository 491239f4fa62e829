"""The changes of tone between neighbouring syllables: 一, 不, and third tones in a row."""

from collections.abc import Container, Iterable
from itertools import pairwise

import regex

from legato.engines.kokoro.mandarin.polyphones import Pronounced

#: 一 keeps its first tone where it names a place in an order, or is one digit among others.
_PLAIN_ONE = regex.compile(
    r"(?<=[第初零〇一二三四五六七八九十]|星期|礼拜|[零〇一二三四五六七八九十]点(?=一(?![刻点])))一"
    r"|(?<=月)一(?=[日号])|(?<=[百千万])一(?![百千万])"
    r"|一(?=[零〇一二三四五六七八九十月号]|[点][零一二三四五六七八九](?!十|[零一二三四五]?分)|楼|年级|等奖)"
)
#: Between a verb and its repeat, as in 看一看, the tone is lost.
_BETWEEN_REPEATS = regex.compile(r"(?<=(?<![一不])(\p{Han}))一(?=\1)")


def with_sandhi(pronounced: Pronounced, fixed: Container[int] = ()) -> list[str]:
    """The syllables as they are said. Those at the `fixed` places stay as they are."""
    text, words, written, light = pronounced
    said = [*written]
    last_in_word = {word.end - 1 for word in words if word.end - word.start > 1}
    for place, syllable in enumerate(written):
        if place in fixed or text[place] + syllable not in ("一yi1", "不bu4"):
            continue
        following = "".join(written[place + 1 : place + 2])
        if _BETWEEN_REPEATS.match(text, place):
            said[place] = syllable[:-1] + "5"
        elif text[place] == "不":
            said[place] = "bu2" if following.endswith("4") else syllable
        elif following and not _PLAIN_ONE.match(text, place) and not _ends_word(text, place, last_in_word):
            said[place] = "yi2" if following.endswith("4") or text[place + 1] == "个" else "yi4"

    def lighten(places: Iterable[int]) -> None:
        for place in places:
            if place not in fixed and said[place] and text[place] not in "一不":
                said[place] = said[place][:-1] + "5"

    def raise_before_third(place: int) -> None:
        if place not in fixed and [syllable[-1:] for syllable in said[place : place + 2]] == ["3", "3"]:
            said[place] = said[place][:-1] + "2"

    # 奶奶 and 椅子 keep their first tone, but in 小姐 the lost third tone still raises it.
    lighten(place for place in light if text[place] in (text[place - 1], "子"))
    # Inside words first: 我很好 and 展览馆 change both of their first two tones, but 买雨伞 only 雨.
    for word in words:
        for place in range(word.start, word.end - 1):
            raise_before_third(place)
    for word, following_word in pairwise(words):
        # Two longer words are two feet, and a speaker seldom joins those.
        if word.end - word.start == 1 or following_word.end - following_word.start == 1:
            raise_before_third(word.end - 1)
    lighten(light)
    return said


def _ends_word(text: str, place: int, last_in_word: set[int]) -> bool:
    """As in 统一 and 之一. In 这一 and 每一 it counts what follows."""
    return place in last_in_word and text[place - 1] not in "这那哪每另某同上下前后有"
