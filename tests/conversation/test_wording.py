import pytest

from legato.conversation.turns.wording import is_backchannel, is_echo, is_unfinished

UNFINISHED = [
    "I would like to book a flight to",
    "I would like to book a flight to.",
    "What is the capital of?",
    "Can you tell me about?",
    "My name is.",
    "I worked there for two years, and.",
    "Well,",
    "I was thinking...",
    "It was, um.",
    "Tell me about the",
    "So I’m",
    "我想问一下，因为",
    "我做过三个项目，然后。",
    "我的名字是",
    "他說因為",
    "我喜欢苹果和",
    "那个……",
]
FINISHED = [
    "",
    "What is the capital of France?",
    "Where are you from?",
    "What is it made of?",
    "Yes.",
    "Thank you.",
    "Yes, it is.",
    "I can't log in.",
    "I think so.",
    "Who am I?",
    "Stop",
    "今天天气怎么样？",
    "今天很暖和。",
    "是。",
    "不是。",
    "我要这个。",
    "然后？",
]


@pytest.mark.parametrize("text", UNFINISHED + FINISHED)
def test_a_turn_is_unfinished_only_when_that_is_plain(text):
    assert is_unfinished(text) == (text in UNFINISHED)


BACKCHANNELS = [
    "Mm-hm.",
    "Mhm",
    "Uh-huh.",
    "Hmm...",
    "Ahem.",
    "(coughs)",
    "Oh, okay.",
    "Yeah, yeah.",
    "I see.",
]
BACKCHANNELS += ["嗯嗯", "对。", "好的", "哦，明白"]
INTERRUPTIONS = [
    "Stop.",
    "No.",
    "Wait!",
    "Okay, stop.",
    "Yes, but why?",
    "Hi",
    "Me.",
    "Home.",
    "停",
    "不对",
    "等一下",
]


@pytest.mark.parametrize("text", BACKCHANNELS + INTERRUPTIONS)
def test_attention_is_told_from_interruption(text):
    assert is_backchannel(text, "The first", " step is to mix the flour.", 0.9) == (text in BACKCHANNELS)


@pytest.mark.parametrize("text", ["Wahoo.", "Baja", "a memo", "Tem", "谢谢"])
def test_a_brief_sound_heard_as_a_stray_word_does_not_stop_a_reply_under_way(text):
    assert is_backchannel(text, "The first", " step is easy.", 0.5)
    assert not is_backchannel(text, "The first", " step is easy.", 1.3)
    assert not is_backchannel(text, "", "The first step is easy.", 0.5)


@pytest.mark.parametrize("text", ["Eight.", "9", "One.", "Tuesday.", "Texas", "八", "明天"])
def test_a_brief_word_that_no_murmur_sounds_like_is_not_lost(text):
    assert not is_backchannel(text, "The first", " step is easy.", 0.4)


@pytest.mark.parametrize(
    "text", ["and then each them.", "Anamicem", "and let me check", "Emma Chen", "M.M.H.F.", "Amen, Tham."]
)
def test_nor_does_a_slow_murmur_heard_as_words_that_hum(text):
    assert is_backchannel(text, "The first", " step is easy.", 0.95)
    assert not is_backchannel(text, "The first", " step is easy.", 1.3)


@pytest.mark.parametrize("text", ["And why Monday?", "Another one.", "Make it Monday.", "Tomorrow."])
def test_other_words_that_take_as_long_do(text):
    assert not is_backchannel(text, "The first", " step is easy.", 0.95)


@pytest.mark.parametrize(
    "text", ["Stop.", "Busta.", "Hold on.", "What?", "That's wrong.", "Tell me more.", "不对", "Стоп"]
)
def test_a_brief_objection_does(text):
    assert not is_backchannel(text, "The first", " step is easy.", 0.5)


def test_yes_at_the_end_of_a_question_is_its_answer():
    assert not is_backchannel("Yes.", "Shall I go on with", " that?", 0.5)
    assert is_backchannel("Yes.", "That was the first step.", " Shall I go on with that?", 0.5)
    assert is_backchannel("Mm-hm.", "Shall I go on with", " that?", 0.5)


@pytest.mark.parametrize(
    ("text", "overlapped", "echo"),
    [
        ("The bus will stop at the station.", False, True),
        ("the boss will stop at the station", False, True),
        ("tea or", True, True),
        ("Coffee.", False, False),
        ("Tea or coffee?", False, False),
        ("Stop.", True, False),
        ("The bus.", True, False),
        ("Milk.", True, False),
        ("Which station does the bus leave from?", True, False),
        ("You said the bus will stop at the station, but I need the airport.", False, False),
    ],
)
def test_an_echo_repeats_the_reply_and_an_answer_may_quote_it(text, overlapped, echo):
    said = "The bus will stop at the station in ten minutes. We stop for tea or"
    assert is_echo(text, said, " coffee. Which would you like?", overlapped=overlapped) == echo


def test_chinese_echoes():
    said = "你想喝茶还是咖啡？我们十分钟以后到车站。"
    assert is_echo("我们十分钟以后到车站", said, "", overlapped=False)
    assert not is_echo("我想喝咖啡", said, "", overlapped=False)
    assert is_echo("车站", said, "", overlapped=True)
