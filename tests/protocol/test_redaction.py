"""The messages that the stream contract does not reach name no file of the server either."""

import pytest

import legato
from legato.config.conversation import InterviewSettings
from legato.conversation.outputs import Failure, ReplyEvent
from legato.events import Skipped
from legato.protocol.conversation import LiveProtocol
from legato.protocol.interview import InterviewProtocol
from legato.protocol.redaction import public_message

CAUSE = "Cannot open the database sqlite:////srv/secret/talk.db: disk full."


@pytest.mark.parametrize(
    ("protocol", "output"),
    [
        (LiveProtocol({}), Failure(legato.EngineFailed(CAUSE))),
        (LiveProtocol({}), ReplyEvent("a", Skipped("Hi.", (0, 3), CAUSE), "Hi.")),
        (InterviewProtocol(InterviewSettings()), Failure(legato.EngineFailed(CAUSE))),
    ],
)
def test_a_conversation_is_not_told_a_path(protocol, output, caplog):
    [message] = protocol.send(output, 0.0)
    assert "secret" not in str(message) and "log has the cause" in str(message)
    assert [line.cause for line in caplog.records] == [CAUSE]


@pytest.mark.parametrize(
    "error",
    [
        legato.EngineFailed("https://tts.example/v1/speech answered 401. Check the key."),
        legato.EngineFailed("The limit on tokens/min is reached, and text/html came back."),
        legato.UnknownVoice("There is no voice 'some/voice' in rhasspy/piper-voices."),
        legato.InvalidRequest("Not Found: GET '/v1/nothing'."),
    ],
)
def test_a_url_or_a_route_is_not_a_path(error):
    assert public_message(error) == error.message


@pytest.mark.parametrize("path", ["/srv/voices", "'~/my voices'", "../voices", "voices/a.onnx", r"C:\voices"])
def test_any_kind_of_path_is_kept_back(path):
    assert "voices" not in public_message(legato.EngineFailed(f"Cannot read {path}: denied."))
