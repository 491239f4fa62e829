"""A FLAC stream (RFC 9639) in frames of 20 ms, with fixed predictors and Rice codes.

libav's encoder clears 7 MB of state when it opens, which is too much for each of hundreds of streams.
This one keeps only the frame that is filling. Saved files use libav's, which packs a little tighter.
"""

import numpy as np
from numpy.typing import NDArray

from legato.audio.crc import crc8, crc16
from legato.audio.encoders.base import AudioEncoder
from legato.events import Pcm

_FRAMES_PER_SECOND = 50
#: The rates that a frame's header can name with a code alone, from code 4 on.
_CODED_RATES = (8000, 16000, 22050, 24000, 32000, 44100, 48000)
_RATE_FOLLOWS = 13
_CONSTANT, _VERBATIM, _FIXED = 0, 1, 8
_HIGHEST_ORDER = 3
_HIGHEST_RICE_PARAMETER = 14


class FlacEncoder(AudioEncoder):
    def __init__(self, sample_rate: int) -> None:
        super().__init__(sample_rate)
        self._block_size = self.holdback = sample_rate // _FRAMES_PER_SECOND
        self._waiting: Pcm = np.zeros(0, np.int16)
        self._frames_sent = 0

    def _header(self) -> bytes:
        # STREAMINFO, the only block: mono, 16 bits. Zeros say that sizes, length and MD5 are unknown.
        layout = (self.sample_rate << 44 | 15 << 36).to_bytes(8)
        return b"fLaC\x80\x00\x00\x22" + 2 * self._block_size.to_bytes(2) + bytes(6) + layout + bytes(16)

    def _encode(self, pcm: Pcm) -> bytes:
        pcm = np.concatenate([self._waiting, pcm])
        whole = len(pcm) - len(pcm) % self._block_size
        self._waiting = pcm[whole:].copy()
        return b"".join(self._frame(block) for block in pcm[:whole].reshape(-1, self._block_size))

    def _flush(self) -> bytes:
        return self._frame(self._waiting) if len(self._waiting) else b""

    def _frame(self, block: Pcm) -> bytes:
        rate = self.sample_rate
        rate_code = 4 + _CODED_RATES.index(rate) if rate in _CODED_RATES else _RATE_FOLLOWS
        header = (
            bytes([0xFF, 0xF8, 0x70 | rate_code, 0x08])  # the block size follows; mono; 16 bits
            + _frame_number(self._frames_sent)
            + (len(block) - 1).to_bytes(2)
            + (rate.to_bytes(2) if rate_code == _RATE_FOLLOWS else b"")
        )
        self._frames_sent += 1
        frame = header + crc8(header) + _subframe(block)
        return frame + crc16(frame)


def _subframe(block: Pcm) -> bytes:
    plain = block.astype(">i2").tobytes()
    if plain == plain[:2] * len(block):
        return bytes([_CONSTANT << 1]) + plain[:2]
    # The fixed predictor of order n leaves the nth difference.
    residuals = [block.astype(np.int32)]
    for _ in range(min(_HIGHEST_ORDER, len(block) - 1)):
        residuals.append(residuals[-1][1:] - residuals[-1][:-1])
    size, order = min((int(np.abs(rest).sum()) // len(rest), order) for order, rest in enumerate(residuals))
    parameter = min(size.bit_length(), _HIGHEST_RICE_PARAMETER)
    coded = plain[: 2 * order] + _rice(residuals[order], parameter)
    if len(coded) >= len(plain):
        return bytes([_VERBATIM << 1]) + plain
    return bytes([(_FIXED + order) << 1]) + coded


def _rice(residual: NDArray[np.int32], parameter: int) -> bytes:
    """One partition. Each value is its high part in unary, a 1, and its low `parameter` bits."""
    folded = (residual << 1) ^ (residual >> 31)
    # Before the values come 10 bits: the method and the partition order, both 0, and the parameter.
    ends = 10 + np.cumsum((folded >> parameter) + (1 + parameter))
    tails = folded & ((1 << parameter) - 1) | 1 << parameter
    # A tail has at most 15 bits, so it lies in two 16-bit words. Tails do not overlap: adding joins them.
    last_word = (ends - 1) >> 4
    shifted = tails << (-ends & 15)
    words = np.bincount(last_word, shifted & 0xFFFF)
    words[:-1] += np.bincount(last_word, shifted >> 16)[1:]
    words[0] += parameter << 6
    return words.astype(">u2").tobytes()[: (ends[-1] + 7) // 8]


def _frame_number(number: int) -> bytes:
    """Coded as UTF-8 codes a character, but with no upper limit and no gaps."""
    if number < 0x80:
        return bytes([number])
    more = (number.bit_length() - 2) // 5
    lead = (0xFF80 >> more & 0xFF) | number >> 6 * more
    return bytes([lead, *(0x80 | number >> 6 * place & 0x3F for place in reversed(range(more)))])
