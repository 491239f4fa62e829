"""Recognises markup within a line: tags, entities, links and citations. No rule changes state."""

import re
from dataclasses import dataclass
from html.entities import html5

from legato.text.tape import CELL, LINE, PARAGRAPH, Choices, Tape, is_latin
from legato.text.vocabulary import words


@dataclass(frozen=True, slots=True)
class InlineMarkup:
    end: int
    #: The text that replaces the markup.
    text: str = ""
    #: The string up to which nothing is spoken.
    hides_until: str = ""


_HIDDEN = words("think thinking thought reasoning script style")
_CALLS = words("tool_call tool_calls tool_use tool_response tool_result function_call function_calls invoke")
_TAGS = (
    dict.fromkeys(
        words("""a abbr b big cite code del em font i ins kbd mark q s samp small span strike strong tt u var
        wbr time label emphasis prosody say-as"""),
        "",
    )
    | dict.fromkeys(words("img input button sub sup source video audio meta link svg path speak"), " ")
    | dict.fromkeys(words("td th break"), CELL)
    | dict.fromkeys(words("br li tr dt dd div summary caption figcaption option title"), LINE)
    | dict.fromkeys(
        words("""p h1 h2 h3 h4 h5 h6 hr ul ol dl table thead tbody tfoot blockquote pre details section
    article header footer nav main aside figure form center html head body"""),
        PARAGRAPH,
    )
)
#: Before these words, a tag is being mentioned rather than used: "the <br> tag".
_MENTIONS = Choices([" tag", " tags", " element", " elements", "标签", " 标签", "元素", " 元素"])
#: So it is after one of these, if it stands apart like a word.
_NAMING = re.compile(
    r"\b(?:the|an?|tags?|elements?|in|inside|within|into|with|use|using|and|or|of|like) $", re.I
)
_BARE_ATTRIBUTES = words("open controls disabled checked hidden required selected html")

_NAME = re.compile(r"[\w:-]{0,32}", re.ASCII)
_ATTRIBUTES = re.compile(r"[^<>]{0,1000}")
_VALUE = re.compile(r"[\w.#+-]{0,32}", re.ASCII)
_ENTITY = re.compile(r"[#\w]{0,32}", re.ASCII)
_NUMERIC_ENTITY = re.compile(r"#([0-9]{1,7})|#[xX]([0-9a-fA-F]{1,6})")
_TARGET = re.compile(r"[^\s()]{0,2000}")
_TITLE = re.compile(r"[^)\n]{0,200}")
_CITED = re.compile(r"[\d, –-]{0,24}")
_LABEL = re.compile(r"[^\]】\n]{0,40}")
#: After these, brackets hold an index, a list or an interval. The second kind also come before a citation.
_BEFORE_DATA = re.compile(
    r"(?:\b(?:[a-zA-Z]|arr|array|list|nums|items|args|argv)|[=∈] ?|区间|数组|列表"
    r"|\b(?:interval|list|array|vector|returns?|prints|input|output):? )$"
)
_BEFORE_LIST = re.compile(
    r"(?:[在为是于域] ?|\b(?:is|are|be|of|to|on|over|and|or|the|range|gives|becomes|result|like|with):? )$"
)
_SOURCE_NAME = re.compile(r"[\w./-]{0,60}")
_SOURCE = re.compile(
    r"(?i)(?:doc|document|source|src|ref|cite|citation|chunk|来源|文档|资料|参考|引用)"
    r"|.*\.(?:pdf|docx?|md|txt|html)$"
)
_CITATION = re.compile(
    r"(?i)[^\W\d]+[ :_-]*\d[\w ,:-]*|(?:source|来源)[:：].*|citation needed|"
    r"\S+\.(?:pdf|docx?|md|txt|html)\b.*"
)
_PARAMETERS = re.compile(r"[0-9;?]{0,32}")
_EMOJI_NAME = re.compile(r"[a-z0-9_]{0,32}")
#: How far a tag in mid-sentence may be from its closing tag and still hide what is between them.
_ASIDE = 2000


