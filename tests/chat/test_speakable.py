import pytest

from legato.chat.speakable import ReasoningFilter


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        ("<think>Is 2 < 3?</think>\n\nYes.", "Yes."),
        ("\n<think></think>One. <thinking>x</think>y</thinking>Two.", "One. Two."),
        ("<think>Cut off before the end </thi", ""),
        ("</think>\nYes.", "Yes."),
        ("a < b, <b>this</b> and <thin", "a < b, <b>this</b> and <thin"),
        ("<<think>x</think>3", "<3"),
    ],
)
def test_reasoning_is_dropped_wherever_the_text_is_cut(written, spoken):
    for pieces in [list(written), *([written[:at], written[at:]] for at in range(len(written)))]:
        reasoning = ReasoningFilter()
        assert "".join(map(reasoning.feed, pieces)) + reasoning.finish() == spoken


def test_plain_text_is_not_held_back():
    assert ReasoningFilter().feed("Two is < three") == "Two is < three"
