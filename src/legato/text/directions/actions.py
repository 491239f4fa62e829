"""Tells a stage direction, such as `*waves*`, from emphasis and from an aside. In doubt, it is spoken."""

import re

from legato.text.boundaries import word_at
from legato.text.tape import Tape, is_han, is_latin
from legato.text.vocabulary import words

OPENERS = "*[(（【"
_CLOSERS = dict(zip(OPENERS, ["*", "]", ")）", ")）", "】"], strict=True))
_CONTENT = re.compile(r"[^*\[\]()（）【】\n]{0,200}")


def _verbs(stems: str) -> tuple[frozenset[str], frozenset[str]]:
    """The forms in -s, and those in -ing, among which are some that no one writes."""
    third = (
        re.sub("(?<=[^aeiou])y$", "ie", re.sub("(s|sh|ch|x|z|o)$", r"\1e", s)) + "s" for s in words(stems)
    )
    going = (form + "ing" for s in words(stems) for form in (s, s.removesuffix("e"), s + s[-1]))
    return frozenset(third), frozenset(going)


#: Sounds and gestures, which alone in brackets are hardly ever anything else.
_GESTURES, _GESTURING = _verbs("""applaud beam blink blush bow cackle cheer chortle chuckle clap cough cringe
    cry exhale facepalm fidget flinch frown gasp giggle glare grimace grin groan growl grumble grunt gulp
    hesitate hiccup hiss huff hug hum inhale laugh moan mumble murmur mutter nod pant pause pout purr scoff
    scowl scream shiver shout shrug shudder sigh sing smile smirk sneeze snicker sniff sniffle snore snort sob
    squeal squint stammer stutter swallow tremble wave weep wheeze whimper whisper whistle wince wink yawn
    yell""")
#: What a character may do, and a sentence may say as well.
_DEEDS, _DOING = _verbs("""adjust approach arch bite blow bounce breathe brush check clasp clear close cock
    cover crack cross curl dance drink drop drum eat enter exit flip fold freeze furrow gaze gesture give
    glance grab hand hide hold hop jump kiss kneel knock lean leave lick lift listen look lower narrow nudge
    offer open pace pat peek peer pick place point poke ponder pour pull push put raise reach roll rub run
    scratch set shake shift shuffle sip sit slam slide snap speak spin stand stare step straighten stretch
    stroke take tap think throw tilt tip toss tuck turn twirl wag wait walk widen wiggle wipe""")
#: How something is said, and sounds that are named: `[happy]`, `[long pause]`.
_MOODS = words("""happy sad angry excited calm nervous cheerful serious sarcastic surprised curious neutral
    confused scared afraid fearful disgusted annoyed tired sleepy shy playful thoughtful worried gentle warm
    friendly amused embarrassed proud disappointed frustrated mischievous joy sadness anger surprise fear
    laughter applause silence music pause beat sigh laugh gasp cough chuckle giggle smile grin wink nod shrug
    yawn groan sniff sob breath whisper inaudible""")
_QUALIFIERS = words("a long short brief deep soft big small heavy awkward dramatic very and tone voice")
_SUBJECTS = words("he she eyes ears tail face voice cheeks")
#: After one of these, the marked words are the subject of a sentence: "*Waves* are ...".
_PREDICATES = words("is are was were isn aren wasn means mean has have can refers of and or")
#: After one of these, a verb belongs to the sentence.
_LEADERS = words("""he she it who that which one the a an and or but not really just never always actually
    still also only even word verb say says of his her their my your its our""")
_STOPS = ".!?…。！？~～:：\"”“'’)）]」"
_PAUSES = ",;—–-，；"

_HAN_PARTICLES = "吧呢啊呀啦了嘛哦喔吗嗎好嗯唉哈的你我"
_HAN_GESTURES = (
    "[叹嘆歎](?:了)?(?:一)?(?:口)?[气氣息]|笑|哭|[点點摇搖歪低抬挠撓扭转轉回](?:了)?.?[头頭]|[挥揮摆擺招摊攤拍]了?.?手|[耸聳]了?.?肩"
    "|[皱皺挑]了?.?眉|眨|[脸臉][红紅]|咳|沉默|停[顿頓]|鼓掌|哈欠|清了?清?嗓|深呼吸|[小低轻輕大][声聲]|哽咽|抽泣|鞠躬"
)
_HAN_GESTURE = re.compile(
    f"[^的]{{0,3}}(?:{_HAN_GESTURES})(?:[着著了道说說声聲]|一下|一[声聲]|片刻|眼睛?|嗽|泣|.?笑)?"
)
_HAN_ACTION = re.compile(
    f"{_HAN_GESTURES}|(.)了?\\1.{{0,3}}[眼头頭手肩脸臉嘴发髮鼻背]|[揉摸抱搂瞪瞥凑捂撅嘟噘愣抿咬眯蹭戳拽]|伸了?个?懒腰|伸出?手|[转轉起俯侧]过?身"
    "|[看望][着著向了]|[递遞端拿举舉放坐站躺靠走跑][给給起下过過到近在来來]|[喝吸]了?一?口|[语語][气氣]|眼神|目光|嘴角|思考|想了想"
    "|^.{0,3}(?:[开開]心|高[兴興]|[难難][过過]|[伤傷]心|生[气氣]|[惊驚][讶訝喜]|害羞|[兴興][奋奮]|[温溫]柔|[无無]奈|疑惑|得意"
    "|委屈|[紧緊][张張]|[认認]真|[严嚴][肃肅]|平[静靜]|[尴尷]尬|撒[娇嬌]|[愤憤]怒|悲[伤傷])(?:地.*)?$"
)
#: How an aside begins, or words that address the listener.
_HAN_ASIDE = re.compile(
    "^(?:即|也|就是|例|比如|如|[注註]|包|[详詳参參]?[见見]|又|或|含|不|[别別]|可|需|[约約]|指|原|俗|[简簡]|其|但|因|仅|建[议議]|[记記]得|最好)"
    "|[请請是等]|[0-9A-Za-z:：]"
)


