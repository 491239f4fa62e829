"""What is said for notation. The examples are model-written and model-labelled."""

import re

import pytest

import legato
from legato.text.reader import TextReader
from legato.text.units import SpokenWord
from tests.support.text import read, spoken, words

# Each example is a line of text and then what is said, which may run over several indented lines.
FORMULAS = r"""
$x = \frac{-b \pm \sqrt{b^2 - 4ac}}{2a}$
    x equals the quantity minus b plus or minus the square root of the quantity b squared minus four a c,
    all over two a
$(x-2)(x+3) = (-2)^2$
    the quantity x minus two, times the quantity x plus three, equals the quantity minus two, squared
$\lim_{x \to 0} \frac{\sin x}{x}$
    the limit as x approaches zero of sine x over x
$P(A|B)$ and $\log_2 8$
    P of A given B and log base two of eight
$\{x \in \mathbb{R} \mid x > 0\}$
    the set x is in the real numbers such that x is greater than zero
$9.8\,\text{m/s}^2 \times 3s$
    nine point eight meters per second squared times three s
$$\begin{pmatrix} 1 & 2 \\ 3 & 4 \end{pmatrix}$$
    the matrix one, two, next row three, four
$\frac{d}{dx}(x^2)$ and $f^{-1}(x)$
    d over d x of x squared and f inverse of x
$\left[x^3\right]_0^1$
    x cubed evaluated from zero to one
$2\frac{1}{3}$ of $\$18$
    two and a third of eighteen dollars
It is \boxed{42} or 3 \times 4
    It is forty-two or three times four
$\foo{x} ≀ 2$
    foo x wreath product two
Cut short: \(\frac{1}{x
    Cut short: one over x
$5 and $10, then $x = 2$
    five dollars and ten dollars, then x equals two
3x − 7 = 5, so add 2x
    three x minus seven equals five, so add two x
Combine 4k + 3k
    Combine four k plus three k
2x-3y and -b/2a
    two x minus three y and minus b over two a
F = 10 kg × 2 and t = 3s
    F equals ten kilograms times two and t equals three seconds
log₂8 is O(n log n)
    log base two of eight is O of n log n
What is 12 - 5?
    What is twelve minus five?
Section 2(b)(1), a 10-K, 10x-20x
    Section two, b, one, a ten K, ten to twenty times
解得 $x = \frac{a+1}{2}$，$|x| < 2^n$
    解得 x 等于二分之括号 a 加一括号， x 的绝对值小于二的 n 次方
化简：5m+3m，且AB//CD
    化简：五 m 加三 m， 且 AB 平行于 CD
"""

CODE = r"""
`arr[i] += 1` or `user_id`
    arr index i, plus equals one or user underscore id
`rm -rf ./a/*` and `sleep 5m`
    rm dash rf dot slash a slash star and sleep five m
End it with `;` or `()`
    End it with semicolon or open paren close paren
`foo`'s value
    foo's value
Pass --force or -v
    Pass dash dash force or dash v
Open C:\Users\ann
    Open C colon backslash Users backslash ann
The password is Blue*Sky_4!
    The password is Blue star capital S k y underscore four exclamation mark
The password is Blue42! Change it
    The password is Blue four two exclamation mark. Change it
Reset your password [here](https://a.b) or the password <b>now</b>
    Reset your password here or the password now
Try P@ssw0rd now
    Try capital P at s s w zero r d now
The password is case-sensitive, 50%off
    The password is case-sensitive, fifty percent off
Dial *67, then press #
    Dial star six seven, then press hash
密码为Ab@12，按*键
    密码为大写 A b at 一二，按星号键
Order ORD-2024-0871 from the mid-1980s
    Order O.R.D dash two zero two four dash zero eight seven one from the mid nineteen eighties
Error 0x8007 in #FF5733
    Error zero X eight zero zero seven in hash F F five seven three three
2H₂ + O₂ → 2H₂O(l), not COP28
    two H two plus O two yields two H two O liquid, not COP twenty-eight
Ca(OH)₂ and SO₄²⁻
    C.A, O.H taken twice and S.O four two minus
"""

