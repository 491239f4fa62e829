"""Regrouping MP3 bytes into whole frames, without decoding them."""

import re
from dataclasses import dataclass

_MPEG_1 = 3
#: By the header's version bits: MPEG-2.5, 2 and 1.
_SAMPLE_RATES = {0: (11025, 12000, 8000), 2: (22050, 24000, 16000), _MPEG_1: (44100, 48000, 32000)}
_MPEG_1_KBPS = (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320)
_MPEG_2_KBPS = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)
#: The bits of a header that stay the same through a stream, even at a variable bit rate.
_STEADY_BITS = 0xFFFF0CCF

_SYNC = rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb]"
_FRAME = re.compile(_SYNC)
_FRAME_OR_TAG = re.compile(_SYNC + rb"|ID3")
_ID3V2 = re.compile(rb"ID3[\x02-\x04][^\xff].[\x00-\x7f]{4}", re.DOTALL)
_ID3V2_HEADER_SIZE = 10
_ID3V1_SIZE = 128
HEADER_SIZE = 4


@dataclass(frozen=True, slots=True)
class FrameHeader:
    #: In bytes, with the header.
    size: int
    samples: int
    sample_rate: int
    #: Where the side information ends, and so where a Xing tag would start.
    data_at: int
    signature: int


def read_header(data: bytes | bytearray, at: int = 0) -> FrameHeader | None:
    """The Layer III header at this offset, if there is one. Free-format frames state no size and are not."""
    if len(data) < at + HEADER_SIZE or not _FRAME.match(data, at):
        return None
    bits = int.from_bytes(data[at : at + HEADER_SIZE])
    version, kbps_index, rate_index = bits >> 19 & 3, bits >> 12 & 15, bits >> 10 & 3
    if kbps_index in (0, 15) or rate_index == 3:
        return None
    mono = bits >> 6 & 3 == 3
    if version == _MPEG_1:
        samples, kbps, side_size = 1152, _MPEG_1_KBPS[kbps_index - 1], 17 if mono else 32
    else:
        samples, kbps, side_size = 576, _MPEG_2_KBPS[kbps_index - 1], 9 if mono else 17
    rate = _SAMPLE_RATES[version][rate_index]
    size = samples * kbps * 125 // rate + (bits >> 9 & 1)
    return FrameHeader(size, samples, rate, HEADER_SIZE + side_size, bits & _STEADY_BITS)


class Mp3FrameReader:
    """Regroups an MP3 byte stream, cut anywhere, into whole frames.

    It reads MPEG-1, 2 and 2.5 Layer III at any constant or variable bit rate. ID3 tags, garbage and frames
    that were cut short are dropped. Frames are returned untouched, a leading Xing or Info frame among them.
    They do not depend on how the input was cut, and no more than one is held between calls.

    Frames lean on the ones before them, so give them all to one decoder.
    """

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._to_skip = 0
        self._after_frame = False
        self._signature: int | None = None

    def feed(self, data: bytes) -> list[bytes]:
        """The frames that these bytes complete. A stream's first waits for the header of its second."""
        self._buffer += data
        return self._frames(final=False)

    def finish(self) -> list[bytes]:
        """The stream has ended: a whole frame that was still held, if any. The reader can be used again."""
        frames = self._frames(final=True)
        self._buffer.clear()
        self._to_skip, self._after_frame, self._signature = 0, False, None
        return frames

    def _frames(self, final: bool) -> list[bytes]:
        frames = []
        while self._seek(final):
            header = read_header(self._buffer)
            genuine = self._is_genuine(header, final) if header else False
            if genuine is None:
                break
            if header and genuine:
                frames.append(bytes(self._buffer[: header.size]))
                self._signature, self._after_frame = header.signature, True
                self._to_skip = header.size
            else:
                self._to_skip = 1
        return frames

    def _seek(self, final: bool) -> bool:
        """Drop everything before the next four bytes that may be a header. False if more input is needed."""
        buffer = self._buffer
        while True:
            skipped = min(self._to_skip, len(buffer))
            del buffer[:skipped]
            self._to_skip -= skipped
            if len(buffer) < HEADER_SIZE:
                return False
            after_frame, self._after_frame = self._after_frame, False
            found = _FRAME_OR_TAG.search(buffer)
            if after_frame and buffer.startswith(b"TAG"):
                self._to_skip = _ID3V1_SIZE
            elif not found or found.start():
                self._to_skip = found.start() if found else len(buffer) - 2
            elif not buffer.startswith(b"ID3"):
                return True
            elif len(buffer) < _ID3V2_HEADER_SIZE and not final:
                return False
            else:
                self._to_skip = _id3v2_size(buffer) or 1

    def _is_genuine(self, header: FrameHeader, final: bool) -> bool | None:
        """Whether the buffer starts with a whole frame, or None if it is too soon to tell."""
        buffer = self._buffer
        if len(buffer) < header.size:
            return False if final else None
        if header.signature == self._signature and not self._holds_another(header):
            return True
        # Sync bits turn up by chance. What follows tells a real frame from those, and from one cut short.
        if len(buffer) < header.size + HEADER_SIZE:
            return len(buffer) == header.size if final else None
        if buffer.startswith((b"TAG", b"ID3"), header.size):
            return True
        following = read_header(buffer, header.size)
        if following is None:
            return False
        # An encoder's flags may change after a Xing frame, but not the rate or the number of channels.
        return (following.sample_rate, following.data_at) == (header.sample_rate, header.data_at)

    def _holds_another(self, header: FrameHeader) -> bool:
        """Whether a header of the same stream seems to start inside the frame, as when bytes were lost."""
        for found in _FRAME.finditer(self._buffer, 1, header.size):
            part = self._buffer[found.start() : min(found.start() + HEADER_SIZE, header.size)]
            missing_bits = 8 * (HEADER_SIZE - len(part))
            if int.from_bytes(part) & _STEADY_BITS >> missing_bits == header.signature >> missing_bits:
                return True
        return False


def _id3v2_size(data: bytearray) -> int | None:
    if not _ID3V2.match(data):
        return None
    size = data[6] << 21 | data[7] << 14 | data[8] << 7 | data[9]
    has_footer = data[3] == 4 and data[5] & 0x10
    return size + _ID3V2_HEADER_SIZE * (2 if has_footer else 1)
