"""What a transcript's words mean for turn taking, in English and Chinese."""

import unicodedata

import regex
from rapidfuzz import fuzz

# A Han character counts as a word. Recognisers put sounds that are not words in brackets or stars.
_WORD = regex.compile(r"\p{Han}|[[\p{L}\p{M}\p{N}]--\p{Han}]+(?:'\p{L}+)?", regex.V1)
_SOUND = regex.compile(r"\[[^\]]*\]|\([^)]*\)|\*[^*]*\*")
_HAN = regex.compile(r"\p{Han}")

_TRAILS_OFF = regex.compile(r"(?r)(?:[,，、;；:：…—–-]|\.\.)\s*$")
# Recognisers end nearly everything with a full stop, so the last word says more than the mark.
_NEEDS_MORE = regex.compile(
    r"an?|the|my|your|our|their|its|and|but|or|nor|because|although|unless|whether|if|than|very"
    r"|i|i'm|i'd|i'll|i've|we're|you're|they're|it's|there's|let's|u+[mh]+|e+r+m*|h+m+"
)
# These can end a question ("Where are you from?"), but hardly a statement.
_NEEDS_MORE_UNLESS_ASKED = regex.compile(
    r"to|of|for|with|without|about|from|into|at|in|by|as|between|is|are|was|were|which|when|where|while"
)
_QUESTION_WORDS = frozenset({"what", "what's", "where", "where's", "who", "who's", "which", "how", "when"})
_WHOLE_ENDINGS = regex.compile(
    r"(?:^| )(?:(?:made|think|thinking) of"
    r"|(?:it|that|there|you|they|we|he|she) (?:is|are|was|were)"
    r"|(?:log|logged|sign|signed|check|come|came) in|(?:am|do|did|can) i|(?:plan|option|vitamin) a)$"
)
_CHINESE_NEEDS_MORE = regex.compile(
    r"(?:然[后後]|因[为為]|但是|可是|不[过過]|所以|而且|[并並]且|如果|[虽雖]然|或者|[还還][是有]|以及|就是|比如[说說]?"
    r"|例如|[关關][于於]|[对對][于於]|[为為]了|的[话話]|那[个個]|我想[要问問]?|我[觉覺]得|我[认認][为為]|[请請][问問]"
    r"|[帮幫]我|是一[个個]|首先|其次|(?<![暖温溫柔平饱飽])和|(?<![一车車])把|[跟被从從呃嗯]|(?<![不也正但])是(?<!^是))$"
)

_ASKS_FOR_TIME = regex.compile(
    r"(?:let me (?:think|see|check|look|remember)(?: about (?:it|that))?(?: for a (?:second|moment|minute))?"
    r"|let's see|(?:give me|just) (?:a|one) (?:sec|second|moment|minute)|one (?:sec|second|moment)"
    r"|how (?:do|can|should) i (?:say|put) (?:it|this))(?: please)?$"
    r"|(?:想 一 [下想]|想 想( 看)?|回 [忆憶] 一 下|我 看 (?:看|一 下)|怎 [么麼] [说說] 呢"
    r"|稍 等( 一 下)?)( [啊哈吧])?$"
)

_MURMUR = regex.compile(
    r"[mh]+|m+[aeu]?h+[aeu]?m*|h+[aeu]+[hm]*|[aeou]+[hm]+|[aeou]+h+[aeum]+h*|e+r+m*|ugh|coughs?|coughing"
    r"|[嗯恩哼唔哦噢喔啊呃额額咳哈]"
)
# A slow "mm-hm" comes back as any words that hum at the start and again later: "Emma Chen", "and many chem".
_HUMMED = regex.compile(r"[ae]n.*m|[ae]m.*[mn]|m [mh] ")
# A brief murmur comes back as a word with no hard consonant ("Wahoo", "Baja"), a syllable that ends in a hum,
# or the thanks that Whisper invents. Numbers are answers, however they sound.
_SOFT_WORDS = regex.compile(
    r"(?!one$|nine$)(?:[abehijlmnoruwy' ]+|[a-z]{1,3}m|thanks|thank you|[谢謝] [谢謝]"
    r"|(?![零一二两三四五六七八九十])\p{Han})"
)
#: Seconds under which a sound may be a murmur: if its one or two words are soft, and if its words hum.
_BRIEF, _LONGEST_MURMUR = 0.76, 1.2
_AGREEMENT = regex.compile(
    r"yes|yeah|yea|yep|yup|ok|okay|right|alright|sure|cool|nice|wow|true|i see|got it|all right|go on"
    r"|[对對好是行] ?[的啊呀]?|明 白"
)
_AGREEMENTS = regex.compile(rf"(?:(?:{_AGREEMENT.pattern})(?: |$)){{1,3}}")
_STOP = regex.compile(
    r"\b(?:stop+(?:ed)?|wait|no|hold|hang on|pause|quiet|enough|shut up|cancel|halt|alto|basta)\b"
    r"|停|等|[别別] [说說]|[闭閉] 嘴"
)
_OBJECTION = regex.compile(
    rf"{_STOP.pattern}|\b(?:nope|not|never|don't|wrong|but|actually|sorry|pardon|excuse|please|hey|hello|hi"
    r"|what|why|how|who|when|where|which|question|again|repeat|slow(?:er|ly)?|louder|faster|next|skip|back"
    r"|help|bye|goodbye|moment|second)\b|[不没沒错錯但吗嗎喂谁誰哪再慢够夠换換]|[什怎] [么麼]"
    r"|st[aou]"  # A "stop" that was heard badly.
    r"|[^\p{Latin}\p{Han}\p{Common}]"  # These lists know nothing of other scripts.
)

