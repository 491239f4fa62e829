"""The signal processing at both ends of Kokoro's generator: the sine source, and the inverse STFT."""

from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from legato.engines.kokoro import layout
from legato.engines.kokoro.layout import BINS, GROUP, GROUP_HOP, HOP, SAMPLES_PER_FRAME, WINDOW
from legato.engines.streaming.model import Floats
from legato.events import Samples

_SAMPLES_PER_PITCH = SAMPLES_PER_FRAME // 2
#: A lower pitch means no voice.
_VOICED = 10
_AMPLITUDE = 0.1
#: The phase of anything smaller is rounding error. The stock graph uses that as it falls.
_NOTHING = 1e-6
#: The first group starts this many spectra before the first one.
_GROUP_LEAD = (GROUP - GROUP_HOP) // 2
#: The sound's first spectrum reaches this many samples before its start.
_OVERHANG = WINDOW // 2 - HOP


class SineSource:
    """Harmonics of the pitch, as spectra. They do not depend on how the pitch is cut into steps."""

    def __init__(self, folder: Path) -> None:
        with np.load(folder / layout.SIGNAL) as weights:
            self._weights = _AMPLITUDE * weights["harmonics"].astype(np.float64)
            self._offset = float(weights["offset"])
        self._window = np.hanning(WINDOW + 1)[:-1].astype(np.float32)

    def inputs(self, pitch: Floats, start: int, end: int) -> dict[str, Floats]:
        """The generator's inputs for these frames.

        `pitch` has two values for every frame from the first, to one past `end` unless the sound ends there.
        """
        total = pitch.size * _SAMPLES_PER_PITCH
        first, last = start * layout.SPECTRA_PER_FRAME, end * layout.SPECTRA_PER_FRAME
        numbers = np.arange(first - _GROUP_LEAD, last + _GROUP_LEAD)
        places = np.arange(numbers[0] * HOP - WINDOW // 2, numbers[-1] * HOP + WINDOW // 2)
        # The ends are mirrored.
        wave = self._wave(pitch.ravel(), total - 1 - np.abs(total - 1 - np.abs(places)))
        spectra = self._spectra(sliding_window_view(wave, WINDOW)[::HOP])
        spectra[(numbers < 0) | (numbers * HOP > total)] = 0
        groups = sliding_window_view(spectra, GROUP, axis=0)[::GROUP_HOP]
        return {
            "groups": groups.reshape(len(groups), -1),
            "spectra": spectra[_GROUP_LEAD + 1 :][: last - first],
        }

    def _wave(self, pitch: Floats, places: NDArray[np.int_]) -> NDArray[np.float64]:
        cycles = pitch.astype(np.float64) * (_SAMPLES_PER_PITCH / layout.SAMPLE_RATE)
        position = (places + 0.5) / _SAMPLES_PER_PITCH - 0.5
        phase = 2 * np.pi * np.interp(position, np.arange(len(pitch)), np.cumsum(cycles))
        harmonics = np.sin(phase[:, None] * np.arange(1, len(self._weights) + 1))
        voiced = pitch[places // _SAMPLES_PER_PITCH] > _VOICED
        wave: NDArray[np.float64] = np.tanh((harmonics * self._weights).sum(axis=1) * voiced + self._offset)
        return wave

    def _spectra(self, windows: NDArray[np.float64]) -> Floats:
        spectra = np.fft.rfft(windows * self._window)
        sizes = np.abs(spectra)
        return np.hstack([sizes, np.angle(spectra) * (sizes > _NOTHING)], dtype=np.float32)


class InverseStft:
    """Its state is the end of the sound so far, to which later spectra will add."""

    def __init__(self, folder: Path) -> None:
        with np.load(folder / layout.SIGNAL) as weights:
            self._basis: Floats = weights["inverse"] * np.float32(WINDOW / HOP)

    def run(self, overlap: Samples | None, rows: Floats, *, last: bool) -> tuple[Samples | None, Samples]:
        """`rows` hold log magnitudes, then angles whose sines are phases. `overlap` is None at first."""
        if not len(rows) and not last:
            return overlap, np.zeros(0, np.float32)
        magnitudes, phases = np.exp(rows[:, :BINS]), np.sin(rows[:, BINS:])
        parts = np.hstack([magnitudes * np.cos(phases), magnitudes * np.sin(phases)])
        # Not a matrix product, which would wake BLAS's threads.
        windows = np.einsum("tb,bw->tw", parts, self._basis)
        done = len(rows) * HOP
        sound = np.zeros(done + WINDOW - HOP, np.float32)
        for at in range(0, WINDOW, HOP):
            sound[at : at + done] += windows[:, at : at + HOP].ravel()
        if overlap is not None:
            sound[: len(overlap)] += overlap
        return sound[done:], sound[_OVERHANG if overlap is None else 0 : done + _OVERHANG * last]
