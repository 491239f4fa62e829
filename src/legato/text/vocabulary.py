"""Small word lists that several rules share."""

import re


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def table(text: str) -> dict[str, str]:
    """Parse `key key=value` entries, separated by semicolons or lines."""
    entries = (entry.partition("=") for entry in text.replace("\n", ";").split(";"))
    return {key: value.strip() for keys, _, value in entries for key in keys.split()}


#: The languages in which numbers and signs are spelled out.
WITH_READINGS = ("en", "zh")

#: Words that need another after them, so that a line or a list item does not end on one.
LEADING = words("""a an the of to in on at by for from with into onto about as and or but nor than that if
    because between is are was were has have had its their his her our your my""")

CONJUNCTIONS = words("""and but or so then because although though while when where which until unless after
    before once if however""")

COMMON = (
    LEADING
    | CONJUNCTIONS
    | words("""i you he she it we they this these those there here what who whom whose why how be been do does
    did can could will would shall should may might must not no yes all any some many most much more each
    every both few other another such one also just only even still now yet since during without within over
    under through up out us me them please let""")
)

#: When capitalised, these begin a sentence far more often than they continue a name.
OPENERS = (COMMON - words("may will us")) | words("""meanwhile moreover furthermore therefore thus otherwise
    instead finally next later today tomorrow yesterday tonight sometimes often perhaps maybe overall
    additionally unfortunately fortunately luckily actually usually currently recently afterwards nevertheless
    despite according nobody everyone everybody someone anyone nothing everything something several none
    neither either people thanks thank sorry well okay oh don doesn didn isn aren wasn try use make take see
    note remember bring ask tell give keep come go get mr mrs ms dr hence besides
    consequently similarly likewise generally typically eventually initially previously sadly
    hopefully ultimately again anyway unlike among whether whatever whenever anything wouldn
    couldn shouldn hasn haven weren feel contact consider avoid ensure choose""")

MONTHS = (
    "January", "February", "March", "April", "May", "June",
    "July", "August", "September", "October", "November", "December",
)  # fmt: skip
DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
MONTH_NAMES = {spelling: name for name in MONTHS for spelling in (name, name[:3])} | {"Sept": "September"}
DAY_NAMES = {spelling: name for name in DAYS for spelling in (name, name[:3])} | table(
    "Tues=Tuesday; Thur Thurs=Thursday"
)

#: Words that are followed by a number or letter that names something.
LABELS = words("""part chapter section act scene book volume phase stage step type class level grade tier plan
    option appendix figure table exhibit group vitamin hepatitis point side model series size title article
    war bowl apollo vatican fantasy round version page item question answer""")

#: Marks that may follow a sentence's last punctuation.
CLOSERS = "\"'”’)]）」』》〉】»›"
TERMINALS = ".!?。！？…｡؟۔।॥։።။"

#: A password may come soon after one of these words, and does come where `SECRET_BEFORE` matches.
SECRET_WORDS = words("password passphrase passcode pwd username key token 密码 密碼 口令 密钥")
SECRET_BEFORE = re.compile(
    r"(?:(?i:password|passphrase|passcode|pwd|username|(?:api|wi-?fi|network|secret|access) (?:key|token))"
    r"(?:[^.!?\n]{0,30}(?: is| to| was| be|:|：)(?: now)?)?"
    r"|(?:密码|密碼|口令|密钥)(?:[^。！？，\n]{0,10}[是为為成:：])?)[ \"“'‘「\x1f]*$"
)
