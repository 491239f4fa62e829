"""What is said for numbers, signs and addresses. The examples are model-written and model-labelled."""

import random

import cn2an
import pytest
from num2words import num2words

from legato.text.readings import numerals
from legato.text.units import SpokenWord
from tests.support.text import read, spoken

ENGLISH = """
$0.002/1K tokens | zero point zero zero two dollars per one thousand tokens
$4/1M output tokens | four dollars per one million output tokens
$4/$16 | four dollars, sixteen dollars
$9/seat/month | nine dollars per seat per month
60 frames/s | sixty frames per second
8K users ran a 5K | eight thousand users ran a five K
18-22C or 70F | eighteen to twenty-two degrees Celsius or seventy degrees Fahrenheit
seats 21C and 21F | seats twenty-one C and twenty-one F
15-20 mph gusts | fifteen to twenty mile per hour gusts
the $30 fee is $30 now | the thirty dollar fee is thirty dollars now
A 12 oz. glass | A twelve ounce glass
€0,80 or 2.100,25 € | eighty cents or two thousand one hundred euros and twenty-five cents
€2,100 | two thousand one hundred euros
7 +/- 1 and 7+/-1 | seven plus or minus one and seven plus or minus one
a 401(k), not $401k | a four oh one K, not four hundred one thousand dollars
two A100s | two A one hundreds
She finished in 41:07 | She finished in forty-one minutes seven seconds
at 12:00 noon | at twelve noon
on 09-Feb-2026 | on the ninth of February twenty twenty-six
in 2026-02 | in February twenty twenty-six
text 988 | text nine eight eight
rated 4.6★ | rated four point six stars
Sat. and Sun. only | Saturday and Sunday only
at 14B Mill St. in town | at fourteen B Mill Street in town
in 1905 | in nineteen oh five
1500 people | one thousand five hundred people
The total is 1234 | The total is one thousand two hundred thirty-four
the 2023-24 season | the twenty twenty-three to twenty-four season
the 1990s and '80s | the nineteen nineties and eighties
in her 20s, wait 30s | in her twenties, wait thirty seconds
100s of them | hundreds of them
10 000 m | ten thousand meters
the 101st | the one hundred first
10–20% | ten to twenty percent
$5-10 million | five to ten million dollars
$50K–$70K | fifty to seventy thousand dollars
9-11 a.m. | nine to eleven AM.
9am-5pm, Mon-Fri | nine AM to five PM, Monday to Friday
March 3-5 | March third to fifth
We won 3-2 | We won three to two
a 16:9 screen | a sixteen to nine screen
John 3:16 | John three sixteen
open 24/7 | open twenty-four seven
4/5 stars | four out of five stars
at 06:05 or 17:00 | at six oh five or seventeen hundred
on 12/25/2024 | on December twenty-fifth, twenty twenty-four
on 25/12/2024 | on December twenty-fifth, twenty twenty-four
due 3/15 | due March fifteenth
on 3 March | on the third of March
Sept. 11th | September eleventh
$1.01 or $0.99 | one dollar and one cent or ninety-nine cents
£1.50 or €3.5M | one pound and fifty pence or three point five million euros
₹1,00,000 | one hundred thousand rupees
20 USD | twenty US dollars
a $5 bill | a five dollar bill
-$20/month | minus twenty dollars per month
1 kg or 2.5 lbs. of flour | one kilogram or two point five pounds of flour
1/2 tsp | half a teaspoon
1 1/2 cups | one and a half cups
¾ cup | three quarters of a cup
He is 5'11" | He is five foot eleven
a 9" pan | a nine inch pan
1 in 5 | one in five
a 5-km run | a five kilometer run
9.8 m/s² | nine point eight meters per second squared
2h30m | two hours thirty minutes
20m people | twenty million people
Henry VIII in World War II | Henry the eighth in World War two
Tell Henry I have an IV drip | Tell Henry I have an I.V drip
(555) 123-4567 | five five five, one two three, four five six seven
+44 20 7946 0958 | plus four four, two zero, seven nine four six, zero nine five eight
Your code is 4829 | Your code is four eight two nine
Call 1-800-FLOWERS | Call one, eight zero zero FLOWERS
at 555 0142 | at five five five, zero one four two
Tue, 4 Mar | Tuesday, the fourth of March
room 101 | room one oh one
192.168.1.1 | one nine two dot one six eight dot one dot one
Python 3.12 | Python three point twelve
GPT-4 on an H100 | GPT four on an H one hundred
1920x1080 | nineteen twenty by ten eighty
3x faster | three times faster
10 - 3 = 7 | ten minus three equals seven
x^2 < 10^6 | x squared is less than ten to the power of six
1e-5 | one times ten to the power of minus five
~5 min | about five minutes
R&D in C++ and C# | R and D in C plus plus and C sharp
the #1 fan | the number one fan
my_file.txt in /usr/bin | my file dot txt in slash usr slash bin
e.g. Mr. Lee vs. Dr. Kim | for example Mister Lee versus Doctor Kim
ann_lee9@mail.co.uk | ann underscore lee nine at mail dot co dot uk
https://example.com/get-started?ref=1 | example dot com slash get started
Lee paid $3.50. 你好 | Lee paid three dollars and fifty cents. 你好
He said 你好 3 times | He said 你好 three times
"""

