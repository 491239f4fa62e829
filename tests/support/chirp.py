"""A voice in which every sample has its own place, and the checks that a player kept them all."""

import numpy as np

from tests.support.tone import RemoteToneEngine, ToneEngine

#: The largest step between two samples of the chirp is 0.035, and a dead stop would make one of up to 0.3.
CLICK = 0.05
FADE = 120


class _Chirp:
    """Low and smooth, so that a click stands out; never periodic, so that a loss or a swap does."""

    def pieces(self, phrase):
        lengths = [len(piece) for piece in super().pieces(phrase)]
        time = np.arange(sum(lengths)) / self.sample_rate
        hertz = 160 + 250 * time / time[-1] + len(phrase.text) % 20
        samples = 0.3 * np.sin(2 * np.pi * np.cumsum(hertz) / self.sample_rate)
        return np.split(samples.astype(np.float32), np.cumsum(lengths)[:-1])


class ChirpEngine(_Chirp, ToneEngine):
    pass


class RemoteChirpEngine(_Chirp, RemoteToneEngine):
    pass


def largest_step(samples):
    return np.abs(np.diff(samples)).max()


def count_breaks(sent, rendered):
    """Assert that all that was sent, pauses aside, was rendered in order. Returns how often it was broken.

    At a break, the same few samples are faded out and later faded in, and the two must add up to them.
    """
    sent, rendered = sent[sent != 0], rendered[rendered != 0]
    breaks = 0
    while not np.array_equal(sent, rendered):
        shared = min(len(sent), len(rendered))
        differences = np.flatnonzero(sent[:shared] != rendered[:shared])
        assert len(differences), f"{len(sent) - len(rendered)} samples are missing at the end"
        sent, rendered = sent[differences[0] :], rendered[differences[0] :]
        fades = [
            size
            for size in range(1, min(FADE, len(sent), len(rendered) // 2) + 1)
            if np.allclose(rendered[:size] + rendered[size : 2 * size], sent[:size], atol=1e-6)
        ]
        assert fades, f"samples were lost or changed, {len(sent)} before the end"
        sent, rendered, breaks = sent[fades[-1] :], rendered[2 * fades[-1] :], breaks + 1
    return breaks
