"""Echo rejection on real speech and the real detector, in rooms of several kinds."""

import numpy as np
import pytest

from legato import Audio
from legato.audio.pcm import to_pcm
from legato.conversation.input.echo import EchoGuard
from legato.conversation.input.microphone import InputFormat, Microphone
from legato.conversation.turns.signals import FRAME_SECONDS
from legato.recognition.activity import VoiceDetector
from tests.support.caller import RATE, pcm_bytes, plain_echo, recordings, ringing_echo, silence

REPLY = "The quickest way to the station is through the park. It takes about ten minutes on foot."
USER = "Sorry, could you say that more slowly?"


class Player:
    playhead = 0.0
    reserve = 1.0


@pytest.fixture(scope="module")
def reply():
    return recordings((REPLY,), "piper:en_US-ljspeech-medium")[REPLY]


@pytest.fixture(scope="module")
def user():
    return recordings((USER, "No."))[USER]


def through(room, sound):
    sound = np.concatenate((sound, silence(1)))
    return np.fft.irfft(np.fft.rfft(sound, 2**18) * np.fft.rfft(room, 2**18))[: len(sound)]


async def listen(reply, heard, *, message=0.02, replies=1):
    """The times at which two frames in a row were taken for the user, and the frames that were echoes."""
    microphone, frames = Microphone(InputFormat(), VoiceDetector, fastest=1000), []
    for _ in range(replies):
        microphone.expect_echo_of(player := Player(), RATE)
        for at in range(0, len(reply), 1600):
            microphone.sent(Audio(to_pcm(reply[at : at + 1600]), b"", RATE, at / RATE, 0.1, "speech"))
        step = round(message * RATE)
        for at in range(0, len(heard), step):
            player.playhead = min((at + step) // 1600 * 1600, len(reply)) / RATE
            async for batch in microphone.feed(pcm_bytes(heard[at : at + step])):
                frames += batch.frames
    voiced = np.array([frame.probability >= 0.5 for _, frame, _ in frames])
    return (np.flatnonzero(voiced[1:] & voiced[:-1]) + 2) * FRAME_SECONDS, sum(echo for *_, echo in frames)


@pytest.mark.parametrize(
    ("room", "message"),
    [
        (plain_echo(), 0.02),
        (plain_echo(), 1.0),
        (plain_echo(-6), 0.02),
        (ringing_echo(-20, 0.02), 0.1),
        (ringing_echo(-20, 0.45), 0.1),
    ],
)
async def test_an_echo_is_never_the_user(reply, room, message):
    triggers, echoes = await listen(reply, through(room, reply), message=message, replies=2)
    assert not len(triggers) and echoes * FRAME_SECONDS > len(reply) / RATE


@pytest.mark.parametrize(
    ("room", "level"), [(plain_echo(), 1), (ringing_echo(), 1), (plain_echo(-200), 0.05)]
)
async def test_the_user_gets_through_an_echo_and_without_one_so_does_a_quiet_user(reply, user, room, level):
    heard = through(room, reply)
    heard[RATE : RATE + len(user)] += level * user
    triggers, _ = await listen(reply, heard)
    assert 1 < triggers[0] < 1.23


async def test_a_short_word_is_heard_after_a_long_silence():
    word = recordings((USER, "No."))["No."]
    triggers, _ = await listen(
        silence(0), np.concatenate((silence(20.48), word / 10, silence(0.3))), message=0.1
    )
    assert 20.48 < triggers[0] < 20.73


def test_a_user_who_is_once_mistaken_for_an_echo_is_still_heard(reply, user):
    guard = EchoGuard()
    guard.begin_reply()
    guard.sent(reply, 0)
    loudest = max(user[: len(user) // 512 * 512].reshape(-1, 512), key=np.std)
    assert not guard.is_echo(loudest, 0.5, speech=True)
    guard.learn()
    assert not guard.is_echo(loudest, 0.6, speech=True) and guard.is_echo(loudest / 20, 0.7, speech=True)
