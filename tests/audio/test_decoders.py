import contextlib
import io
import struct
from functools import cache

import numpy as np
import pytest
import soundfile

from legato.audio.decoders import AudioDecoder
from legato.audio.encoders import open_encoder
from legato.errors import EngineFailed
from tests.support.sound import cut, marked_second, pitch, run, snr

#: Container, coding, rate and channels, as libsndfile names them.
KINDS = [
    *(("WAV", coding, 22050, 1) for coding in ("PCM_U8", "PCM_16", "PCM_32", "FLOAT", "ULAW", "ALAW")),
    ("WAVEX", "PCM_24", 44100, 2),
    ("RF64", "PCM_16", 16000, 1),
    ("MP3", "MPEG_LAYER_III", 24000, 1),
    ("MP3", "MPEG_LAYER_III", 44100, 2),
    ("OGG", "OPUS", 48000, 1),
    ("OGG", "OPUS", 48000, 2),
    ("OGG", "VORBIS", 22050, 2),
    ("FLAC", "PCM_24", 32000, 2),
]


@cache
def written(container, coding, rate, channels):
    file = io.BytesIO()
    samples = np.tile(marked_second(rate)[:, None] / 32768, channels)
    soundfile.write(file, samples, rate, coding, format=container)
    return file.getvalue()


def decode(pieces, **options):
    decoder = AudioDecoder(**options)
    decoded = [part for piece in pieces for part in decoder.feed(piece)] + decoder.finish()
    (rate,) = {rate for _, rate in decoded}
    return np.concatenate([pcm for pcm, _ in decoded]), rate


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_a_second_comes_out_as_that_second_however_it_is_cut(kind):
    pcm, rate = decode([written(*kind)])
    assert (len(pcm), rate) == (kind[2], kind[2])
    assert snr(marked_second(rate), pcm) > 20
    data = written(*kind)
    pieces = [*cut(data[:600], 0, 2), *cut(data[600:], 1, 1001)]
    assert np.array_equal(decode(pieces, content_type="audio/pcm")[0], pcm)


@pytest.mark.parametrize("kind", [KINDS[1], KINDS[8], KINDS[10]], ids=str)
def test_whole_files_can_follow_each_other(kind):
    pcm, rate = decode(cut(written(*kind) * 2, 0, 1001))
    assert len(pcm) == 2 * rate
    assert snr(np.tile(marked_second(rate), 2), pcm) > 20


@pytest.mark.parametrize("format", ["pcm", "wav", "mp3", "opus", "aac", "flac"])
def test_sound_comes_out_as_the_bytes_come_in(format):
    encoder, decoder, heard = open_encoder(format, 48000), AudioDecoder(48000), 0
    for count, piece in enumerate(marked_second(48000).reshape(10, -1), 1):
        heard += sum(len(pcm) for pcm, _ in decoder.feed(encoder.encode(piece)))
        assert heard >= count * 4800 - encoder.holdback


def test_adts_and_bare_mp3_are_known_by_their_frames():
    for format in ("adts", "mp3"):
        source = ("-f", "lavfi", "-i", "sine=440:d=1:r=32000")
        data = run("ffmpeg", *source, "-id3v2_version", 0, "-f", format, "-")
        pcm, rate = decode(cut(data, 0, 50))
        assert (rate, pitch(pcm, rate)) == (32000, 440)
        assert 32000 <= len(pcm) < 35000


@pytest.mark.parametrize("start", [b"\xff\xff\xff\xff", b"\xff\xfb\x90\x00", b"\xff\xf1\x50\x40\x10\x00"])
def test_raw_samples_that_look_like_a_header_are_still_samples(start):
    data = start + marked_second(16000).tobytes()
    pcm, rate = decode(cut(data, 0, 99), pcm_rate=16000, content_type="application/octet-stream")
    assert (pcm.tobytes(), rate) == (data, 16000)


def test_the_media_type_can_name_the_rate():
    assert decode([bytes(2)], content_type="audio/L16; codec=pcm; rate=44100")[1] == 44100
    pcm, rate = decode([b"\xff" * 80], content_type="audio/basic")
    assert (pcm.tolist(), rate) == ([0] * 80, 8000)


@pytest.mark.parametrize("size", [0, 1000, 0x7FFFFFDB, 0xFFFFFFFF])
def test_a_wav_header_that_was_written_too_soon_loses_nothing(size):
    data = written("WAV", "PCM_16", 22050, 1)
    assert np.array_equal(decode([data[:40] + struct.pack("<I", size) + data[44:]])[0], marked_second(22050))


def test_other_wav_chunks_are_not_sound():
    data, note = written("WAV", "PCM_16", 22050, 1), b"LIST\x05\x00\x00\x00hello\x00"
    assert np.array_equal(decode(cut(data[:36] + note + data[36:] + note, 0, 9))[0], marked_second(22050))


NOISE = np.random.default_rng(0).bytes(20000)


@pytest.mark.parametrize(
    ("data", "content_type"),
    [
        (NOISE, "audio/mpeg"),
        (NOISE, "audio/wav"),
        (b'{"error": "quota"}', "application/json"),
        (b"<html>Sign in</html>", "text/html; charset=utf-8"),
        (b"RIFF", None),
        (b"RIFF\0\0\0\0WAVE" + NOISE, None),
        (b"OggS" + NOISE, None),
        (b"fLaC" + NOISE, None),
        (b"\x1a\x45\xdf\xa3" + NOISE, None),
    ],
    ids=lambda value: repr(value[:16]) if value else None,
)
def test_what_is_not_audio_is_an_error_and_not_noise(data, content_type):
    with pytest.raises(EngineFailed, match="cannot be read"):
        decode([data], content_type=content_type)


@pytest.mark.parametrize("kind", KINDS[6:], ids=str)
def test_damage_gives_sound_or_a_clear_error(kind):
    outcomes = 0
    for seed in range(30):
        random, data = np.random.default_rng(seed), bytearray(written(*kind))
        for at in random.integers(4, 100 if seed % 2 else len(data), 2):
            data[at] = random.integers(256)
        decoder = AudioDecoder()
        with contextlib.suppress(EngineFailed):
            pieces = decoder.feed(bytes(data)) + decoder.finish()
            assert all(pcm.dtype == np.int16 and pcm.ndim == 1 and rate >= 1000 for pcm, rate in pieces)
            outcomes += 1
    assert outcomes or kind[1] == "VORBIS"  # which has all of its sound in one page
