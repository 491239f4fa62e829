import random

from legato.chat.base import ChatMessage
from legato.chat.history import estimated_tokens, fitted

SYSTEM = ChatMessage("system", "You are a tutor.")


def size(messages):
    return sum(estimated_tokens(message.content) + 5 for message in messages)


def test_a_short_history_keeps_all_but_empty_messages():
    history = [
        SYSTEM,
        ChatMessage("assistant", "Hello."),
        ChatMessage("user", "Hi"),
        ChatMessage("user", "Hi?"),
    ]
    assert fitted([*history, ChatMessage("assistant", " ")], 500) == history


def test_a_growing_history_fits_and_seldom_changes_its_start():
    chance, history, starts = random.Random(1), [SYSTEM], []
    for turn in range(200):
        history.append(
            ChatMessage("user", f"{turn} " + chance.choice(["word ", "字"]) * chance.randrange(1, 30))
        )
        kept = fitted(history, 2000)
        assert kept[0] == SYSTEM and kept[1].role == "user"
        assert kept[1:] == history[1 - len(kept) :]
        assert min(size(history), 1300) <= size(kept) <= 2000
        starts.append(kept[1])
        history.append(ChatMessage("assistant", "reply " * chance.randrange(1, 30)))
    assert len(set(starts)) < 40


def test_one_huge_message_keeps_its_end():
    kept = fitted([SYSTEM, ChatMessage("user", "Before."), ChatMessage("user", "字a" * 50_000 + " So?")], 300)
    assert kept[0] == SYSTEM and len(kept) == 2 and kept[1].content.endswith("字a So?")
    assert 250 < size(kept) <= 300


def test_a_huge_system_prompt_leaves_room_for_the_question():
    history = [ChatMessage("system", "Rule. " * 1000), ChatMessage("user", "Why?")]
    assert fitted(history, 300) == history