def tag(source: Tape, index: int, mid_sentence: bool) -> InlineMarkup | None:
    if source.has("<!--", index):
        return _hidden(source, index + 4, "-->", doubtful=True) or InlineMarkup(index + 4, " ")
    if source.has("<|", index):
        bar = index + 2 + len(source.run(_NAME, index + 2))
        return InlineMarkup(bar + 2, " ") if source.has("|>", bar) else None
    for written, raised in (("<sup>2</sup>", "²"), ("<sup>3</sup>", "³")):
        if source.has(written, index):
            return InlineMarkup(index + len(written), raised)
    closing = source.is_in("/!", index + 1)
    start = index + 1 + closing
    if not is_latin(source.at(start)):
        return None
    name = source.run(_NAME, start)
    if name == "function" and source.at(start + len(name)) == "=":  # Llama's form of a tool call.
        return InlineMarkup(start, " ", "</function>")
    end = _tag_end(source, start + len(name))
    if end is None:
        return None
    bare = end == start + len(name) + 1
    if name in _CALLS and not closing and source.text[end - 2] != "/":
        called = not mid_sentence or source.is_in("{[<\n", source.after_space(end))
        return InlineMarkup(end, " ", f"</{name}>") if called else None
    if bare and mid_sentence and not closing and source.longest(_MENTIONS, end):
        return None
    if (
        bare
        and name not in _HIDDEN
        and _NAMING.search(source.before(index, 10))
        and source.is_in(" .,;:?", end)
    ):
        return None
    if name.lower() in _HIDDEN:
        if closing or source.text[end - 2] == "/":
            return InlineMarkup(end, " ")
        return _hidden(source, end, f"</{name}>", doubtful=mid_sentence)
    if name.lower() in _TAGS and not (len(name) == 1 and name.isupper() and mid_sentence):
        return InlineMarkup(end, _TAGS[name.lower()])
    # In `List<String>` or `replace <name> with`, the name is a word of the sentence.
    return None if bare and not closing and (mid_sentence or not name.islower()) else InlineMarkup(end, " ")


def _tag_end(source: Tape, index: int) -> int | None:
    start = source.after_space(index)
    if source.has("/>", start):
        return start + 2
    if source.at(start) == ">":
        return start + 1
    if source.at(index) == "=":  # <pitch=2>
        end = index + 1 + len(source.run(_VALUE, index + 1))
        return end + 1 if end > index + 1 and source.at(end) == ">" else None
    attribute = source.run(_NAME, start)
    if start == index or not (attribute in _BARE_ATTRIBUTES or source.at(start + len(attribute)) == "="):
        return None
    end = start + len(source.run(_ATTRIBUTES, start))
    return end + 1 if source.at(end) == ">" else None


def _hidden(source: Tape, index: int, closer: str, doubtful: bool) -> InlineMarkup | None:
    """A block that is not spoken. A `doubtful` tag may be a mere mention, so it must close soon."""
    if doubtful and source.text.find(closer, index, index + _ASIDE) < 0:
        source.at(index + _ASIDE)  # Wait until it is too late for the closing tag.
        return None
    return InlineMarkup(index, " ", closer)


def entity(source: Tape, index: int) -> InlineMarkup | None:
    name = source.run(_ENTITY, index + 1)
    end = index + 1 + len(name)
    if source.at(end) != ";":
        return None
    if number := _NUMERIC_ENTITY.fullmatch(name):
        code = int(number[1]) if number[1] else int(number[2], 16)
        text = chr(code) if code < 0x110000 else " "
    elif (text := html5.get(name + ";", "")) == "":
        return None
    return InlineMarkup(end + 1, text if text.isprintable() else " ")


def decoration(source: Tape, index: int) -> InlineMarkup | None:
    """An emoji's name, as in `:tada:`, or the edge of `==highlighted==` text."""
    previous = source.before(index, 1)
    if source.text[index] == "=":
        if previous == "=" or source.at(index + 1) != "=":
            return None
        following = source.at(index + 2)
        one_sided = previous.isalnum() != following.isalnum()
        return InlineMarkup(index + 2) if one_sided and following not in ("=", "-", '"', "'") else None
    if previous.strip() or not source.at(index + 1).islower():
        return None
    end = index + 1 + len(source.run(_EMOJI_NAME, index + 1))
    return InlineMarkup(end + 1) if source.at(end) == ":" else None


def terminal_escape(source: Tape, index: int) -> InlineMarkup:
    """A colour or cursor code, which a program's output brings through a pipe."""
    if source.at(index + 1) != "[":
        return InlineMarkup(index + 1)
    end = index + 2 + len(source.run(_PARAMETERS, index + 2))
    return InlineMarkup(end + is_latin(source.at(end)))