OTHER_KINDS = r"""
1 g IV q4-6h, 5 mg/5 mL, BP 120/80 mmHg
    one gram I.V every four to six hours, five milligrams per five milliliters, BP one hundred twenty over
    eighty millimeters of mercury
The song is 3:45, and the best time to call is 3:45
    The song is three minutes forty-five seconds, and the best time to call is three forty-five
Your code is 482 913
    Your code is four eight two, nine one three
At 12°30′ north
    At twelve degrees thirty minutes north
EUR/USD 1.08 rose 25 bps
    EUR USD one point zero eight rose twenty-five basis points
1600 W Oak Ave NW, Apt 4, Austin, TX
    sixteen hundred West Oak Avenue Northwest, Apartment four, Austin, Texas
Dr. Lee, MD, said OK
    Doctor Lee, MD, said OK
The IT team asked WHO ARE YOU
    The I.T team asked WHO ARE YOU
Stage IV, iron (III) oxide, a C- grade
    Stage four, iron three oxide, a C minus grade
Go to Settings → General
    Go to Settings, General
The array [1, 2] and nums[1] differ [3] [Source 2]
    The array one, two and nums one differ
活动时间10.1-10.7，时长1.5-2.5小时，用时45:30
    活动时间十月一日到十月七日，时长一点五到二点五小时，用时四十五分三十秒
国足0-3不敌日本，见GB/T 7714-2015
    国足零比三不敌日本，见 GB T 七七幺四，二零幺五
中国1-2日本，曼联1-2米兰，泰国1-2
    中国一比二日本，曼联一比二米兰，泰国一比二
中国1-2线城市，美国3-5工作日，11-2月最冷，3月2日本店休息
    中国一到二线城市，美国三到五工作日，十一到二月最冷，三月二日本店休息
序列号是12/345/678，在3-201教室
    序列号是一二斜杠三四五斜杠六七八，在三杠二零幺教室
Quote 4471/22/B, SN 12/345 or AB/0042
    Quote four four seven one slash two two slash B, SN one two slash three four five
    or A.B slash zero zero four two
Invoice 3/4/2025 lists A100/H100
    Invoice March fourth, twenty twenty-five lists A one hundred slash H one hundred
Add 1 t salt, 2 T butter and 1 1/2 c. milk
    Add one teaspoon salt, two tablespoons butter and one and a half cups milk
We shipped 2 t of salt and 5 t steel
    We shipped two tons of salt and five tons steel
Net income was ($500), and cash flow $(1.2) million
    Net income was minus five hundred dollars, and cash flow minus one point two million dollars
The total cost ($500) is high
    The total cost, five hundred dollars, is high
| Net | (1,200) | ($5) each |
    Net, minus one thousand two hundred, five dollars, each
净利润为(1,200)万元
    净利润为负一千二百万元
The due date is 3/15 and the card expires 09/27
    The due date is March fifteenth and the card expires zero nine slash twenty-seven
What is 15-8? Calculate 3-5 cases
    What is fifteen minus eight? Calculate three to five cases
Go to 1600 N St. Paul Ave with 5 N of force
    Go to sixteen hundred North Saint Paul Avenue with five newtons of force
It is at 1600 N St. in town
    It is at sixteen hundred N Street in town
Take [0, 1) or (2, 5]
    Take open bracket zero comma one close paren or open paren two comma five close bracket
"""


def examples(text):
    parts = (example.partition("\n") for example in re.split(r"\n(?! )", text.strip()))
    return [(written, " ".join(said.split())) for written, _, said in parts]


@pytest.mark.parametrize(("written", "said"), [*examples(FORMULAS), *examples(CODE), *examples(OTHER_KINDS)])
def test_notation(written, said):
    assert spoken(written) == said
    assert read(written) == read([written])


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("---\ntitle: Hi\n---\nHello", "Hello"),
        ("---\nNote: this is a rule\n---", "Note: this is a rule"),
        (
            "There was once a well-\nknown and inter-\nnational team",
            "There was once a well-known and international team",
        ),
        ("$$\nx = 2\n$$\nwhere x is even", "x equals two where x is even"),
        ("```\nif a[i] >= -1: f(x)\n```", "if a index i greater than or equal to minus one, f x"),
        ('Wait <tool_call>\n{"a": "' + "b " * 1500 + '"}</tool_call> done', "Wait done"),
        ("The <tool_call> tag", "The tool call tag"),
    ],
    ids=lambda text: text[:20],
)
def test_blocks(written, said):
    assert spoken(written) == said


@pytest.mark.parametrize(
    ("written", "language", "said"),
    [
        ("Il fait -5 degrés", "fr", "Il fait moins 5 degrés"),
        ("Son 5 - 3 = 2, de 10-12", "es", "Son 5 menos 3 = 2, de 10-12"),
        ("Es ist $x - 2$ und -4", None, "Es ist x − 2 und −4"),
    ],
)
def test_a_minus_sign_reaches_the_listener_in_other_languages(written, language, said):
    assert spoken(written, language=language) == said


def test_each_word_of_a_formula_points_at_its_source():
    said = [unit for unit in read([r"So $a \le 12$"]) if isinstance(unit, SpokenWord)]
    assert [(word.text, word.ipa) for word in said] == [("So", ""), ("a", "ˈeɪ"), (r"\le", ""), ("12", "")]


@pytest.mark.parametrize(
    ("written", "letters"),
    [
        ("Let a be a side", [True, False]),
        ("So a + b = c, where a is a number", [True, True, False]),
        ("Then a = 5. Solve for a. Find a way", [True, True, False]),
        ("It is a be-all, a -5 score and a must", [False, False, False]),
    ],
)
def test_a_lone_variable_a_is_the_letter_and_the_article_is_not(written, letters):
    said = [unit for unit in read(written) if isinstance(unit, SpokenWord) and unit.spoken == "a"]
    assert [word.ipa == "ˈeɪ" for word in said] == letters


@pytest.mark.parametrize(
    "written", ["The reflex (yawning) spreads", "症状（咳嗽）很常见", "表情（微笑）很重要"]
)
def test_skip_keeps_a_gesture_that_explains_the_word_before(written):
    assert spoken(written, skip=["actions"]) == spoken(written)


def test_pronunciations_hold_in_code():
    assert spoken("Run `nginx -t`", pronunciations={"nginx": "engine x"}) == "Run engine x dash t"


def test_a_price_does_not_wait_for_a_closing_dollar_sign():
    assert words(TextReader().feed("It is $5 for now "))[2:] == ["five dollars", "for", "now"]


@pytest.mark.parametrize("unit", ["{", "(", r"\sqrt", r"\frac", "^", "|", "9", "-", r"\sum_", "⌈"])
@pytest.mark.parametrize("language", ["en", "zh"])
def test_a_formula_of_any_depth_is_said_in_sentences_of_the_usual_length(unit, language):
    sentences = list(legato.split(f"$${unit * (1900 // len(unit))} 7$$", language=language))
    assert max(len(sentence.spoken) for sentence in sentences) <= 400
    assert re.search("seven|七", "".join(sentence.spoken for sentence in sentences))
