"""MP3 and AAC: runs of frames that each describe themselves."""

from legato.audio.encoders.base import AudioEncoder
from legato.audio.encoders.codecs import Codec
from legato.events import Pcm

#: LAME's 576 samples and the decoder's 529.
_MP3_DELAY = 1105
_AAC_DELAY = 1024
_ADTS_RATES = (96000, 88200, 64000, 48000, 44100, 32000, 24000, 22050, 16000, 12000, 11025, 8000)
_ADTS_HEADER_SIZE = 7


class Mp3Encoder(AudioEncoder):
    def __init__(self, sample_rate: int) -> None:
        super().__init__(sample_rate)
        self._codec = Codec("libmp3lame", sample_rate)
        self.delay = _MP3_DELAY / sample_rate
        # A frame that is filling, and what LAME looks ahead: one frame of 1152 samples, or two of 576.
        self.holdback = self._codec.frame_size + 1152 + _MP3_DELAY

    def _encode(self, pcm: Pcm) -> bytes:
        return b"".join(self._codec.encode(pcm))

    def _flush(self) -> bytes:
        return b"".join(self._codec.flush())


class AacEncoder(AudioEncoder):
    def __init__(self, sample_rate: int) -> None:
        super().__init__(sample_rate)
        self._codec = Codec("aac", sample_rate)
        self.delay = _AAC_DELAY / sample_rate
        # A frame that is filling, and one of look-ahead.
        self.holdback = 2 * self._codec.frame_size + _AAC_DELAY
        # ADTS: MPEG-4 with no CRC, the low-complexity profile, one channel, a variable bit rate.
        self._fields = 0xFFF1 << 40 | 1 << 38 | _ADTS_RATES.index(sample_rate) << 34 | 1 << 30 | 0x7FF << 2

    def _encode(self, pcm: Pcm) -> bytes:
        return self._frames(self._codec.encode(pcm))

    def _flush(self) -> bytes:
        return self._frames(self._codec.flush())

    def _frames(self, packets: list[bytes]) -> bytes:
        return b"".join(
            (self._fields | (_ADTS_HEADER_SIZE + len(packet)) << 13).to_bytes(_ADTS_HEADER_SIZE) + packet
            for packet in packets
        )
