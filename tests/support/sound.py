"""Test signals, and decoders that are independent of Legato's."""

import subprocess

import numpy as np

from tests.support.programs import require_program


def sine(seconds, rate, frequency=440.0, level=0.3):
    return (level * np.sin(2 * np.pi * frequency * np.arange(round(seconds * rate)) / rate)).astype(
        np.float32
    )


def marked_second(rate):
    """One second of PCM: 440 Hz, and 1500 Hz for the last 50 ms."""
    samples = sine(1, rate)
    samples[-(rate // 20) :] = sine(1, rate, 1500)[: rate // 20]
    return np.rint(samples * 32768).astype(np.int16)


def pitch(samples, rate):
    """The strongest frequency."""
    return np.abs(np.fft.rfft(samples * np.hanning(len(samples)), rate)).argmax()


def snr(reference, actual):
    """In dB."""
    reference, actual = reference.astype(float), actual.astype(float)
    return 10 * np.log10(np.sum(reference**2) / (np.sum((reference - actual) ** 2) + 1e-30))


def cut(whole, seed, longest):
    """Pieces of random sizes, some of them empty."""
    random = np.random.default_rng(seed)
    at = 0
    while at < len(whole):
        size = int(random.integers(0, longest + 1))
        yield whole[at : at + size]
        at += size


def run(program, *arguments, data=None):
    """The output of a program that must succeed."""
    done = subprocess.run([require_program(program), *map(str, arguments)], input=data, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def ffmpeg_decode(data, format, rate):
    """PCM at this rate, by the system's ffmpeg. Raw formats are taken to have that rate too."""
    raw = {"pcm": "s16le", "mulaw": "mulaw"}.get(format)
    source = ["-f", raw, "-ar", rate] if raw else ["-err_detect", "crccheck+explode"]
    pcm = run("ffmpeg", "-v", "error", *source, "-i", "-", "-ar", rate, "-f", "s16le", "-", data=data)
    return np.frombuffer(pcm, "<i2")
