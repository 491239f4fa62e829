import os
import struct
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pytest
import soundfile

from legato.audio.files import AudioFile
from legato.audio.formats import FORMATS
from legato.errors import InvalidRequest
from tests.support.sound import cut, ffmpeg_decode, marked_second, run, snr

PCM = marked_second(24000)[:-77]


def save(path, format, pcm=PCM, rate=24000):
    with AudioFile(path, format, rate) as file:
        for piece in cut(pcm, 0, 3000):
            file.write(piece)
    return path


@pytest.mark.parametrize("format", FORMATS)
def test_a_file_decodes_to_what_was_written(tmp_path, format):
    path = save(tmp_path / "out", format)
    if format == "mp3":
        decoded = np.frombuffer(run("mpg123", "-qs", path), "<i2")
    else:
        decoded = ffmpeg_decode(path.read_bytes(), format, 24000)
    if format == "aac":  # ADTS has nowhere to state the length
        decoded = decoded[1024:][: len(PCM)]
    assert len(decoded) == len(PCM)
    assert snr(PCM, decoded) > 15
    assert os.listdir(tmp_path) == ["out"]
    assert save(tmp_path / "again", format).read_bytes() == path.read_bytes()


@pytest.mark.parametrize("format", ["wav", "flac", "mp3", "opus"])
@pytest.mark.parametrize("rate", [8000, 24000, 48000])
def test_the_header_states_the_exact_length(tmp_path, format, rate):
    info = soundfile.info(save(tmp_path / "out", format, rate=rate))
    assert (info.frames, info.samplerate, info.channels) == (len(PCM), rate, 1)


def test_wav_sizes_flac_checksum_and_webm_duration(tmp_path):
    data = save(tmp_path / "out.wav", "wav").read_bytes()
    assert struct.unpack_from("<4xI32xI", data) == (len(data) - 8, len(data) - 44)
    run("flac", "--test", "--warnings-as-errors", save(tmp_path / "out.flac", "flac"))
    with av.open(save(tmp_path / "out.webm", "webm")) as container:
        assert container.duration / av.time_base == pytest.approx(len(PCM) / 24000, abs=0.01)


@pytest.mark.parametrize("format", ["wav", "mp3", "opus", "webm", "flac"])
def test_a_file_with_no_sound_still_opens(tmp_path, format):
    with av.open(save(tmp_path / "out", format, PCM[:0])) as container:
        assert not any(frame.to_ndarray().any() for frame in container.decode(audio=0))


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("error", [KeyboardInterrupt, ConnectionError])
def test_a_failure_leaves_the_older_file_and_nothing_else(tmp_path, format, error):
    path = tmp_path / "out"
    path.write_bytes(b"older")
    with pytest.raises(error), AudioFile(path, format, 24000) as file:
        file.write(PCM)
        assert path.read_bytes() == b"older"
        raise error
    assert path.read_bytes() == b"older"
    assert os.listdir(tmp_path) == ["out"]


@pytest.mark.parametrize(("name", "cause"), [("missing/out.wav", "No such file"), (".", "Is a directory")])
def test_a_bad_path_is_refused_before_any_work(tmp_path, name, cause):
    with pytest.raises(InvalidRequest, match=cause):
        AudioFile(tmp_path / name, "wav", 24000).__enter__()


@pytest.mark.parametrize("format", ["wav", "mp3", "webm"])
def test_a_disk_with_no_room_is_one_clear_error(tmp_path, format):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(InvalidRequest, match="File too large"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
        try:
            save(tmp_path / "out", format, np.tile(PCM, 10))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert os.listdir(tmp_path) == []


def test_a_link_and_the_permissions_of_an_older_file_are_kept(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    assert save(tmp_path / "link", "pcm").is_symlink()
    assert (tmp_path / "real").read_bytes() == PCM.tobytes()
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with ThreadPoolExecutor() as pool:
        received = pool.submit(pipe.read_bytes)
        assert save(pipe, "wav").is_fifo()
    assert received.result() == save(tmp_path / "file", "wav").read_bytes()
