"""Whatever audio a provider sends, as mono PCM, decoded by one decoder as the bytes come."""

import re

import av

from legato.audio.decoders.base import DecodedPcm, FormatDecoder, unreadable
from legato.audio.decoders.compressed import AdtsDecoder, FlacDecoder, Mp3Decoder, OggDecoder
from legato.audio.decoders.plain import RawDecoder, WavDecoder
from legato.audio.mp3 import HEADER_SIZE, read_header
from legato.audio.pcm import PcmAssembler, mulaw_to_pcm

__all__ = ["AudioDecoder"]

_MP3_TYPES = ("audio/mpeg", "audio/mp3", "audio/mpeg3", "audio/x-mp3", "audio/x-mpeg")
#: These promise a header that the first bytes turned out not to have, or a container that is not read here.
_CONTAINER_TYPE = re.compile(r"wav|ogg|opus|flac|aac|webm|mp4|m4a|matroska")
_TEXT_TYPE = re.compile(r"^text/|json|xml")
_ADTS = re.compile(rb"\xff[\xf0\xf1\xf8\xf9]")
_ADTS_HEADER_SIZE = 7
_ENOUGH_TO_TELL = 8


class AudioDecoder:
    """Reads WAV, MP3, Ogg (Opus, Vorbis), FLAC and ADTS. Audio with no header is 16-bit PCM at `pcm_rate`.

    The first bytes count for more than `content_type`, which servers often get wrong.
    Both methods return (samples, their rate) pairs, none empty, and raise EngineFailed for what is not audio.
    """

    def __init__(self, pcm_rate: int = 24000, content_type: str | None = None) -> None:
        media_type, _, parameters = (content_type or "").lower().partition(";")
        self._media_type = media_type.strip()
        stated = re.search(r'rate="?([1-9]\d{3,5})\b', parameters)
        self._stated_rate = int(stated[1]) if stated else None
        self._pcm_rate = self._stated_rate or pcm_rate
        self._head = b""
        self._decoder: FormatDecoder | None = None
        self._heard = False

    def feed(self, data: bytes) -> list[DecodedPcm]:
        return self._decode(data, final=False)

    def finish(self) -> list[DecodedPcm]:
        pieces = self._decode(b"", final=True)
        if self._decoder and not self._heard:
            raise unreadable("there is no sound in it")
        return pieces

    def _decode(self, data: bytes, final: bool) -> list[DecodedPcm]:
        if self._decoder is None:
            self._head += data
            self._decoder = self._choose(self._head, final) if self._head else None
            if self._decoder is None:
                return []
            data, self._head = self._head, b""
        try:
            pieces = self._decoder.feed(data) + (self._decoder.finish() if final else [])
        except av.FFmpegError as error:
            raise unreadable("its header is damaged") from error
        pieces = [piece for piece in pieces if len(piece[0])]
        self._heard = self._heard or bool(pieces)
        return pieces

    def _choose(self, head: bytes, final: bool) -> FormatDecoder | None:
        if len(head) < _ENOUGH_TO_TELL and not final:
            return None
        if head.startswith((b"RIFF", b"RF64")):
            return WavDecoder()
        if head.startswith(b"OggS"):
            return OggDecoder()
        if head.startswith(b"fLaC"):
            return FlacDecoder()
        if head.startswith(b"\x1a\x45\xdf\xa3") or head[4:8] == b"ftyp":
            raise unreadable("WebM and MP4 are not read")
        if head.startswith((b"ID3\x02", b"ID3\x03", b"ID3\x04")):
            return AdtsDecoder() if "aac" in self._media_type else Mp3Decoder()
        # Raw samples can look like one frame header, but hardly like two that are a frame apart.
        for frame_size, decoder in ((_mp3_size, Mp3Decoder), (_adts_size, AdtsDecoder)):
            if size := frame_size(head):
                if len(head) < size + _ADTS_HEADER_SIZE and not final:
                    return None
                if frame_size(head[size:]) and head[size + 1] == head[1]:
                    return decoder()
        return self._choose_by_type()

    def _choose_by_type(self) -> FormatDecoder:
        if self._media_type in _MP3_TYPES:
            return Mp3Decoder()
        if self._media_type in ("audio/basic", "audio/pcmu"):
            return RawDecoder(mulaw_to_pcm, self._stated_rate or 8000)
        if _TEXT_TYPE.search(self._media_type):
            raise unreadable("it is text")
        if _CONTAINER_TYPE.search(self._media_type):
            raise unreadable("it does not start as its media type says")
        return RawDecoder(PcmAssembler().feed, self._pcm_rate)


def _mp3_size(data: bytes) -> int | None:
    header = read_header(data[:HEADER_SIZE])
    return header.size if header else None


def _adts_size(data: bytes) -> int | None:
    if len(data) < _ADTS_HEADER_SIZE or not _ADTS.match(data):
        return None
    size = int.from_bytes(data[3:6]) >> 5 & 0x1FFF
    return size if size > _ADTS_HEADER_SIZE else None
