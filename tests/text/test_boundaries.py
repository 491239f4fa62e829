"""Where sentences and clauses end. The examples are model-written and model-labelled."""

import textwrap

import pytest

import legato
from legato.text.units import Break, Strength
from tests.support.text import read, spoken

# A bar marks each boundary.
SENTENCES = """
We parked on Oak St. |Parking was free. |She joined Harlow Corp. |Profits rose.
Then Harlow Inc. Chief Ann Lee left.
We open Mon.-Fri. |Closed at weekends. |It is due Mon. March 3. |It ended in Jan. |Spring came early.
It is 5 ft. 3 in. long. |He is 6 ft. |20 people saw him.
Assoc. Prof. Hale met Atty. Ross in Bldg. 7 about Acct. No. 12 today.
We ship to the U.K. |Can you pay in pounds? |The U.K. Parliament sat. |Most U.K. shops agree.
It is made by Harlow & Co. in Leeds. |I wrote to Harlow & Co. |They never replied.
At 6 a.m. Mrs. Reyes opened up. |She closed at 9 p.m. |Nobody stayed. |Come at 3 p.m. Friday.
It was just Ben and I. |Have you met Clara I. Wood? |We chose plan B. |Doctors agree.
J. R. Hartley wrote it. |Sam Lee Jr.'s copy is here. |She has a Ph.D. in law.
St. Anne's is on 9th St. near the park. |I live on Elm St. |It is quiet. |Visit St. Louis.
The Rev. Dr. Amis spoke. |Ask Dr. Who. |See Fig. 3 on p. 12 and No. 5 too.
Bring cups, plates, etc. |Forks too. |Cups, etc. are cheap. |Park et al. (2020) agree.
He joined Yahoo! in March. |Really?! |Yes!! |ok. |so it goes.
"Stop." he said. |"Why?" Mary asked. |"Go." |He went. |It rained (it often does.) all day.
I thought... well, no. |I meant . . . something else. |Wait... |What was that?
It was over.... |Nobody spoke. |The note ended [...] there. |It stopped . . . . |Then it began.
The road was shut. |. . . Nobody came.
It costs $5.00. |That is all. |It was 2019. |2020 was worse. |He is 6 ft. tall.
Write to Ann.Lee@example.com. |See https://example.com/a.b?c=1. |Open main.py now.
It rained.|Then it snowed.|Dr. Lee counted 1,000.|That was all.
1. Boil it |2. Drain it |3. Serve it
1) Boil it. |2) Drain it.
a. Red wine |b. White wine |c. Water
• 11. Red wine |• 12. White wine
Steps: |1. Open it. |2. Set the dial to 3. |Then wait. |How many? |42. |That is all.
**Done.** |*Really?* |It is true.[2] |Well done 🎉 |You won.
Das war z. B. am 3. Oktober so. |Dr. Weber kam bzw. ging.
¿Qué tal? |¡Bien! |El Sr. Ruiz tiene 25 años.
Привет, т. е. здравствуй. |А. С. Пушкин жил тут.
これはペンです。|「はい。」と言った。
他说："好的。"|然后走了。|这是“为什么？”的问题。|我在看《你好！世界》呢。
""".strip().splitlines()


@pytest.mark.parametrize("marked", SENTENCES)
def test_sentences(marked):
    sentences = [sentence.text for sentence in legato.split(marked.replace("|", ""))]
    assert sentences == [part.strip() for part in marked.split("|")]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "lines",
    [
        ["The first box holds apples", "The second box holds pears"],
        ["Roses are red", "Violets are blue"],
        ["Name: Ann", "Age: 30"],
        ["apples", "green pears", "plums"],
        ["# Title", "some text"],
        ["**Getting ready for the long journey home**", "Pack a bag."],
        ["Bring:", "- a coat", "- a map"],
        ["Which one?", "A. The red door", "B. The blue door"],
        ["床前明月光", "疑是地上霜"],
    ],
)
def test_separate_lines_are_separate_sentences(lines, newline):
    assert [sentence.text for sentence in legato.split(newline.join(lines))] == lines


PARAGRAPH = (
    "When the ferry left Portsmouth on Monday, Dr. Okafor was already asleep. She had paid $24.99 for a "
    "cabin, and I think she never forgave the company. Near Cherbourg a well-known writer, J. K. Marsh, "
    'asked Captain Duval whether the U.S. Navy used the port. "Not since 1946," he said. It was a '
    "state-of-the-art harbour then - the best in Europe - and it cost $3.2 million in 1932. We stayed "
    "until 11. Nobody in France remembers that now."
)


@pytest.mark.parametrize("width", range(32, 101, 4))
def test_a_wrapped_paragraph_is_spoken_as_the_unwrapped_one(width):
    expected = [sentence.spoken for sentence in legato.split(PARAGRAPH)]
    for newline in ("\n", "\r\n"):
        wrapped = newline.join(textwrap.wrap(PARAGRAPH, width))
        assert [sentence.spoken for sentence in legato.split(wrapped)] == expected


@pytest.mark.parametrize("width", range(16, 41, 4))
def test_a_wrapped_chinese_paragraph_is_spoken_as_the_unwrapped_one(width):
    text = (
        "今天早上我们坐高铁去了上海看朋友，他开车带我们去外滩看风景。他说：“下午3点还有展览。”我们买了2张票。"
    )
    wrapped = "\n".join(text[start : start + width] for start in range(0, len(text), width))
    assert spoken(wrapped) == spoken(text)


def test_clauses_sentences_and_paragraphs_have_their_marks_and_ends():
    text = 'One, two; three: four — five (six) "seven?"\n\n八，九、十。'
    breaks = [
        (unit.strength, unit.mark, text[unit.end - 1]) for unit in read([text]) if isinstance(unit, Break)
    ]
    assert breaks == [
        (Strength.CLAUSE, ",", ","),
        (Strength.CLAUSE, ";", ";"),
        (Strength.CLAUSE, ":", ":"),
        (Strength.CLAUSE, ",", "r"),
        (Strength.CLAUSE, ",", "e"),
        (Strength.CLAUSE, ",", ")"),
        (Strength.SENTENCE, "?", '"'),
        (Strength.PARAGRAPH, "", '"'),
        (Strength.CLAUSE, "，", "，"),
        (Strength.CLAUSE, "、", "、"),
        (Strength.SENTENCE, "。", "。"),
    ]


def test_text_without_punctuation_is_cut_before_a_conjunction():
    first, *rest = legato.split("we walked along the quiet river past the mill and " * 20 + "stopped")
    assert 150 < len(first.spoken) < 300
    assert all(sentence.text.startswith("and ") for sentence in rest)


def test_chinese_without_punctuation_is_cut_before_a_conjunction():
    first, *rest = legato.split("我们沿着河边慢慢走到博物馆然后" * 20 + "回家")
    assert 50 < len(first.spoken) < 120
    assert all(sentence.text.startswith("然后") for sentence in rest)


def test_a_name_that_a_narrow_wrap_parts_is_joined():
    assert len(list(legato.split("They were still seeking\nhelp from the Danish\nEmbassy in May."))) == 1
    assert (
        len(
            list(
                legato.split(
                    "They were still seeking\nmore money and some help\nfrom the Royal Danish\nEmbassy."
                )
            )
        )
        == 1
    )
