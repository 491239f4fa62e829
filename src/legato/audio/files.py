"""Audio files with exact headers, that appear whole or not at all."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self, cast

import av
import numpy as np

from legato.audio.encoders import open_encoder
from legato.audio.encoders.codecs import configure
from legato.audio.encoders.plain import wav_header
from legato.audio.formats import check_format
from legato.audio.frames import to_frame
from legato.errors import InvalidRequest
from legato.events import Pcm

#: The formats whose headers and indexes libav's muxers complete: (muxer, codec).
_MUXED = {
    "mp3": ("mp3", "libmp3lame"),
    "opus": ("ogg", "libopus"),
    "webm": ("webm", "libopus"),
    "flac": ("flac", "flac"),
}


class AudioFile:
    """A context manager. If its block raises, nothing is left and an older file stays as it was."""

    def __init__(self, path: str | os.PathLike[str], format: str, sample_rate: int) -> None:
        check_format(format, sample_rate)
        self._path = Path(path)
        self._format = format
        self._sample_rate = sample_rate

    def __enter__(self) -> Self:
        with self._explained(), ExitStack() as stack:
            draft = stack.enter_context(draft_of(self._path))
            kind = _MuxedWriter if self._format in _MUXED else _StreamWriter
            self._writer = kind(draft, self._format, self._sample_rate)
            stack.callback(self._writer.close)
            self._stack = stack.pop_all()
        return self

    def write(self, pcm: Pcm) -> None:
        if len(pcm):
            with self._explained():
                self._writer.write(pcm)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            with self._explained(), self._stack:
                self._writer.finish()
        else:
            # A second failure while cleaning up must not hide the first.
            with suppress(OSError, av.FFmpegError):
                self._stack.__exit__(type(error), error, error.__traceback__)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, av.FFmpegError) as error:
            raise InvalidRequest(
                f"Cannot write {self._path}: {error.strerror or error}. "
                "Name a file in a folder that exists, can be written to and has room.",
                param="path",
            ) from error


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """An empty file, which takes the place of `path` if all goes well."""
    if path.exists() and not path.is_file():
        # A pipe or a device must not be replaced, and cannot seek: it gets a copy at the end.
        with path.open("wb") as device, tempfile.TemporaryDirectory() as folder:
            draft = Path(folder, "draft")
            yield draft
            with draft.open("rb") as finished:
                shutil.copyfileobj(finished, device)
        return
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".legato-{secrets.token_hex(8)}.part")
    draft.touch(exist_ok=False)
    try:
        yield draft
        with draft.open("r+b") as finished:
            os.fsync(finished.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


class _StreamWriter:
    """For formats whose file is the stream, but for the sizes in WAV's header."""

    def __init__(self, path: Path, format: str, sample_rate: int) -> None:
        self._file = path.open("wb")
        self._format = format
        self._encoder = open_encoder(format, sample_rate)
        self._samples = 0

    def write(self, pcm: Pcm) -> None:
        self._samples += len(pcm)
        self._file.write(self._encoder.encode(pcm))

    def finish(self) -> None:
        self._file.write(self._encoder.finish())
        if self._format == "wav":
            self._file.seek(0)
            self._file.write(wav_header(self._encoder.sample_rate, 2 * self._samples))

    def close(self) -> None:
        self._file.close()


class _MuxedWriter:
    def __init__(self, path: Path, format: str, sample_rate: int) -> None:
        muxer, codec = _MUXED[format]
        # "bitexact" leaves random identifiers out, so that the same sound makes the same file.
        self._container = av.open(f"file:{path}", "w", muxer, container_options={"fflags": "+bitexact"})
        self._stream = cast(av.AudioStream, self._container.add_stream(codec, sample_rate))
        configure(self._stream.codec_context, sample_rate)
        self._sample_rate = sample_rate
        self._samples = 0

    def write(self, pcm: Pcm) -> None:
        frame = to_frame(pcm, self._sample_rate)
        frame.pts = self._samples
        self._samples += len(pcm)
        self._container.mux(self._stream.encode(frame))

    def finish(self) -> None:
        if not self._samples:
            # Players refuse a file with no packet in it.
            self.write(np.zeros(self._sample_rate // 50, np.int16))
        self._container.mux(self._stream.encode(None))

    def close(self) -> None:
        self._container.close()
