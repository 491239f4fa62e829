"""Recordings of people from Debian's packages, as float samples at 16 kHz, and what a line does to them."""

import wave
from pathlib import Path

import numpy as np
import soxr

from tests.support.programs import unavailable
from tests.support.sound import run

RATE = 16000
ASTERISK = Path("/usr/share/asterisk/sounds/en_US_f_Allison")
SPHINX = Path("/usr/share/pocketsphinx/test/data")


def read_wav(path):
    with wave.open(str(path)) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2") / np.float32(32768)
        return soxr.resample(samples, file.getframerate(), RATE)


def asterisk(name):
    """A telephone prompt, such as `digits/8` or `hello`."""
    if not ASTERISK.exists():
        unavailable("Debian's asterisk-core-sounds-en-wav is not installed")
    return read_wav(ASTERISK / f"{name}.wav")


def sphinx(collection):
    """The sentences of `librivox` or `cards`, by their text."""
    if not SPHINX.exists():
        unavailable("Debian's pocketsphinx-testdata is not installed")
    (listing,) = (SPHINX / collection).glob("*transcription")
    lines = [line.removeprefix("<s>").split("</s>") for line in listing.read_text().splitlines()]
    return {text.strip(): read_wav(listing.with_name(f"{name.strip(' ()')}.wav")) for text, name in lines}


def at_level(samples, dbfs):
    """Scaled so that its frames within 20 dB of the loudest have this level."""
    powers = (samples[: len(samples) // 512 * 512].reshape(-1, 512) ** 2).mean(axis=1)
    return samples * np.float32(10 ** (dbfs / 20) / np.sqrt(powers[powers > powers.max() / 100].mean()))


def in_room(samples, before=1.0, after=1.0, dbfs=-65):
    """With silence at its ends, and a room's hiss throughout."""
    padded = np.pad(samples, (round(before * RATE), round(after * RATE)))
    return (padded + np.random.default_rng(0).normal(0, 10 ** (dbfs / 20), len(padded))).astype(np.float32)


def through(response, samples):
    """Played into a room with this impulse response."""
    size = 1 << (len(samples) + len(response)).bit_length()
    return np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(response, size))[: len(samples)]


def mulaw_bytes(samples):
    """As a telephone sends it, at 8 kHz. The encoder is ffmpeg's."""
    data = soxr.resample(samples.astype("<f4"), RATE, 8000).tobytes()
    return run("ffmpeg", "-v", "error", "-f", "f32le", "-ar", 8000, "-i", "-", "-f", "mulaw", "-", data=data)