def action_end(source: Tape, index: int, before: str) -> int | None:
    """The end of the stage direction that opens at `index`. `before` is the prose of the line so far."""
    opener, first = source.text[index], source.at(index + 1)
    previous = source.before(index, 1)
    if is_latin(previous) or previous == "\\" or previous + opener in ("![", "**"):
        return None
    # The first word rules out most emphasis, which then need not wait for its end.
    if not (is_han(first) or (is_latin(first) and _may_begin(word_at(source, index + 1)))):
        return None
    content = source.run(_CONTENT, index + 1)
    end = index + 2 + len(content)
    if not source.is_in(_CLOSERS[opener], end - 1) or source.is_in("(" if opener == "[" else "", end):
        return None
    before = before.rstrip()
    apart = (
        not before
        or before[-1] in _STOPS
        or (before[-1] >= "☀" and not before[-1].isalnum() and before[-1] not in "，、；")
    )
    if is_han(first):
        found = _is_han_action(source, content, end, opener, apart, before)
    elif opener == "*":
        found = _is_starred_action(source, content, end, apart, before)
    else:
        found = _is_bracketed_action(content, apart, opener == "[")
    return end if found else None


def _may_begin(word: str) -> bool:
    lower = word.lower()
    return lower.endswith(("s", "ly", "ing")) or lower in _MOODS or lower in _QUALIFIERS or lower in _SUBJECTS


def _head(content: str) -> tuple[str, list[str]]:
    """The word that says what is done, and all the words."""
    parts = re.findall(r"[\w'’]+", content.lower())
    heads = (part for part in parts if not part.endswith("ly") and part not in _SUBJECTS)
    return next(heads, ""), parts


def _names_mood(parts: list[str]) -> bool:
    rest = [part for part in parts if part not in _QUALIFIERS and not part.endswith("ly")]
    return bool(rest) and all(part in _MOODS or part in _GESTURING for part in rest)


def _is_bracketed_action(content: str, apart: bool, square: bool) -> bool:
    head, parts = _head(content)
    if any(map(str.isdigit, content)) or _PREDICATES.intersection(parts[1:2]) - {"and"}:
        return False
    if head in _GESTURES or head in _GESTURING:
        # Within a sentence, a form in -ing names something: "the reflex (yawning)".
        return square or apart or (head in _GESTURES and len(parts) <= 2 - (not parts[-1].endswith("ly")))
    if square:
        manner = apart and not head
        return manner or _names_mood(parts) or (len(parts) > 1 and (head in _DEEDS or head in _DOING))
    # Round brackets hold most asides: "(takes ten minutes)", "(opens a new tab)".
    return apart and (_names_mood(parts) or " ".join(parts) in ("clears throat", "takes a deep breath"))


def _is_starred_action(source: Tape, content: str, end: int, apart: bool, before: str) -> bool:
    head, parts = _head(content)
    start = source.after_space(end)
    following = source.at(start)
    next_word = word_at(source, start)
    if content[-1] == " " or next_word in _PREDICATES or _PREDICATES.intersection(parts[1:2]) - {"and"}:
        return False
    gesture = head in _GESTURES
    ends_line = following in "\n\r"
    sentence_follows = (
        ends_line or following.isupper() or not (following.isalnum() or following in ".,;:!?—–-")
    )
    if not apart:
        if before[-1] in _PAUSES:
            return (gesture or (head in _DEEDS and len(parts) > 1)) and following not in ".,;!?"
        leads = re.findall(r"[\w'’]*$", before.lower()[-20:])[0] in _LEADERS
        return (gesture or (head in _DEEDS and len(parts) > 1)) and not leads and sentence_follows
    if gesture and (content[0].islower() or len(parts) > 1):
        return following != ":"
    if gesture or head in _DEEDS:
        return sentence_follows or (content[0].islower() and len(parts) > 1)
    if head in _GESTURING or head in _DOING or (_names_mood(parts) and content[0].islower()):
        return sentence_follows and (head not in _DOING or content[0].islower())
    # No list has every verb. A sentence would have begun with a capital.
    unlisted = content[0].islower() and len(parts) > 1 and re.fullmatch(r"[a-z]{2,}[^isuya'’]s", head)
    return bool(unlisted) and sentence_follows


def _is_han_action(source: Tape, content: str, end: int, opener: str, apart: bool, before: str) -> bool:
    if len(content) > 60 or _HAN_ASIDE.search(content):
        return False
    if opener == "*" and not apart and source.at(end) not in " \n\r":
        return False
    # In the middle of a clause it explains the word before, and a symptom may do so at its end too.
    follows_word = opener in "(（" and not apart and before[-1] not in _PAUSES + _HAN_PARTICLES
    if follows_word and (is_han(source.at(end)) or "咳嗽" in content):
        return False
    if _HAN_GESTURE.fullmatch(content):
        return True
    return (apart or before[-1] in _PAUSES) and _HAN_ACTION.search(content) is not None