def opening_bracket(source: Tape, index: int, line_is_empty: bool) -> InlineMarkup:
    """Citations, footnote marks and task boxes are dropped whole. Other brackets keep their words."""
    if source.at(index + 1) == "^" or source.has("citation:", index + 1):
        end = index + 1 + len(source.run(_LABEL, index + 1))
        if source.at(end) == "]":
            return InlineMarkup(end + 1 + (line_is_empty and source.at(end + 1) == ":"))
    if line_is_empty and source.is_in(" xX", index + 1) and source.at(index + 2) == "]":
        return InlineMarkup(index + 3)
    cited = source.run(_CITED, index + 1)
    previous = source.before(index, 1)
    behind = source.before(index, 16)
    if line_is_empty or _BEFORE_DATA.search(behind) or ("," in cited and _BEFORE_LIST.search(behind)):
        return InlineMarkup(index + 1, " " if previous.isalnum() else "")
    if not cited and not _BEFORE_LIST.search(behind) and (end := _source_end(source, index + 1)):
        return InlineMarkup(end)
    end = index + 1 + len(cited)
    if cited[:1].isdigit() and cited[0] != "0" and source.at(end) == "]":
        if source.at(end + 1) == "(":
            return closing_bracket(source, end) if len(cited) < 3 else InlineMarkup(index + 1)
        numbers = [int(number) for number in re.findall(r"\d+", cited)]
        if not previous.isspace() or (numbers == sorted(set(numbers)) and numbers[-1] < 100):
            return InlineMarkup(end + 1)
    return InlineMarkup(index + 1, " " if previous.isalnum() else "")


def _source_end(source: Tape, index: int) -> int:
    """The end of a label such as `[doc2]` or `[handbook.pdf#page=12]`, or 0."""
    end = index + len(source.run(_SOURCE_NAME, index))
    if not _SOURCE.match(source.text, index, end):
        return 0
    label = source.run(_LABEL, end)
    end += len(label)
    cites = (
        _CITATION.fullmatch(source.text, index, end) and source.at(end) == "]" and source.at(end + 1) != "("
    )
    return end + 1 if cites else 0


def front_matter(source: Tape, index: int) -> InlineMarkup | None:
    """YAML between two rules, at the very start of a text."""
    if not source.has("---", index):
        return None
    start = index + 3 + (source.at(index + 3) == "\r")
    if (
        source.at(start) != "\n"
        or not (key := source.run(_NAME, start + 1)).endswith(":")
        or not key.islower()
    ):
        return None
    return _hidden(source, start, "\n---", doubtful=True)


def source_note(source: Tape, index: int) -> InlineMarkup | None:
    """A citation of the form 【4:0†source】, or 【1】 after a word."""
    if not source.is_digit(index + 1):
        return None
    label = source.run(_LABEL, index + 1)
    end = index + 1 + len(label)
    cites = "†" in label or (label.isdigit() and len(label) < 3 and source.before(index, 1).isalnum())
    return InlineMarkup(end + 1) if cites and source.at(end) == "】" else None


def closing_bracket(source: Tape, index: int) -> InlineMarkup:
    """The end of a link's text, with its target."""
    end = index + 2
    if source.at(index + 1) == "[":
        label = source.run(_NAME, end)
        if source.at(end + len(label)) == "]":
            return InlineMarkup(end + len(label) + 1)
    if source.at(index + 1) != "(":
        return InlineMarkup(index + 1, " " if is_latin(source.at(index + 1)) else "")
    target = source.run(_TARGET, end)
    end += len(target)
    if source.at(end) == "(":
        end += 1 + len(source.run(_TARGET, end + 1))
        end += source.at(end) == ")"
        end += len(source.run(_TARGET, end))
    if source.at(end) == " " and source.is_in("\"'", end + 1):
        end += len(source.run(_TITLE, end))
    if source.at(end) == ")":
        return InlineMarkup(end + 1)
    return InlineMarkup(end if "://" in target else index + 1)


def backslash(source: Tape, index: int) -> InlineMarkup | None:
    """A Markdown escape. Before a letter, a backslash is itself."""
    following = source.at(index + 1)
    if following and following in "$%&.!-+#_":
        return InlineMarkup(index + 2, following)
    if following and following in "()[]{},;\\*`|~<>":
        return InlineMarkup(index + 2, " ")
    return None if following.isalnum() else InlineMarkup(index + 1, " ")
