import io
import struct

import av
import numpy as np
import pytest
import soundfile

from legato.audio.encoders import open_encoder
from legato.audio.formats import FORMATS
from legato.audio.mp3 import Mp3FrameReader
from tests.support.sound import cut, ffmpeg_decode, marked_second, pitch, run, snr

MPEG_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)
OPUS_RATES = (8000, 12000, 16000, 24000, 48000)
CODEC_RATES = {"mp3": MPEG_RATES, "aac": MPEG_RATES, "opus": OPUS_RATES, "webm": OPUS_RATES}
EVERY_CASE = [(format, rate) for format in FORMATS for rate in CODEC_RATES.get(format, (8000, 11025, 48000))]


def encode(pieces, format, rate):
    encoder = open_encoder(format, rate)
    return [*map(encoder.encode, pieces), encoder.finish()]


def decode_here(data, format, rate):
    """With libav's demuxers and decoders, which is quicker than starting a program."""
    raw = {"pcm": "s16le", "mulaw": "mulaw"}.get(format)
    with av.open(
        io.BytesIO(data), format=raw, options={"sample_rate": str(rate)} if raw else {}
    ) as container:
        to_rate = av.AudioResampler("s16", "mono", rate)
        frames = [out for frame in [*container.decode(audio=0), None] for out in to_rate.resample(frame)]
    return np.concatenate([frame.to_ndarray()[0] for frame in frames])


