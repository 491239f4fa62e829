"""Opus in its two containers. Each call's packets make a whole Ogg page or a whole WebM cluster."""

import struct
from abc import abstractmethod

import numpy as np

from legato.audio import ogg
from legato.audio.encoders.base import AudioEncoder
from legato.audio.encoders.codecs import Codec
from legato.events import Pcm

#: Both containers count Opus in samples at this rate, whatever the input's.
_CLOCK = 48000
_PACKET_MS = 20
_PACKET_TICKS = _CLOCK * _PACKET_MS // 1000
#: This many of the largest packets still fit the 255 segments of an Ogg page.
_MOST_PACKETS = 40


class _OpusEncoder(AudioEncoder):
    """Its `delay` is 0, since both containers tell the decoder to drop the codec's lead-in."""

    def __init__(self, sample_rate: int) -> None:
        super().__init__(sample_rate)
        self._codec = Codec("libopus", sample_rate)
        self._pre_skip = int.from_bytes(self._codec.extradata[10:12], "little")
        self._lookahead = self._pre_skip * sample_rate // _CLOCK
        self._packets_sent = 0
        self.holdback = self._codec.frame_size + self._lookahead

    def _encode(self, pcm: Pcm) -> bytes:
        packets = self._codec.encode(pcm)
        units = []
        for start in range(0, len(packets), _MOST_PACKETS):
            group = packets[start : start + _MOST_PACKETS]
            units.append(self._wrap(group, excess=None))
            self._packets_sent += len(group)
        return b"".join(units)

    def _flush(self) -> bytes:
        excess = -(self._codec.samples_taken + self._lookahead) % self._codec.frame_size
        packets = self._codec.encode(np.zeros(self._lookahead + excess, np.int16))
        return self._wrap(packets, excess * _CLOCK // self.sample_rate)

    @abstractmethod
    def _wrap(self, packets: list[bytes], excess: int | None) -> bytes:
        """One page or cluster. For the last, `excess` is the ticks of padding that the decoder must drop."""


class OggEncoder(_OpusEncoder):
    def __init__(self, sample_rate: int) -> None:
        super().__init__(sample_rate)
        self._last_page = 1

    def _header(self) -> bytes:
        tags = b"OpusTags" + struct.pack("<I6sI", 6, b"legato", 0)
        return ogg.page([self._codec.extradata], 0, 0, ogg.FIRST) + ogg.page([tags], 1, 0)

    def _wrap(self, packets: list[bytes], excess: int | None) -> bytes:
        self._last_page += 1
        granule = (self._packets_sent + len(packets)) * _PACKET_TICKS - (excess or 0)
        return ogg.page(packets, self._last_page, granule, 0 if excess is None else ogg.LAST)


class WebmEncoder(_OpusEncoder):
    def _header(self) -> bytes:
        document = _element(
            0x1A45DFA3,  # EBML
            _element(0x4282, b"webm"),  # DocType
            _number(0x4287, 4),  # DocTypeVersion
            _number(0x4285, 2),  # DocTypeReadVersion
        )
        endless_segment = bytes.fromhex("18538067 01ffffffffffffff")
        info = _element(
            0x1549A966,  # Info
            _number(0x2AD7B1, 1_000_000),  # TimestampScale: milliseconds
            _element(0x4D80, b"legato"),  # MuxingApp
            _element(0x5741, b"legato"),  # WritingApp
        )
        track = _element(
            0xAE,  # TrackEntry
            _number(0xD7, 1),  # TrackNumber
            _number(0x73C5, 1),  # TrackUID
            _number(0x83, 2),  # TrackType: audio
            _element(0x86, b"A_OPUS"),  # CodecID
            _element(0x63A2, self._codec.extradata),  # CodecPrivate
            _number(0x56AA, _nanoseconds(self._pre_skip)),  # CodecDelay
            _number(0x56BB, 80_000_000),  # SeekPreRoll
            # Audio: SamplingFrequency and Channels
            _element(0xE1, _element(0xB5, struct.pack(">f", _CLOCK)), _number(0x9F, 1)),
        )
        return document + endless_segment + info + _element(0x1654AE6B, track)  # Tracks

    def _wrap(self, packets: list[bytes], excess: int | None) -> bytes:
        blocks = []
        for index, packet in enumerate(packets):
            place = struct.pack(">Bh", 0x81, index * _PACKET_MS)  # track 1, and the time in the cluster
            if excess and index == len(packets) - 1:
                # BlockGroup: a Block and its DiscardPadding
                block = _element(0xA1, place, b"\x00", packet)
                blocks.append(_element(0xA0, block, _number(0x75A2, _nanoseconds(excess))))
            else:
                blocks.append(_element(0xA3, place, b"\x80", packet))  # SimpleBlock, a key frame
        # Cluster, with its Timestamp
        return _element(0x1F43B675, _number(0xE7, self._packets_sent * _PACKET_MS), *blocks)


def _element(identifier: int, *parts: bytes) -> bytes:
    body = b"".join(parts)
    # The width leaves the size short of all ones, which would mean "unknown".
    width = (len(body) + 1).bit_length() // 7 + 1
    size = (1 << 7 * width | len(body)).to_bytes(width)
    return identifier.to_bytes((identifier.bit_length() + 7) // 8) + size + body


def _number(identifier: int, value: int) -> bytes:
    """The top bit stays clear, so that it reads the same signed or unsigned."""
    return _element(identifier, value.to_bytes(value.bit_length() // 8 + 1))


def _nanoseconds(ticks: int) -> int:
    return round(ticks * 1_000_000_000 / _CLOCK)
