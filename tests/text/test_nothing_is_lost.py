"""A seeded property: in a formula, in code and in a password, no digit and no operator is lost."""

import random
import re

import cn2an
import pytest
from num2words import num2words

from tests.support.text import random_pieces, spoken

# These words are written out here, and the numbers come from other libraries, so that the product's own
# tables cannot vouch for themselves.
PLAIN = {"+": "plus 加", "-": "minus 减", "×": "times 乘", "÷": "divided 除以", "±": "plus.or.minus 加减"}
LATEX = {"+": "plus 加", "-": "minus 减", r"\cdot": "times 乘", r"\div": "divided 除以", "/": "over 除以"}
RELATIONS = {
    "=": "equals 等于",
    "<": "less 小于",
    "≥": "greater.than.or.equal 大于等于",
    "≠": "not.equal 不等于",
}
CODE = {
    "+": "plus 加",
    "-": "minus 减",
    "*": "times 乘",
    "/": "divided 除以",
    "%": "mod 模",
    "||": "or 或",
    "&&": "and 与",
    "|": "pipe 竖线",
    "^": "caret 脱字符",
    "!=": "not.equals 不等于",
    "<": "less 小于",
    ">=": "greater.than.or.equal 大于等于",
    "&": "ampersand and.符号",
}
SIGNS = {
    "!": "exclamation 感叹号",
    "#": "hash 井号",
    "$": "dollar 美元",
    "%": "percent 百分号",
    "*": "star 星号",
    "_": "underscore 下划线",
    "-": "dash 杠",
    "&": "ampersand and.符号",
    "~": "tilde 波浪号",
    "|": "pipe 竖线",
    "[": "bracket 方括号",
    "<": "less 小于",
    "\\": "backslash 反斜杠",
    "{": "brace 花括号",
    "=": "equals 等号",
}
#: Each of these is also a unit or a scale.
LETTERS = "kmgsthl"


class Writer:
    """Writes notation at random, and notes what must be heard."""

    def __init__(self, seed, language):
        self.random, self.chinese, self.heard = random.Random(seed), language == "zh", []

    def hear(self, names):
        self.heard.append(names.split()[self.chinese].replace(".", " "))

    def sign(self, table):
        sign = self.random.choice(list(table))
        self.hear(table[sign])
        return sign

    def number(self, lowest=21, highest=99):
        value = self.random.randint(lowest, highest)
        self.heard.append(cn2an.an2cn(value) if self.chinese else num2words(value))
        return str(value)

    def letter(self):
        self.heard.append(self.random.choice(LETTERS))
        return self.heard[-1]

    def sum(self, term, operators, gap=" "):
        text = term()
        for _ in range(self.random.randint(1, 2)):
            text += gap + self.sign(operators) + gap + term()
        return text

    def latex_term(self, depth=0):
        def inner():
            return self.sum(lambda: self.latex_term(depth + 1), LATEX)

        match self.random.randrange(3 if depth > 1 else 9):
            case 0:
                return self.number()
            case 1 | 2:
                return self.number() + self.letter()
            case 3:
                self.hear("power 次方")
                return f"{self.letter()}^{{{inner()}}}"
            case 4:
                self.hear("root 根号")
                return rf"\sqrt{{{inner()}}}"
            case 5:
                return rf"\frac{{{inner()}}}{{{inner()}}}"
            case 6:
                self.hear("absolute 绝对值")
                return rf"\left|{inner()}\right|"
            case 7:
                self.hear("factorial 阶乘")
                return f"({inner()})!"
        return f"{self.letter()}_{{{self.number()}}}"

    def latex(self):
        opener, closer = self.random.choice((("$", "$"), (r"\(", r"\)"), ("$$", "$$"), (r"\[ ", r" \]")))
        left = f"{self.letter()} {self.sign(RELATIONS)} "
        return opener + left + self.sum(self.latex_term, LATEX) + closer

    def plain(self):
        def term():
            return self.number() + self.letter()

        gap = self.random.choice(("", " "))
        return f"{self.letter()}{gap}{self.sign(RELATIONS)}{gap}" + self.sum(term, PLAIN, gap)

    def code(self):
        def term():
            return self.random.choice(("{}", "f({})", "v[{}]", "({})")).format(self.number() + self.letter())

        return f"`{self.sum(term, CODE)}`"

    def password(self):
        parts = (self.letter() + self.sign(SIGNS) + self.number(0, 9) for _ in range(4))
        return ("密码是" if self.chinese else "the password is ") + self.random.choice(("{}", "`{}`")).format(
            "".join(parts)
        )


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize("kind", ["latex", "plain", "code", "password"])
def test_no_digit_and_no_operator_is_lost(kind, language):
    for seed in range(60):
        writer = Writer(seed, language)
        text = ("请看 {} 这里。" if language == "zh" else "So {} here.").format(getattr(writer, kind)())
        said = rest = spoken(random_pieces(text, writer.random))
        # A Chinese fraction is said from the bottom up, so only the words are checked, and not their order.
        for word in sorted(writer.heard, key=len, reverse=True):
            edge = ("(?<![a-z-])", "(?![a-z-])") if word.isascii() else ("", "")
            rest, found = re.subn(re.escape(word).join(edge), "□", rest, count=1)
            assert found, f"{text} lost {word}: {said}"
