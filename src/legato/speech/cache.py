"""Finished phrases with their timing, in memory and on disk."""

import asyncio
import hashlib
import json
import logging
import os
import tempfile
import time
import zlib
from contextlib import suppress
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np

from legato import metrics
from legato.aio import Tasks
from legato.config.speech import CacheSettings
from legato.engines.base import Phrase, WordTime
from legato.events import Pcm
from legato.scheduling.threads import in_own_thread

logger = logging.getLogger("legato.speech")

_MEGABYTE = 1024 * 1024
_MAGIC = b"legato phrase 1\n"
_SUFFIX = ".phrase"
#: A part file this old was left by a crash.
_ABANDONED_SECONDS = 3600
_encode_key = json.JSONEncoder(default=float).encode


@dataclass(frozen=True, slots=True, eq=False)
class CachedPhrase:
    pcm: Pcm
    sample_rate: int
    marks: list[WordTime]

    @property
    def size(self) -> int:
        """Bytes in memory, counting the objects that hold the times."""
        return self.pcm.nbytes + sum(300 + 150 * len(mark.phonemes) for mark in self.marks) + 500


def cache_key(engine: str, fingerprint: str, phrase: Phrase, *, improvised: bool = False) -> str:
    """`improvised` marks sound that was begun before its sentence was known."""
    # Empty tuples are left out, so that a new field of that kind keeps the keys that are on disk.
    fields = [value for name in phrase.__slots__ if (value := getattr(phrase, name)) != ()]
    parts = [engine, fingerprint, *fields, improvised]
    return hashlib.sha256(_encode_key(parts).encode()).hexdigest()


class PhraseCache:
    """The least recently used phrase goes first. A damaged or missing file is a miss, never an error."""

    def __init__(self, settings: CacheSettings, folder: Path) -> None:
        self.enabled = settings.enabled
        self._settings = settings
        self._folder = folder
        self._memory: dict[str, CachedPhrase] = {}
        self._memory_bytes = 0
        self._uses_disk = bool(settings.phrases or settings.store_all)
        self._writes = Tasks()
        self._writing = asyncio.Lock()

    def __contains__(self, key: str) -> bool:
        return key in self._memory or (self._uses_disk and os.path.exists(self._path(key)))

    async def get(self, keys: list[str]) -> CachedPhrase | None:
        """The phrase under the first of these keys that has one."""
        key = next((key for key in keys if key in self), None)
        cached = key and (self._memory.get(key) or await asyncio.to_thread(self._read, key))
        metrics.CACHE.labels("hit" if cached else "miss").inc()
        if not key or not cached:
            return None
        self._remember(key, cached)
        return cached

    def put(self, key: str, cached: CachedPhrase, *, lasting: bool = False) -> None:
        self._remember(key, cached)
        if (lasting or self._settings.store_all) and not os.path.exists(self._path(key)):
            self._writes.start(self._write_in_turn(key, cached))

    async def settle(self) -> None:
        """Wait for the files that are being written."""
        await self._writes.join()

    def _remember(self, key: str, cached: CachedPhrase) -> None:
        if older := self._memory.pop(key, None):
            self._memory_bytes -= older.size
        self._memory[key] = cached
        self._memory_bytes += cached.size
        while self._memory_bytes > self._settings.memory_mb * _MEGABYTE:
            self._memory_bytes -= self._memory.pop(next(iter(self._memory))).size

    def _path(self, key: str) -> Path:
        return self._folder / (key + _SUFFIX)

    def _read(self, key: str) -> CachedPhrase | None:
        path = self._path(key)
        try:
            cached = _unpack(path.read_bytes())
        except (OSError, ValueError):
            with suppress(OSError):
                path.unlink()
            return None
        with suppress(OSError):
            os.utime(path)
        return cached

    async def _write_in_turn(self, key: str, cached: CachedPhrase) -> None:
        async with self._writing:
            await in_own_thread(self._write, key, cached)

    def _write(self, key: str, cached: CachedPhrase) -> None:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=self._folder, suffix=".part", delete=False) as part:
                part.write(_pack(cached))
            os.replace(part.name, self._path(key))
            self._prune()
        except OSError as error:
            logger.warning("The cache in %s cannot be written: %s", self._folder, error.strerror)

    def _prune(self) -> None:
        files = []
        for entry in os.scandir(self._folder):
            # Another process may be pruning too.
            with suppress(FileNotFoundError):
                stat = entry.stat()
                if entry.name.endswith(_SUFFIX):
                    files.append((stat.st_mtime, stat.st_size, entry.path))
                elif entry.name.endswith(".part") and time.time() - stat.st_mtime > _ABANDONED_SECONDS:
                    os.unlink(entry.path)
        room = self._settings.disk_mb * _MEGABYTE
        for _, size, path in sorted(files, reverse=True):
            room -= size
            if room < 0:
                Path(path).unlink(missing_ok=True)


def _pack(cached: CachedPhrase) -> bytes:
    """The magic line, a CRC-32 of the rest, a line of JSON, then 16-bit little-endian samples."""
    header = {"sample_rate": cached.sample_rate, "marks": [astuple(mark) for mark in cached.marks]}
    body = json.dumps(header, default=float).encode() + b"\n" + cached.pcm.astype("<i2").tobytes()
    return _MAGIC + zlib.crc32(body).to_bytes(4) + body


def _unpack(data: bytes) -> CachedPhrase:
    body = data[len(_MAGIC) + 4 :]
    if not data.startswith(_MAGIC + zlib.crc32(body).to_bytes(4)):
        raise ValueError("damaged")
    line, _, samples = body.partition(b"\n")
    header = json.loads(line)
    marks = [
        WordTime((int(span[0]), int(span[1])), start, end, tuple(map(tuple, phonemes)))
        for span, start, end, phonemes in header["marks"]
    ]
    return CachedPhrase(np.frombuffer(samples, "<i2").astype(np.int16), header["sample_rate"], marks)