#: A reply has barely begun until more than this many of its words have been heard: about 2 s of speech.
_FIRST_WORDS = 6
#: How alike, out of 100, a transcript and a stretch of the reply must be. Echoes are heard badly.
_ALIKE = 80
#: The same for a few words, which are easily alike by chance.
_SAME = 90
#: An echo that a hold cut short is of the last few words.
_RECENT_WORDS = 8


def _words(text: str) -> list[str]:
    plain = unicodedata.normalize("NFKC", text).casefold().replace("’", "'")
    return _WORD.findall(_SOUND.sub(" ", plain))


def _length(words: list[str]) -> float:
    """Two Han characters say about as much as one English word."""
    return sum(0.5 if is_chinese(word) else 1 for word in words)


def has_words(text: str) -> bool:
    return _WORD.search(text) is not None


def is_chinese(text: str) -> bool:
    return _HAN.search(text) is not None


def asks(text: str) -> bool:
    return text.rstrip().endswith(("?", "？"))


def is_brief(text: str) -> bool:
    return _length(_words(text)) <= 2


def asks_for_time(text: str) -> bool:
    """Whether it ends with "let me think" or the like."""
    return _ASKS_FOR_TIME.search(" ".join(_words(text)[-12:])) is not None


def is_unfinished(text: str) -> bool:
    """Whether the speaker has plainly more to say."""
    words = _words(text)
    if not words:
        return False
    if _TRAILS_OFF.search(text) or asks_for_time(text):
        return True
    asked = asks(text)
    if is_chinese(words[-1]):
        return not asked and _CHINESE_NEEDS_MORE.search("".join(words[-6:])) is not None
    if _WHOLE_ENDINGS.search(" ".join(words[-3:])):
        return False
    if _NEEDS_MORE.fullmatch(words[-1]):
        return True
    stranded = asked and words[-1] != "of" and not _QUESTION_WORDS.isdisjoint(words)
    return not stranded and _NEEDS_MORE_UNLESS_ASKED.fullmatch(words[-1]) is not None


def is_objection(text: str) -> bool:
    """Whether the words stop, contradict or ask."""
    return _OBJECTION.search(" ".join(_words(text))) is not None


def has_barely_begun(said: str, unsaid: str) -> bool:
    """Whether so little of a reply has been heard that the user cannot be responding to it."""
    heard = _words(said)
    return not heard or (_length(heard) <= _FIRST_WORDS and not _ends_a_question(said, unsaid))


def _ends_a_question(said: str, unsaid: str) -> bool:
    return asks(said + unsaid) and len(_words(unsaid)) <= 2


def is_backchannel(text: str, said: str, unsaid: str, seconds: float) -> bool:
    """Whether words that were spoken over a reply, for this long, only show attention."""
    words = [word for word in _words(text) if not _MURMUR.fullmatch(word)]
    if not words:
        return True
    if _ends_a_question(said, unsaid):
        return False  # At the end of a question, even "yes" is its answer.
    if _AGREEMENTS.fullmatch(" ".join(words)):
        return True
    # As a reply begins, any other word is more likely the rest of the user's turn than a misheard murmur.
    if len(_words(said)) < 2 or is_objection(text):
        return False
    if _HUMMED.match(" ".join(_words(text))):
        return seconds < _LONGEST_MURMUR
    return seconds < _BRIEF and len(words) <= 2 and _SOFT_WORDS.fullmatch(" ".join(words)) is not None


def is_echo(text: str, said: str, unsaid: str, *, overlapped: bool) -> bool:
    """Whether a transcript repeats the reply. `overlapped`: it began while the reply was sounding.

    After "Tea or coffee?", "coffee" is an answer, so a few words are an echo only if they overlapped.
    """
    words, heard, ahead = _words(text), _words(said), _words(unsaid)
    length = _length(words)
    if length >= 4 or (length >= 3 and len(words) >= len(heard + ahead)):
        return _likeness(words, heard + ahead) >= _ALIKE
    if not overlapped or not words or _STOP.search(" ".join(words)):
        return False
    return _likeness(words, heard[-_RECENT_WORDS:] + ahead[:2]) >= _SAME


def _likeness(words: list[str], source: list[str]) -> float:
    part, whole = f" {' '.join(words)} ", f" {' '.join(source)} "
    # partial_ratio looks for the shorter in the longer, and a user who quotes the reply adds to it.
    compare = fuzz.partial_ratio if len(part) <= len(whole) else fuzz.ratio
    return float(compare(part, whole))
