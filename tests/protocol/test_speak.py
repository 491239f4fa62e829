"""The order of messages on /v1/speak, with no socket."""

import json
import random
from collections import Counter

import pytest

import legato
from legato.protocol import messages
from legato.protocol.speak import MovePlayhead, Open, Push, Send, SpeakProtocol
from legato.speech.stream.delivery import Outcome


def send(protocol, type, **fields):
    return protocol.receive(json.dumps({"type": type, **fields}))


def replies(actions):
    assert all(isinstance(action, Send) for action in actions)
    return [action.message for action in actions]


def only_error(actions):
    [message] = replies(actions)
    assert (message["type"], message["code"]) == ("error", "invalid_request")
    return message


@pytest.fixture
def protocol():
    """With the utterance "a" open."""
    protocol = SpeakProtocol()
    [opened] = send(protocol, "start", id="a")
    assert opened.id == "a"
    return protocol


def test_a_client_need_not_wait_for_started(protocol):
    assert send(protocol, "text", text="Hi") == [Push("Hi")]
    assert send(protocol, "flush") == ["flush"]
    assert send(protocol, "end", id="a") == ["end"]
    done = {"type": "done", "id": "a", "reason": "complete", "duration": 1.5}
    assert protocol.finish(Outcome("complete", 1.5)) == [done]
    assert protocol.finish(Outcome("cancelled")) == []


def test_start_is_paced_unless_it_says_otherwise():
    assert send(SpeakProtocol(), "start", unknown=1)[0].options.paced
    assert not send(SpeakProtocol(), "start", paced=False)[0].options.paced


@pytest.mark.parametrize("id", ["", "x", 0, 7])
def test_an_id_comes_back_as_it_was_sent(id):
    assert send(SpeakProtocol(), "start", id=id)[0].id == id


@pytest.mark.parametrize(
    "fields", [{"format": "midi"}, {"speed": 99}, {"sample_rate": "high"}, {"id": [1]}, {"id": "x" * 129}]
)
def test_a_refused_start_gets_an_error_and_a_done_and_its_text_is_dropped(fields):
    protocol = SpeakProtocol()
    error, done = replies(send(protocol, "start", **fields))
    assert error["param"] == next(iter(fields))
    assert (done["type"], done["reason"], done["id"]) == ("done", "failed", error["id"])
    assert send(protocol, "text", text="Hi") == send(protocol, "end") == send(protocol, "cancel") == []


def test_a_second_start_is_refused_and_its_text_does_not_join_the_first(protocol):
    error, done = replies(send(protocol, "start", id="b"))
    assert (error["id"], done["id"]) == ("b", "b")
    assert send(protocol, "text", text="for b") == []
    assert send(protocol, "text", text="for a", id="a") == [Push("for a")]
    assert send(protocol, "played", seconds=1) == [MovePlayhead(1)]
    assert send(protocol, "cancel", id="b") == []
    assert send(protocol, "cancel") == ["cancel"]


def test_an_end_behind_a_refused_start_ends_the_open_utterance_unless_it_names_the_other(protocol):
    send(protocol, "start", id="b")
    assert send(protocol, "end", id="b") == []
    assert send(protocol, "end") == ["end"]


def test_after_done_only_played_counts(protocol):
    protocol.finish(Outcome("complete"))
    assert send(protocol, "text", text="late") == send(protocol, "end") == send(protocol, "flush") == []
    assert send(protocol, "played", seconds=2.5, id="a") == [MovePlayhead(2.5)]


def test_late_messages_do_not_touch_the_next_utterance(protocol):
    protocol.finish(Outcome("cancelled"))
    send(protocol, "start", id="b")
    for type in ("cancel", "end", "played", "text"):
        assert send(protocol, type, id="a", seconds=9, text="late") == []


@pytest.mark.parametrize("type", ["text", "flush", "end", "cancel", "played"])
def test_nothing_comes_before_start(type):
    assert "start" in only_error(send(SpeakProtocol(), type, text="Hi", seconds=0))["message"]


def test_text_after_end_is_an_error_and_the_utterance_goes_on(protocol):
    send(protocol, "end")
    assert only_error(send(protocol, "text", text="more"))["id"] == "a"
    assert protocol.finish(Outcome("complete"))[0]["reason"] == "complete"


