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

from legato.audio.encoders.codecs import configure
from legato.audio.formats import check_format
from legato.audio.frames import to_frame
from legato.errors import InvalidRequest
from legato.events import Pcm

#: For each format, libav's muxer and codec.
_MUXERS = {
    "pcm": ("s16le", "pcm_s16le"),
    "wav": ("wav", "pcm_s16le"),
    "mulaw": ("mulaw", "pcm_mulaw"),
    "aac": ("adts", "aac"),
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
        self._samples = 0

    def __enter__(self) -> Self:
        muxer, codec = _MUXERS[self._format]
        with self._explained(), ExitStack() as stack:
            partial = stack.enter_context(partial_file(self._path))
            # "bitexact" leaves random identifiers out, so that the same sound makes the same file.
            self._container = stack.enter_context(
                av.open(f"file:{partial}", "w", muxer, container_options={"fflags": "+bitexact"})
            )
            self._stream = cast(av.AudioStream, self._container.add_stream(codec, self._sample_rate))
            configure(self._stream.codec_context, self._sample_rate)
            self._container.start_encoding()
            self._stack = stack.pop_all()
        return self

    def write(self, pcm: Pcm) -> None:
        if len(pcm):
            frame = to_frame(pcm, self._sample_rate)
            frame.pts = self._samples
            self._samples += len(pcm)
            with self._explained():
                self._container.mux(self._stream.encode(frame))

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            with self._explained(), self._stack:
                if not self._samples and self._format in ("mp3", "opus", "webm", "flac"):
                    # Players refuse these with no packet in them.
                    self.write(np.zeros(self._sample_rate // 50, np.int16))
                self._container.mux(self._stream.encode(None))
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
def partial_file(path: Path) -> Iterator[Path]:
    """An empty file, which takes the place of `path` if all goes well."""
    if path.exists() and not path.is_file():
        # A pipe or a device must not be replaced, and cannot seek: it gets a copy at the end.
        with path.open("wb") as device, tempfile.TemporaryDirectory() as folder:
            partial = Path(folder, "partial")
            yield partial
            with partial.open("rb") as finished:
                shutil.copyfileobj(finished, device)
        return
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".legato-{secrets.token_hex(8)}.part")
    partial.touch(exist_ok=False)
    try:
        yield partial
        with partial.open("r+b") as finished:
            os.fsync(finished.fileno())
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
