"""Whisper's input: a log-mel spectrogram with a column every 10 ms."""

import functools

import numpy as np
from faster_whisper.feature_extractor import FeatureExtractor
from numpy.typing import NDArray

from legato.events import Pcm
from legato.recognition.base import SAMPLE_RATE

HOP = 160
_FFT = 400
_WINDOW = (np.hanning(_FFT + 1)[:-1] / 32768).astype(np.float32)


def log_mel(pcm: Pcm, columns: int, bands: int) -> NDArray[np.float32]:
    """The audio followed by silence, with shape (1, bands, columns).

    Equal to faster-whisper's, but it transforms no padding and wakes no BLAS threads, which spin.
    """
    padded = np.pad(np.pad(pcm, (0, _FFT)), (_FFT // 2, 0), "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, _FFT)[::HOP][:columns]
    power = np.abs(np.fft.rfft(frames * _WINDOW)) ** 2
    bins, weights, starts = _filters(bands)
    heard = np.log10(np.maximum(np.add.reduceat(power[:, bins] * weights, starts, axis=1), 1e-10))
    features = np.full((1, bands, columns), -10, np.float32)
    features[0, :, : len(frames)] = heard.T
    scaled: NDArray[np.float32] = (np.maximum(features, heard.max() - 8) + 4) / 4
    return scaled


@functools.cache
def _filters(bands: int) -> tuple[NDArray[np.intp], NDArray[np.float32], NDArray[np.intp]]:
    """The filter bank's few non-zero weights: their bins, their values, and where each band's begin."""
    bank = FeatureExtractor.get_mel_filters(SAMPLE_RATE, _FFT, bands).astype(np.float32)
    rows, bins = np.nonzero(bank)
    return bins, bank[rows, bins], np.searchsorted(rows, np.arange(bands))