CHINESE = """
室温22C，坐12C座 | 室温二十二摄氏度，坐十二 C 座
播放5w+次 | 播放五万多次
7·20暴雨 | 七二零暴雨
95年出生，25年前 | 九五年出生，二十五年前
截至2026-02的数据 | 截至二零二六年二月的数据
2本书，第2名，2月2日，2楼，12个 | 两本书，第二名，二月二日，二楼，十二个
2万，200元，22000人，20002 | 两万，两百元，两万两千人，两万零二
這裡有2個 | 這裡有两個
2020-2024年 | 二零二零到二零二四年
5000年历史，2000年前 | 五千年历史，两千年前
90后，90年代 | 九零后，九十年代
2024 年 03 月 8 日 | 二零二四年三月八日
3月1日-5日 | 三月一日到五日
下午2:30，9:00-18:00 | 下午两点三十分，九点到十八点
电话13812345678 | 电话幺三八幺二三四五六七八
验证码是4821 | 验证码是四八二幺
拨打120，有120人 | 拨打幺二零，有一百二十人
价格￥3.2万，100元/斤 | 价格三点二万元，一百元每斤
涨了5-10%，-3.5% | 涨了百分之五到百分之十，负百分之三点五
气温-5~3℃ | 气温零下五到三摄氏度
限速60km/h | 限速六十公里每小时
比分3:2，以2-1获胜 | 比分三比二，以二比一获胜
10-3=7，对吗 | 十减三等于七，对吗
共99.00元 | 共九十九元
身高1米75 | 身高一米七五
共１２３个，占５０％ | 共一百二十三个，占百分之五十
iPhone 15 Pro 很贵 | iPhone 十五 Pro 很贵
A和B都支持Wi-Fi 6 | A 和 B 都支持 Wi-Fi 六
他说 I have 3 cats | 他说 I have three cats
"""


@pytest.mark.parametrize("line", [line for line in (ENGLISH + CHINESE).splitlines() if line])
def test_reading(line):
    written, said = line.split(" | ")
    assert spoken(written) == said


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("Es sind 1.250,50 € und 20%.", "de"),
        ("Das kostet 20 Euro.", None),
        ("Tengo 25 años.", None),
        ("Мне 25 лет.", None),
        ("りんごが3個あります。", None),
        ("3個あります。", "ja"),
    ],
)
def test_other_languages_keep_their_digits(text, language):
    assert spoken(f"**{text}**", language=language) == text


def test_the_named_language_decides_only_where_the_text_does_not():
    assert spoken("42", language="zh-CN") == "四十二"
    assert spoken("42") == "forty-two"
    assert spoken("It is 42", language="zh") == "It is forty-two"
    assert spoken("有42个", language="en-US") == "有四十二个"


@pytest.mark.parametrize(
    ("text", "language", "expected"),
    [
        ("go 好 да 한 あ", None, ["en", "zh", "ru", "ko", "ja"]),
        ("Haus 3 да", "de", ["de", "de", "ru"]),
        ("так ok", "uk", ["uk", "en"]),
        ("有2个", None, ["zh", "zh", "zh"]),
    ],
)
def test_each_word_has_its_language(text, language, expected):
    assert [u.language for u in read([text], language=language) if isinstance(u, SpokenWord)] == expected


def test_a_reading_maps_to_its_source():
    words = [unit for unit in read(["It cost **$3.2 million** then"]) if isinstance(unit, SpokenWord)]
    assert words[2] == SpokenWord("$3.2 million", (10, 22), "three point two million dollars", "en", True)


def test_numerals_agree_with_num2words_and_cn2an():
    generator = random.Random(0)
    sparse = ("".join(generator.choices("0001259", k=generator.randint(3, 12))) for _ in range(400))
    for number in [*range(130), *map(int, sparse)]:
        for ours, kind in ((numerals.cardinal, "cardinal"), (numerals.ordinal, "ordinal")):
            assert ours(number) == num2words(number, to=kind).replace(",", "").replace(" and ", " ")
        assert cn2an.cn2an(numerals.han_cardinal(number), "normal") == number


TABLE = {"SQL": "sequel", "nginx": "engine x", "New York": "the big apple", "C++": "see", "重庆": "崇庆"}


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("SQL, sql, SQLite, MySQL", "sequel, sql, SQLite, MySQL"),
        ("NGINX's non-SQL", "engine x's non-sequel"),
        (
            "We stayed for a week or two in New\nYork and New Yorker",
            "We stayed for a week or two in the big apple and New Yorker",
        ),
        ("**C++** too", "see too"),
        ("去重庆很重要", "去崇庆很重要"),
    ],
)
def test_pronunciations(written, said):
    assert spoken(written, pronunciations=TABLE) == said
