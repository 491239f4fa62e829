"""Drives a real `Microphone` and a recogniser without a server, as fast as they go."""

from contextlib import aclosing

import numpy as np

from legato import Audio
from legato.audio.pcm import to_pcm
from legato.conversation.input.microphone import InputFormat, Microphone
from legato.conversation.turns.signals import FRAME_SECONDS
from legato.recognition.activity import VoiceDetector
from tests.support.caller import RATE, pcm_bytes
from tests.support.recorded import mulaw_bytes


class Player:
    playhead = 0.0
    reserve = 1.0
    held = False


class Line:
    """A client whose player reports every 100 ms."""

    def __init__(self, *, telephone=False, message=0.02, detector=VoiceDetector, **options):
        format = InputFormat("mulaw", 8000) if telephone else InputFormat()
        self.microphone = Microphone(format, detector, fastest=1e6, **options)
        self._encode = mulaw_bytes if telephone else pcm_bytes
        self._message, self._step = message, round(message * format.bytes_per_second)
        self._player, self._left, self._played = Player(), 0.0, 0.0

    def play(self, reply):
        self._player, self._left, self._played = Player(), len(reply) / RATE, 0.0
        self.microphone.expect_echo_of(self._player, RATE)
        self.microphone.sent(Audio(to_pcm(reply), b"", RATE, 0.0, self._left, "speech"))

    def hold(self, held=True):
        self._player.held, self._player.playhead = held, self._played

    async def hear(self, sound):
        """The frames that the microphone gives for this sound, while the reply plays on."""
        data, frames = self._encode(sound), []
        for at in range(0, len(data), self._step):
            if not self._player.held:
                step = min(self._message, self._left)
                self._played, self._left = self._played + step, self._left - step
                self._player.playhead = int(self._played * 10 + 1e-6) / 10 if self._left else self._played
            async for batch in self.microphone.feed(data[at : at + self._step]):
                frames += batch.frames
        return frames


def onsets(frames):
    """The times at which a second frame in a row is taken for the user, which would hold a reply."""
    voiced = np.array([False, False] + [frame[1].probability >= 0.5 for frame in frames])
    return (np.flatnonzero(voiced[2:] & voiced[1:-1] & ~voiced[:-2]) + 1) * FRAME_SECONDS


async def recognised(recognizer, frames, language=None, **options):
    """The words, if all that was said is one turn: from 0.3 s before the first onset to a short silence."""
    if not len(times := onsets(frames)):
        return ""
    scores = np.array([frame[1].probability for frame in frames])
    turn = slice(max(0, round(times[0] / FRAME_SECONDS) - 12), np.flatnonzero(scores >= 0.35)[-1] + 3)
    async with aclosing(recognizer.open(language, **options)) as recognition:
        recognition.feed(np.concatenate([frame[0] for frame in frames[turn]]), scores[turn].tolist())
        return await recognition.transcribe()
