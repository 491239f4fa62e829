"""libav's encoders, set up alike for streams and for files."""

from typing import cast

import av

from legato.audio.frames import to_frame
from legato.events import Pcm

#: For each lossy codec: its sample format and its options. Each option halves the CPU time or better.
_SETUPS = {
    # Without the bit reservoir a frame is complete when it is coded, not one or two frames later.
    "libmp3lame": ("s16p", {"compression_level": "7", "reservoir": "0"}),
    "libopus": ("s16", {"compression_level": "5"}),
    "aac": ("fltp", {"aac_coder": "fast"}),
}


def configure(context: av.AudioCodecContext, sample_rate: int) -> None:
    context.format, options = _SETUPS.get(context.name, ("s16", {}))
    context.options = dict(options)
    context.sample_rate = sample_rate
    context.layout = "mono"
    context.thread_count = 1
    bit_rate = 32000 if sample_rate < 16000 else 64000 if sample_rate < 32000 else 96000
    context.bit_rate = min(bit_rate, 48000) if context.name == "libopus" else bit_rate


class Codec:
    """Samples in any number go in; packets of `frame_size` samples come out."""

    def __init__(self, name: str, sample_rate: int, **options: str) -> None:
        self._context = cast(av.AudioCodecContext, av.CodecContext.create(name, "w"))
        configure(self._context, sample_rate)
        self._context.options |= options
        self._context.open()
        self.frame_size = self._context.frame_size
        self.extradata = self._context.extradata or b""
        self.samples_taken = 0

    def encode(self, pcm: Pcm) -> list[bytes]:
        frame = to_frame(pcm, self._context.sample_rate)
        frame.pts = self.samples_taken
        self.samples_taken += len(pcm)
        return [bytes(packet) for packet in self._context.encode(frame)]

    def flush(self) -> list[bytes]:
        return [bytes(packet) for packet in self._context.encode(None)]
