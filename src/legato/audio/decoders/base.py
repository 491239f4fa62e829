"""What the decoders share."""

from abc import ABC, abstractmethod
from typing import TypeAlias, cast

import av

from legato.audio.frames import from_frames
from legato.errors import EngineFailed
from legato.events import Pcm

#: Mono samples and their rate.
DecodedPcm: TypeAlias = tuple[Pcm, int]

_MOST_BAD_PACKETS = 25


def unreadable(reason: str) -> EngineFailed:
    return EngineFailed(f"The provider's audio cannot be read: {reason}. It must send PCM, WAV, MP3 or Ogg.")


class FormatDecoder(ABC):
    @abstractmethod
    def feed(self, data: bytes) -> list[DecodedPcm]: ...

    def finish(self) -> list[DecodedPcm]:
        return []


class PacketDecoder:
    """One of libav's decoders, mixed down to mono. It passes over a damaged packet, but not a run of them."""

    def __init__(self, codec: str, extradata: bytes | None = None) -> None:
        self.context = cast(av.AudioCodecContext, av.CodecContext.create(codec, "r"))
        self.context.thread_count = 1
        if extradata:
            self.context.extradata = extradata
        self._bad_packets = 0
        self._shape: tuple[str, str, int] | None = None

    def decode(self, packet: bytes) -> list[DecodedPcm]:
        if not packet:
            return []  # libav would take it for the end of the stream
        try:
            frames = self.context.decode(av.Packet(packet))
        except av.FFmpegError as error:
            self._bad_packets += 1
            if self._bad_packets > _MOST_BAD_PACKETS:
                raise unreadable("it is damaged") from error
            return []
        self._bad_packets = 0
        return [self._mono(frame) for frame in frames]

    def _mono(self, frame: av.AudioFrame) -> DecodedPcm:
        shape = (frame.format.name, frame.layout.name, frame.sample_rate)
        if shape != self._shape:
            self._shape = shape
            self._mixer = av.AudioResampler("s16", "mono", threads=1)
        return from_frames(self._mixer.resample(frame)), frame.sample_rate
