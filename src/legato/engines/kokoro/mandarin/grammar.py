"""Readings that follow from grammar, for polyphones that the dictionaries do not settle.

The network learnt from an encyclopedia, and so knows little of how these are used in talk.
"""

from typing import NamedTuple

import regex

from legato.text.vocabulary import table

_NUMBER = "[零一二两三四五六七八九十百千万几半0-9]"
_START = r"(?:^|\P{Han})"
_END = r"(?:\p{P}|$)"
_PERSON = "[我你您他她它们咱谁]"

#: A character, its reading, what comes just before it, and what comes just after. The first match wins.
_RULES = [
    ("得", "de2", "", f"[了到奖知以]|{_NUMBER}+[分票]"),
    ("得", "dei3", f"{_START}|{_PERSON}|[还就都也可总必非又才先]|[今明后每]天|现在|可能|是不是", r"\p{Han}"),
    ("还", "huan2", "", f"[钱款债贷账清]|不[了起上]|[了吗吧呢]|{_PERSON}{_END}|\\p{{P}}"),
    ("还", "hai2", "", "[是有要在会能没不可得]"),
    (
        "行",
        "hang2",
        f"第{_NUMBER}+|[二两三四五六七八九十百千几每0-9]|[上下这那后]一",
        "(?![人为动政程驶走李星])",
    ),
    ("行", "hang2", "", "代码|文字|字|数据"),
    ("行", "xing2", f"{_START}|[就也都还不才真]", ""),
    ("只", "zhi1", f"{_NUMBER}|[每哪]", "(?![是有要能会好])"),
    ("只", "zhi1", "[这那]", "(?![是有要能会好不需])"),
    ("长", "zhang3", "", "[得着了出满胖]|不[大高]"),
    ("长", "chang2", "[很太多最更较么真够不米寸尺]|非常|特别|比较", "(?![大高])"),
    ("种", "zhong3", f"{_NUMBER}|[这那哪每各某多此该]", ""),
    ("种", "zhong4", "", f"[了着过下树花菜田地]|{_NUMBER}+[棵株盆亩]"),
    ("为", "wei4", "", f"{_PERSON}|[啥此]|大家"),
    ("为", "wei4", "已经|正在|[在来去想要愿]", ""),
    ("哦", "o5", r"\p{Han}", _END),
    ("喔", "o5", r"\p{Han}", _END),
    ("呗", "bei5", r"\p{Han}", _END),
    ("啦", "la5", r"[^\P{Han}啦]", _END),
    ("卡", "qia3", "", "在"),
    ("了", "liao3", r"\p{Han}不|[受吃做去走来管帮]得", "(?!解)"),
    ("着", "zhao2", "[睡找够猜摸用买见][不得]|没睡", ""),
    ("中", "zhong4", "[猜射击]", ""),
    ("中", "zhong4", "", f"了(?:[大头]?奖|彩票|毒|{_NUMBER}+等奖)"),
    ("教", "jiao1", "", f"{_PERSON}|[了过]|孩子|大家"),
    ("调", "tiao2", "(?:音量|声音|温度|亮度|闹钟|空调|速度).{0,3}", "[到至得回了一]"),
    ("重", "chong2", "", "[说读放播打输选开算]"),
    ("数", "shu3", "", f"[一了]?数|到{_NUMBER}|一下"),
    ("数", "shu3", "数[一了]?", ""),
    ("干", "gan4", "", "[什啥嘛吗活完]|得|不[了完]"),
    ("干", "gan1", "[很太晒吹擦烘晾抽]", ""),
    ("倒", "dao4", "", "[杯水茶酒进入掉]|垃圾|一[杯点些]"),
    ("背", "bei1", "", "[着起]"),
    ("塞", "sai1", "", "[进入给满到在了]"),
    ("藏", "cang2", "", "[了在着起好到哪]"),
    ("差", "cha4", "[很太真还更最不较]|非常|有点", ""),
    ("空", "kong4", "[有没抽]", f"[吗了的再就]|{_END}"),
    ("量", "liang2", "", "一[下量]|体温|血压|尺寸"),
    ("弹", "tan2", "", "[得了一琴]|钢琴|吉他"),
    ("应", "ying1", "[不也还更就都本]", ""),
    ("没", "mei2", "(?<![淹沉埋覆吞湮隐出])", "(?![入收落])"),
]
#: How these are nearly always read as words by themselves.
_ALONE = table("还=hai2; 没=mei2; 更=geng4; 应=ying1; 好=hao3; 都=dou1; 抡=lun1; 挑=tiao1")
_PATTERNS: dict[str, list[tuple[str, regex.Pattern[str]]]] = {}
for _character, _reading, _before, _after in _RULES:
    _PATTERNS.setdefault(_character, []).append((_reading, regex.compile(f"(?<={_before}).(?:{_after})")))


class TaggedWord(NamedTuple):
    start: int
    end: int
    #: jieba's part of speech: `n...` for nouns, `v...` for verbs, `a...` for adjectives, `x` for signs.
    tag: str


def reading_by_grammar(
    text: str, place: int, words: list[TaggedWord], index: int, *, in_word: bool
) -> str | None:
    """`words[index]` holds the character at `place`. `in_word`: a dictionary has a word that holds it."""
    character = text[place]
    for reading, pattern in _PATTERNS.get(character, ()):
        if pattern.match(text, place):
            return reading
    if in_word:
        return None
    word = words[index]
    if word.end - word.start == 1 and character in _ALONE:
        return _ALONE[character]
    before = words[index - 1] if index and word.start == place else word
    goes_on = place + 1 == len(text) or text[place + 1].isalpha()
    if character == "得" and goes_on:
        # After a noun it can only be "must"; after a verb it brings in the result.
        after_noun = before is not word and before.tag in ("n", "t") and before.end - before.start > 1
        return "dei3" if after_noun else "de5"
    if character == "地" and goes_on and before is not word and before.end - before.start > 1:
        following = words[index + 1].tag if index + 1 < len(words) else "v"
        describes = before.tag[0] in "adzil" or following[0] in "vp"
        return (
            "de5"
            if describes and before.tag not in ("ns", "r", "m", "f", "s") and following != "uj"
            else None
        )
    return None
