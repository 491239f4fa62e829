"""The readings of characters and of words, from pypinyin's tables and CC-CEDICT."""

import functools
from collections.abc import Mapping
from itertools import chain
from typing import NamedTuple

from legato.text.pinyin import numbered
from legato.text.vocabulary import table

#: Everyday words that both dictionaries lack or have wrong. These overrule all else.
_CERTAIN = table("""调低=tiao2 di1; 调高=tiao2 gao1; 调大=tiao2 da4; 调小=tiao2 xiao3; 调亮=tiao2 liang4
    调暗=tiao2 an4; 调快=tiao2 kuai4; 调慢=tiao2 man4; 调成=tiao2 cheng2; 调好=tiao2 hao3; 调为=tiao2 wei2
    下调=xia4 tiao2; 上调=shang4 tiao2; 调用=diao4 yong4; 调参=tiao2 can1; 调优=tiao2 you1
    重试=chong2 shi4; 重启=chong2 qi3; 重置=chong2 zhi4; 重装=chong2 zhuang1; 重连=chong2 lian2
    重发=chong2 fa1; 重做=chong2 zuo4; 重写=chong2 xie3; 重来=chong2 lai2; 重拨=chong2 bo1; 重点=zhong4 dian3
    还钱=huan2 qian2; 还款=huan2 kuan3; 还给=huan2 gei3; 还书=huan2 shu1; 还车=huan2 che1; 还清=huan2 qing1
    闵行=min3 hang2; 换行=huan4 hang2; 命令行=ming4 ling4 hang2; 行数=hang2 shu4; 行号=hang2 hao4
    开户行=kai1 hu4 hang2; 跨行=kua4 hang2; 招行=zhao1 hang2; 工行=gong1 hang2; 建行=jian4 hang2
    时长=shi2 chang2; 长按=chang2 an4; 弹窗=tan2 chuang1; 没空=mei2 kong4; 有空=you3 kong4
    当天=dang4 tian1; 当晚=dang4 wan3; 倔强=jue2 jiang4; 折腾=zhe1 teng5; 作坊=zuo1 fang5; 上当=shang4 dang4
    宁愿=ning4 yuan4; 宁可=ning4 ke3; 缘分=yuan2 fen4; 部分=bu4 fen4; 盐分=yan2 fen4; 结果=jie2 guo3
    卡住=qia3 zhu4; 中毒=zhong4 du2; 种田=zhong4 tian2; 着实=zhuo2 shi2; 身着=shen1 zhuo2; 参差=cen1 ci1
    值得=zhi2 de2; 大都=da4 dou1; 阿胶=e1 jiao1; 用处=yong4 chu4
    划船=hua2 chuan2; 反差=fan3 cha1; 当作=dang4 zuo4; 猜中=cai1 zhong4
    阆中=lang4 zhong1; 黄陂=huang2 pi2; 湮灭=yan1 mie4; 拖拽=tuo1 zhuai4; 塞尔维亚=sai4 er3 wei2 ya4""")
_LONGEST = 4
_numbered = functools.cache(numbered)


class Listed(NamedTuple):
    """What the dictionaries say of one character in a word."""

    #: A reading stands here once for each dictionary that gives it.
    readings: list[str]
    #: Whether they have the whole word, and not only a part of it.
    whole: bool = False
    certain: bool = False
    #: Whether one of them gives it the neutral tone, and no other.
    light: bool = False


class Lexicon:
    def __init__(self) -> None:
        from pypinyin.constants import PHRASES_DICT, PINYIN_DICT
        from pypinyin_dict.phrase_pinyin_data import cc_cedict

        self._characters: Mapping[int, str] = PINYIN_DICT
        self._dictionaries: list[Mapping[str, list[list[str]]]] = [PHRASES_DICT, cc_cedict.phrases_dict]

    def readings(self, character: str) -> list[str]:
        """The most common first."""
        return [_numbered(name) for name in self._characters.get(ord(character), "").split(",") if name]

    def look_up(self, text: str, place: int, start: int, end: int) -> Listed:
        """The character at `place`, by the word from `start` to `end` or else by its longest known part."""
        parts = [(text[first:last], place - first) for first, last in _spans_around(place, start, end)]
        for part, index in parts:
            if part in _CERTAIN:
                return Listed([_CERTAIN[part].split()[index]], certain=True)
        for part, index in parts:
            found = (dictionary.get(part, ()) for dictionary in self._dictionaries)
            if entries := [[*map(_numbered, entry[index])] for entry in found if len(entry) == len(part)]:
                light = index > 0 and any(len(names) == 1 and names[0].endswith("5") for names in entries)
                return Listed([*chain(*entries)], whole=len(part) == end - start, light=light)
        return Listed([])


def _spans_around(place: int, start: int, end: int) -> list[tuple[int, int]]:
    inner = [
        (first, first + length)
        for length in range(min(_LONGEST, end - start - 1), 1, -1)
        for first in range(max(start, place - length + 1), min(place, end - length) + 1)
    ]
    return [(start, end), *inner] if end - start > 1 else []
