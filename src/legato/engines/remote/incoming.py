"""Decodes the audio that a provider sends."""

from collections.abc import AsyncGenerator, Iterable

from legato.audio.decoders import AudioDecoder
from legato.engines.base import Sound
from legato.events import Pcm
from legato.net.http import HttpReply
from legato.net.provider import Provider, reason_in


class ProviderAudio:
    """Decodes one reply's bytes into `Sound`s, with one decoder for the whole reply."""

    def __init__(self, pcm_rate: int, content_type: str | None = "audio/pcm") -> None:
        self._decoder = AudioDecoder(pcm_rate, content_type)
        self.seconds = 0.0

    def feed(self, data: bytes) -> list[Sound]:
        return self._sounds(self._decoder.feed(data))

    def finish(self) -> list[Sound]:
        return self._sounds(self._decoder.finish())

    def _sounds(self, decoded: Iterable[tuple[Pcm, int]]) -> list[Sound]:
        sounds = [Sound(pcm, rate) for pcm, rate in decoded if len(pcm)]
        self.seconds += sum(len(sound.samples) / sound.sample_rate for sound in sounds)
        return sounds


async def body_audio(provider: Provider, reply: HttpReply, pcm_rate: int) -> AsyncGenerator[Sound, None]:
    """The sound of an HTTP body, in whichever format it came."""
    if "json" in reply.content_type or reply.content_type.startswith("text/html"):
        raise provider.failure(f"the reply is not audio: {reason_in(await reply.read())}")
    audio = ProviderAudio(pcm_rate, reply.content_type or None)
    while data := await reply.receive():
        for sound in audio.feed(data):
            yield sound
    for sound in audio.finish():
        yield sound