def test_a_character_cut_between_its_surrogates_is_joined(protocol):
    assert send(protocol, "text", text="Hi \ud83d") == [Push("Hi ")]
    assert send(protocol, "text", text="\ude00 \udc00!") == [Push("😀 \ufffd!")]


BAD_FRAMES = [
    "",
    "{",
    "[]",
    "null",
    "{}",
    b"\x00\x01",
    '{"type": 3}',
    '{"type": ["start"]}',
    '{"type": "dance\\n\\ud800"}',
    '{"type": "text"}',
    '{"type": "text", "text": 5}',
    '{"type": "text", "text": "x", "id": "nobody"}',
    '{"type": "text", "text": "x", "id": true}',
    '{"type": "played"}',
    '{"type": "played", "seconds": "1"}',
    '{"type": "played", "seconds": true}',
    '{"type": "played", "seconds": NaN}',
    '{"type": "played", "seconds": 1e999}',
    '{"type": "played", "seconds": ' + "9" * 5000 + "}",
    '{"type": "text", "text": ' + "[" * 100_000 + "]" * 100_000 + "}",
]


@pytest.mark.parametrize("frame", BAD_FRAMES, ids=lambda frame: ascii(frame[:50]))
def test_a_bad_frame_gets_one_line_and_changes_nothing(protocol, frame):
    assert "\n" not in only_error(protocol.receive(frame))["message"]
    assert send(protocol, "text", text="Hi") == [Push("Hi")]


def test_played_is_never_negative_and_always_a_float(protocol):
    assert send(protocol, "played", seconds=-3) == [MovePlayhead(0)]
    assert send(protocol, "played", seconds=10**400) == [MovePlayhead(1e9)]


TYPES = ["start", "text", "text", "flush", "end", "cancel", "played", "other"]
FIELDS = ["id", "text", "seconds", "voice", "language", "speed", "format", "sample_rate", "seed", "paced"]
FIELDS += ["markup", "instructions"]
VALUES = [
    None,
    True,
    0,
    -1,
    1.5,
    10**400,
    1e308,
    24000,
    "",
    "a",
    "b",
    "mp3",
    "\ud83d",
    "\ude00",
    "\0",
    [],
    {},
]
VALUES += [[["a"]], {"id": {}}, "x" * 500]


def random_frame(random):
    if random.random() < 0.05:
        return random.choice(BAD_FRAMES[:-1])
    message = {"type": random.choice(TYPES), "text": random.choice(["Hi ", "\ud83d", "\ude00"]), "seconds": 1}
    message |= {random.choice(FIELDS): random.choice(VALUES) for _ in range(random.randrange(3))}
    frame = json.dumps(message)
    if random.random() < 0.1:
        at = random.randrange(len(frame))
        frame = frame[:at] + random.choice(["", '"', "\\", "{", "\0", "NaN"]) + frame[at + 1 :]
    return frame


def is_start(frame):
    try:
        message = json.loads(frame, parse_constant=lambda _: 1 / 0)
    except (ValueError, ZeroDivisionError):
        return False
    return isinstance(message, dict) and message.get("type") == "start"


@pytest.mark.parametrize("seed", range(20))
def test_any_input_gives_one_done_per_start_and_only_legal_actions(seed):
    source, protocol, counts = random.Random(seed), SpeakProtocol(), Counter()
    is_open = ended = False
    for _ in range(500):
        frame = random_frame(source)
        counts["start"] += is_start(frame)
        sent = []
        finish = source.random() < 0.1
        for action in protocol.receive(frame):
            if isinstance(action, Send):
                sent.append(action.message)
            elif isinstance(action, Open):
                assert not is_open
                is_open, ended = True, False
                counts["opened"] += 1
            elif isinstance(action, Push) or action in ("flush", "end"):
                assert is_open and not ended
                ended = action == "end"
                getattr(action, "text", "").encode()
            elif isinstance(action, MovePlayhead):
                assert 0 <= action.seconds < float("inf")
            else:
                finish = True
        if finish:
            is_open = False
            sent += protocol.finish(Outcome("failed", error=legato.EngineFailed("It broke.")))
        for message in sent:
            counts[json.loads(messages.encode(message).encode())["type"]] += 1
            assert "\n" not in message.get("message", "")
        assert counts["done"] + is_open == counts["start"]
    assert counts["opened"] > 5