@pytest.mark.parametrize(("format", "rate"), EVERY_CASE)
def test_a_second_decodes_as_that_second_to_its_end(format, rate):
    pcm = marked_second(rate)
    decoded = ffmpeg_decode(b"".join(encode(cut(pcm, 0, rate // 10), format, rate)), format, rate)
    decoded = decoded[round(open_encoder(format, rate).delay * rate) :]
    assert 0 <= len(decoded) - rate <= {"mp3": 1152, "aac": 1024}.get(format, 0)
    assert pitch(decoded[:rate], rate) == 440
    assert pitch(decoded[rate - rate // 40 : rate], rate) == pytest.approx(1500, abs=10)
    assert snr(pcm, decoded[:rate]) > 15


@pytest.mark.parametrize("format", FORMATS)
def test_the_cuts_make_no_difference(format):
    pcm = np.tile(marked_second(24000), 2)
    whole, pieces = (b"".join(encode(parts, format, 24000)) for parts in ([pcm], cut(pcm, 1, 900)))
    assert np.array_equal(decode_here(whole, format, 24000), decode_here(pieces, format, 24000))


@pytest.mark.parametrize(("format", "rate"), EVERY_CASE)
def test_no_more_than_the_holdback_is_ever_missing(format, rate):
    encoder, sent, taken = open_encoder(format, rate), b"", 0
    assert encoder.holdback <= {"mp3": 3409, "aac": 3072}.get(format, 0.027 * rate)
    # Each piece stops one sample short of a frame, which is when most is held.
    frame = {"mp3": 1152, "aac": 1024}.get(format, rate // 50)
    for size in (6 * frame - 1, frame, frame):
        sent += encoder.encode(marked_second(rate)[:size])
        taken += size
        heard = len(decode_here(sent, format, rate)) - encoder.delay * rate
        assert heard >= taken - encoder.holdback - 1


def ogg_length(chunk):
    assert chunk.startswith(b"OggS")
    return 27 + chunk[26] + sum(chunk[27 : 27 + chunk[26]])


def webm_length(chunk):
    if chunk.startswith(bytes.fromhex("18538067")):
        return 12
    assert chunk[:4].hex() in ("1a45dfa3", "1549a966", "1654ae6b", "1f43b675")
    width = 9 - chunk[4].bit_length()
    return 4 + width + (int.from_bytes(chunk[4 : 4 + width]) ^ 1 << 7 * width)


def adts_length(chunk):
    assert chunk.startswith(b"\xff\xf1")
    return int.from_bytes(chunk[3:6]) >> 5 & 0x1FFF


@pytest.mark.parametrize(
    ("format", "length"), [("opus", ogg_length), ("webm", webm_length), ("aac", adts_length)]
)
def test_each_chunk_holds_whole_pages_clusters_or_frames(format, length):
    chunks = encode(cut(marked_second(24000), 2, 3000), format, 24000)
    assert sum(map(bool, chunks)) > 10
    for chunk in chunks:
        while chunk:
            assert length(chunk) <= len(chunk)
            chunk = chunk[length(chunk) :]


def test_each_chunk_holds_whole_mp3_or_flac_frames():
    pieces = list(cut(marked_second(22050), 3, 3000))
    for chunk in encode(pieces, "mp3", 22050):
        reader = Mp3FrameReader()
        assert b"".join(reader.feed(chunk) + reader.finish()) == chunk
    first, *rest = filter(None, encode(pieces, "flac", 22050))
    assert first.startswith(b"fLaC")
    assert {chunk[:2] for chunk in rest} == {b"\xff\xf8"}


def test_a_streamed_wav_has_one_header_with_the_maximum_sizes():
    pcm = marked_second(24000)
    data = b"".join(encode(cut(pcm, 4, 3000), "wav", 24000))
    assert struct.unpack_from("<4xI32xI", data) == (0xFFFFFFFF, 0xFFFFFFFF)
    assert data[44:] == pcm.tobytes()
    assert np.array_equal(soundfile.read(io.BytesIO(data), dtype="int16")[0], pcm)


def test_the_reference_decoder_gets_every_flac_sample_back():
    random = np.random.default_rng(5)
    spike = np.zeros(400)
    spike[200] = 32767
    kinds = [random.normal(0, level, 1000) for level in (0.3, 3, 300, 8000, 1e6)]
    kinds += [spike, np.full(999, -32768), np.tile([32767, -32768], 400), marked_second(8000)]
    # The silence takes frame numbers past one and two bytes.
    pcm = np.clip(np.concatenate([*kinds, np.zeros(2050 * 160), *kinds]), -32768, 32767).astype(np.int16)
    for last_frame in (1, 3):
        pcm = pcm[: (len(pcm) // 160 - 1) * 160 + last_frame]
        data = b"".join(encode([pcm], "flac", 8000))
        raw = ("--force-raw-format", "--endian=little", "--sign=signed")
        assert run("flac", "-dc", *raw, "-", data=data) == pcm.tobytes()
    assert len(b"".join(encode([marked_second(24000)], "flac", 24000))) < 24000  # half the size of PCM


def test_the_reference_tools_accept_the_ogg_stream(tmp_path):
    pcm = np.tile(marked_second(24000), 2)[:-123]
    path = tmp_path / "stream.opus"
    path.write_bytes(b"".join(encode([pcm], "opus", 24000)))
    assert b"WARNING" not in run("opusinfo", path)
    decoded = np.frombuffer(run("opusdec", "--quiet", "--no-dither", path, "-"), "<i2")
    assert len(decoded) == len(pcm)
    assert snr(pcm, decoded) > 15


def test_mpg123_plays_the_mp3_stream_after_the_stated_delay():
    pcm = marked_second(24000)
    data = b"".join(encode([pcm], "mp3", 24000))
    decoded = np.frombuffer(run("mpg123", "-qs", "--no-gapless", "-", data=data), "<i2")
    assert snr(pcm, decoded[round(open_encoder("mp3", 24000).delay * 24000) :][:24000]) > 20


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("length", [0, 1])
def test_the_end_comes_once_even_with_next_to_no_sound(format, length):
    encoder = open_encoder(format, 24000)
    data = encoder.encode(np.ones(length, np.int16)) + encoder.finish()
    assert bool(data) == bool(length or format in ("wav", "opus", "webm", "flac"))
    assert encoder.finish() == b""
