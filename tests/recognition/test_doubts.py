import pytest

from legato.recognition.whisper.guards import WhisperResult, is_doubtful, without_loop
from legato.recognition.wording import joined, spoken_words


@pytest.mark.parametrize(
    ("text", "voiced", "kept"),
    [
        (" Thank you.", 0.5, "Thank you."),
        ("Thank you.", 0.1, ""),
        ("谢谢", 0.4, "谢谢"),
        ("Thanks for watching!", 2, ""),
        ("Thank you for watching my dog.", 2, "Thank you for watching my dog."),
        ("Subscribe.", 0.6, "Subscribe."),
        ("Subtitles by the Amara.org community", 2, ""),
        ("请不吝点赞 订阅 转发 打赏", 2, ""),
        ("[BLANK_AUDIO] ...", 1, ""),
        ("(coughs) Sorry, *sighs* go on. ♪", 1, "Sorry, go on."),
        ("（咳嗽）", 1, ""),
        ("What is 2 * 3 * 4?", 2, "What is 2 * 3 * 4?"),
        ("Call (555) 010-0199.", 3, "Call (555) 010-0199."),
    ],
)
def test_only_what_nobody_said_is_removed(text, voiced, kept):
    assert spoken_words(text, voiced) == kept


def test_pieces_join_with_spaces_only_where_the_script_has_them():
    assert joined(["One,", "", " two.", "你好，", "世界", "OK"]) == "One, two.你好，世界OK"


@pytest.mark.parametrize(
    ("text", "voiced", "doubtful"),
    [
        ("What is the capital of France?", 1.6, False),
        ("No, no, no, no.", 1.2, False),
        ("Wait a moment. Wait a moment.", 0.6, True),
        ("8 8", 0.4, True),
        ("Five, five.", 0.8, False),
        ("What.", 3, True),
        ("What is the", 1.5, True),
        ("Very slowly, yes.", 2, False),
        ("go on " * 10, 5, True),
    ],
)
def test_dropped_and_repeated_words_are_doubted(text, voiced, doubtful):
    assert is_doubtful(WhisperResult(text, [*map(hash, text.split())], "en", -0.2, 0.1), voiced) == doubtful


def test_a_loop_is_cut_to_one_round_and_a_number_is_not():
    assert without_loop([9, 8, *[1, 2, 3] * 7, 1]) == [9, 8, 1, 2, 3]
    assert without_loop([9, *[0] * 8]) == [9, *[0] * 8]
