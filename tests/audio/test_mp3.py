import io
import tracemalloc
from functools import cache

import av
import numpy as np
import pytest

from legato import Mp3FrameReader
from tests.support.sound import cut

RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)


@cache
def encoded(rate=22050, variable=False, layout="mono"):
    """A file from libav, with ID3v2, an Info frame and ID3v1; and its frames as PyAV's demuxer cuts them."""
    noise = np.random.default_rng(rate).normal(0, 0.2, 30000) * np.linspace(0, 1, 30000) ** 4
    file = io.BytesIO()
    with av.open(file, "w", "mp3", container_options={"write_id3v1": "1"}) as container:
        container.metadata["title"] = "Noise"
        stream = container.add_stream("libmp3lame", rate, layout=layout)
        stream.options = {"b": "48000", "abr": str(int(variable)), "compression_level": "9"}
        frame = av.AudioFrame.from_ndarray(noise.astype(np.float32)[None], "flt", "mono")
        frame.sample_rate, frame.pts = rate, 0
        container.mux(stream.encode(frame) + stream.encode(None))
    return file.getvalue(), demux(file.getvalue())


def demux(data):
    with av.open(io.BytesIO(data), format="mp3") as container:
        return [bytes(packet) for packet in container.demux() if packet.size]


def read(pieces):
    reader = Mp3FrameReader()
    return [frame for piece in pieces for frame in reader.feed(piece)] + reader.finish()


def id3v2(body, flags=0):
    size = bytes(len(body) >> shift & 0x7F for shift in (21, 14, 7, 0))
    return b"ID3\x04\x00" + bytes([flags]) + size + body


@pytest.mark.parametrize("rate", RATES)
@pytest.mark.parametrize(("variable", "layout"), [(False, "mono"), (True, "stereo")])
def test_the_frames_are_those_of_pyav_however_the_bytes_are_cut(rate, variable, layout):
    data, expected = encoded(rate, variable, layout)
    # Sizes differ through the variable bit rate, or through the padding byte.
    assert (len({len(frame) for frame in expected}) > 1) == (variable or rate % 11025 == 0)
    for seed, longest in enumerate((2, 100, 5000)):
        info, *frames = read(cut(data, seed, longest))
        assert info[:40].count(b"Info") + info[:40].count(b"Xing") == 1
        assert frames == expected


def test_a_frame_leaves_with_its_last_byte():
    _, (first, second, *rest) = encoded()
    reader = Mp3FrameReader()
    assert reader.feed(first + second) == [first, second]
    for frame in rest:
        assert reader.feed(frame[:-1]) == []
        assert reader.feed(frame[-1:]) == [frame]


def test_frames_inside_tags_are_not_sound():
    _, frames = encoded()
    sound = b"".join(frames)
    with_footer = id3v2(sound[:2000], flags=0x10) + b"3DI" + bytes(7)
    id3v1 = b"TAG" + frames[0][:125]
    assert read(cut(id3v2(sound[:3000]) + sound + id3v1 + with_footer + sound, 0, 7)) == frames + frames


def test_streams_of_different_kinds_can_follow_each_other():
    frames = encoded(8000)[1] + encoded(44100, True, "stereo")[1] + encoded(24000)[1]
    assert read(cut(b"".join(frames), 0, 500)) == frames


def test_the_ends_of_a_stream():
    _, frames = encoded()
    assert read([b"".join(frames)[50:-50]]) == frames[1:-1]
    assert read([frames[0]]) == [frames[0]]
    assert read([frames[0][:4] + bytes(20), *frames]) == frames


@pytest.mark.parametrize("seed", range(60))
def test_damage_costs_only_the_frames_that_it_touches(seed):
    random = np.random.default_rng(seed)
    _, frames = encoded(RATES[seed % 9], seed % 2 == 1, "stereo" if seed % 2 else "mono")
    pieces, intact = list(frames), dict(enumerate(frames))
    for index in range(3 + seed % 4, len(frames) - 3, 5):
        frame = frames[index]
        garbage = random.bytes(random.integers(1, 3000))
        pieces[index] = [
            garbage + frame,
            b"\xff" * 9 + frame,
            frame[: random.integers(4, len(frame) - 1)],
            frame[random.integers(1, len(frame)) :],
            garbage[:4].ljust(4) + frame[4:],
        ][random.integers(5)]
        if not pieces[index].endswith(frame):
            del intact[index]
    data = b"".join(pieces)
    found = read(cut(data, seed, 400))
    assert found == read([data]) == list(intact.values())
    assert set(demux(data)) & set(frames) <= set(found)
    assert demux(b"".join(found)) == found


def test_garbage_and_huge_tags_give_nothing_and_take_no_memory():
    random, reader = np.random.default_rng(0), Mp3FrameReader()
    tracemalloc.start()
    try:
        for lead in (b"", b"\xff" * 4096, b"ID3" * 1000, b"ID3\x03\x00\x00\x7f\x7f\x7f\x7f"):
            assert reader.feed(lead) == []
            assert not any(reader.feed(random.bytes(4096)) for _ in range(250))
        assert tracemalloc.get_traced_memory()[1] < 100_000
    finally:
        tracemalloc.stop()
    assert reader.finish() == []
    assert reader.feed(b"".join(encoded()[1])) == encoded()[1]
