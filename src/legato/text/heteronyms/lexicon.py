"""The heteronyms that are settled, their two sounds, and the words that go with each."""

from typing import NamedTuple

from legato.text.vocabulary import words


class Heteronym(NamedTuple):
    #: American IPA as eSpeak writes it. `verb` is the verb's sound or, if both are nouns, the second one.
    noun: str
    verb: str
    #: The score before any word is looked at. Over zero means `verb`.
    lean: float
    #: `n`: a noun or a verb. `a`: an adjective or a verb. `s`: a plural or a verb. `-`: only cues tell.
    kind: str


# The word, its kind, its lean, and its sounds. `n` also gives the word with -s, where that is regular.
_ENTRIES = """
abstract a -3 ˈæbstɹækt ɐbstɹˈækt; abuse n -2 ɐbjˈuːs ɐbjˈuːz; advocate n -1.5 ˈædvəkət ˈædvəkˌeɪt
affiliate n -3 ɐfˈɪliət ɐfˈɪliˌeɪt; aggregate n -2 ˈæɡɹɪɡət ˈæɡɹɪɡˌeɪt; alternate a -2 ˈɔːltɚnət ˈɔːltɚnˌeɪt
appropriate a -4 ɐpɹˈoʊpɹiət ɐpɹˈoʊpɹiˌeɪt; approximate a -2 ɐpɹˈɑːksɪmət ɐpɹˈɑːksɪmˌeɪt
articulate a 0 ɑːɹtˈɪkjʊlət ɑːɹtˈɪkjʊlˌeɪt; associate n -1 ɐsˈoʊsiət ɐsˈoʊsiˌeɪt
attribute n -0.5 ˈætɹɪbjˌuːt ɐtɹˈɪbjuːt; close a -1 klˈoʊs klˈoʊz; compound n -3 kˈɑːmpaʊnd kəmpˈaʊnd
conduct n 0 kˈɑːndʌkt kəndˈʌkt; conflict n -2 kˈɑːnflɪkt kənflˈɪkt; console n -3 kˈɑːnsoʊl kənsˈoʊl
construct n 2 kˈɑːnstɹʌkt kənstɹˈʌkt; contest n -2 kˈɑːntɛst kəntˈɛst; contract n -3 kˈɑːntɹækt kəntɹˈækt
contrast n -2 kˈɑːntɹæst kəntɹˈæst; converse a -1 kˈɑːnvɜːs kənvˈɜːs; convert n 2 kˈɑːnvɜːt kənvˈɜːt
convict n -2 kˈɑːnvɪkt kənvˈɪkt; coordinate n 0 koʊˈɔːɹdᵻnət koʊˈɔːɹdɪnˌeɪt; decrease n 1 dˈiːkɹiːs dᵻkɹˈiːs
defect n -2 dˈiːfɛkt dᵻfˈɛkt; delegate n -1.5 dˈɛlɪɡət dˈɛlɪɡˌeɪt; deliberate a -2 dᵻlˈɪbɚɹət dᵻlˈɪbɚɹˌeɪt
desert n -3 dˈɛzɚt dᵻzˈɜːt; duplicate n -1.5 dˈuːplᵻkət dˈuːplᵻkˌeɪt; elaborate a -2 ᵻlˈæbɚɹət ᵻlˈæbɚɹˌeɪt
escort n -2 ˈɛskɔːɹt ɛskˈɔːɹt; estimate n -0.5 ˈɛstᵻmət ˈɛstᵻmˌeɪt; excuse n -1 ɛkskjˈuːs ɛkskjˈuːz
exploit n 1 ˈɛksplɔɪt ɛksplˈɔɪt; export n -1.5 ˈɛkspɔːɹt ɛkspˈɔːɹt; extract n 0 ˈɛkstɹækt ɛkstɹˈækt
graduate n -2 ɡɹˈædʒuːət ɡɹˈædʒuːˌeɪt; house a -4 hˈaʊs hˈaʊz; implant n -2 ˈɪmplænt ɪmplˈænt
import n -1 ˈɪmpɔːɹt ɪmpˈɔːɹt; increase n 0.5 ˈɪŋkɹiːs ɪŋkɹˈiːs; insert n 0.5 ˈɪnsɜːt ɪnsˈɜːt
insult n -1 ˈɪnsʌlt ɪnsˈʌlt; invite n 2 ˈɪnvaɪt ɪnvˈaɪt; live a 0.5 lˈaɪv lˈɪv; lives s 1 lˈaɪvz lˈɪvz
misuse n -2 mɪsjˈuːs mɪsjˈuːz; moderate a -4 mˈɑːdɚɹət mˈɑːdɚɹˌeɪt; object n -2.5 ˈɑːbdʒɛkt əbdʒˈɛkt
perfect a -3 pˈɜːfɛkt pɚfˈɛkt; permit n 0 pˈɜːmɪt pɚmˈɪt; present n -1.5 pɹˈɛzənt pɹɪzˈɛnt
produce n 3 pɹˈoʊduːs pɹədˈuːs; progress n -2 pɹˈɑːɡɹɛs pɹəɡɹˈɛs; project n -3 pɹˈɑːdʒɛkt pɹədʒˈɛkt
protest n -2 pɹˈoʊtɛst pɹətˈɛst; rebel n -2 ɹˈɛbəl ɹᵻbˈɛl; record n -1.5 ɹˈɛkɚd ɹᵻkˈɔːɹd
refund n -1 ɹˈiːfʌnd ɹᵻfˈʌnd; refuse n 3 ɹˈɛfjuːs ɹᵻfjˈuːz; reject n 3 ɹˈiːdʒɛkt ɹᵻdʒˈɛkt
resume n 1 ɹˈɛzəmˌeɪ ɹᵻzˈuːm; separate a -1.5 sˈɛpɹət sˈɛpɚɹˌeɪt; subject n -4 sˈʌbdʒɛkt səbdʒˈɛkt
suspect n -1 sˈʌspɛkt səspˈɛkt; transport n -2 tɹˈænspɔːɹt tɹænspˈɔːɹt; use n 0.5 jˈuːs jˈuːz
wind n -3 wˈɪnd wˈaɪnd; read - 0 ɹˈɛd ɹˈiːd; lead - 2 lˈɛd lˈiːd; tear - 1 tˈɪɹ tˈɛɹ; tears - -1 tˈɪɹz tˈɛɹz
wound - -1 wˈuːnd wˈaʊnd; minute - 2 maɪnˈuːt mˈɪnɪt; content - -2 kˈɑːntɛnt kəntˈɛnt; bass - 1 bˈæs bˈeɪs
bow - -0.5 bˈoʊ bˈaʊ; dove - -1 dˈʌv dˈoʊv
"""


def _with_s(ipa: str) -> str:
    return ipa + ("ᵻz" if ipa[-1] in "sz" else "s" if ipa[-1] in "tk" else "z")


def _heteronyms() -> dict[str, Heteronym]:
    found = {}
    for entry in _ENTRIES.strip().replace("\n", ";").split(";"):
        word, kind, lean, noun, verb = entry.split()
        found[word] = Heteronym(noun, verb, float(lean), kind)
        if kind == "n" and not word.endswith("s"):
            found[word + "s"] = Heteronym(_with_s(noun), _with_s(verb), float(lean), "s")
    return found


HETERONYMS = _heteronyms()


class Cues(NamedTuple):
    """Words that show one of the two sounds."""

    before: frozenset[str]
    after: frozenset[str]
    #: Anywhere earlier in the sentence.
    topic: frozenset[str]


def _cues(before: str = "", after: str = "", topic: str = "") -> Cues:
    return Cues(words(before), words(after), words(topic))


_METAL = """zinc copper tin silver gold iron mercury cadmium arsenic metal metals ore toxic poisoning mining
    mines alloy exposure"""
#: For each word, the cues of its `noun` and those of its `verb`.
CUES = {
    "close": (
        _cues(
            "very so too get gets getting got come came stay keep kept how pretty look",
            "to friend friends by enough together call attention relationship proximity range ties",
        ),
        _cues("", "down up out off it in"),
    ),
    "live": (
        _cues(
            "go goes going went broadcast performed perform played streamed aired recorded watch sing sang",
            """music album performance performances show shows stream streaming broadcast concert version
            action band audience chat agent demo event data coverage recording television tv""",
        ),
        _cues("people long", "in with there here near alone together without"),
    ),
    "lives": (
        _cues("save saves saved saving nine entire whole daily", "lost"),
        _cues("family", "in with there here near alone at on"),
    ),
    "present": (_cues("", "day time moment tense in at during"), _cues("", "itself themselves")),
    "produce": (_cues("fresh local organic farm", "section aisle market"), _cues()),
    "refuse": (_cues("", "collection disposal"), _cues()),
    "resume": (_cues("strong good", "template writing", "job cover hiring"), _cues()),
    "graduate": (_cues("", "school student students degree work"), _cues("", "from")),
    "subject": (_cues("", "to matter"), _cues()),
    "object": (_cues(), _cues("", "to")),
    "use": (_cues("make makes made making personal commercial", "case cases"), _cues()),
    "wind": (_cues("", "speed speeds power farm turbine turbines"), _cues("", "up down through its")),
    "winds": (_cues(), _cues("road path river trail", "down through its around")),
    "lead": (
        _cues(
            "contain contains containing molten of",
            """pipe pipes paint poisoning acid pencil oxide ore levels exposure shot bullet bullets mine mines
            mining weight weights based free""",
            _METAL,
        ),
        _cues("will can could may might would", "to singer role vocals guitar the"),
    ),
    "tear": (
        _cues(
            "single shed", "gas drop drops duct ducts rolled ran fell", "eye eyes cheek cry cried shed wiped"
        ),
        _cues("to", "down apart up off"),
    ),
    "tears": (_cues(), _cues("he she it who muscle ligament", "down apart off through open the it")),
    "wound": (
        _cues("a the", "care healing dressing"),
        _cues(
            "he she it they we i you is was were are be been had has have tightly",
            "up down around through its",
        ),
    ),
    "minute": (
        _cues(
            "very extremely most of with",
            "amount amounts detail details quantity quantities particles traces differences",
        ),
        _cues("per one last"),
    ),
    "content": (
        _cues("the", "of"),
        _cues("am i'm was were be feel feels felt seem seems seemed quite perfectly not are", "with"),
    ),
    "bass": (
        _cues(
            "sea striped largemouth smallmouth grilled",
            "fishing",
            "fish fishing lake trout caught catch species",
        ),
        _cues("", "guitar player line drum"),
    ),
    "bow": (
        _cues("", "tie ties", "arrow arrows violin ribbon archer archery string hair tied"),
        _cues(
            "to will must they we you i not port starboard",
            "down to out before",
            "ship ship's boat hull stern vessel deck take took",
        ),
    ),
    "dove": (_cues(), _cues("he she they we i it then", "into under down off headfirst")),
}
