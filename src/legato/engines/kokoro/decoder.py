"""Runs Kokoro's decoder with frozen norms: from latents to sound, a few frames at a time."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from legato.engines.kokoro import layout
from legato.engines.kokoro.spectra import InverseStft, SineSource
from legato.engines.streaming.model import Floats
from legato.events import Samples
from legato.inference.kernel.network import Network, NetworkState
from legato.inference.kernel.storage import load_chain

# The trunk has 130 MB of weights and little arithmetic, so it is cheapest in long steps.
_TRUNK_BATCH, _TRUNK_STOCK = 24, 48
_GENERATOR_STEP = 12


def trunk_inputs(latents: Floats) -> dict[str, Floats]:
    return {"text": latents[:, : layout.TEXT_CHANNELS], "contours": latents[:, layout.TEXT_CHANNELS :]}


@dataclass(frozen=True, slots=True, eq=False)
class KokoroState:
    """How far a sentence has been decoded. It never changes, so it can be continued in more than one way."""

    trunk: NetworkState
    generator: NetworkState
    #: What the trunk has made and the generator has not taken yet.
    features: Floats
    overlap: Samples | None = None
    samples: int = 0

    @property
    def finished(self) -> bool:
        return self.generator.finished


class KokoroDecoder:
    """Shared by all voices and streams."""

    def __init__(self, folder: Path, device: str) -> None:
        self._trunk = Network(load_chain(folder / layout.TRUNK), _TRUNK_BATCH, device)
        self._generator = Network(load_chain(folder / layout.GENERATOR), _GENERATOR_STEP, device)
        self._source, self._inverse = SineSource(folder), InverseStft(folder)
        # The inverse STFT holds back one more row's worth.
        self._generator_lookahead = math.ceil((self._generator.delay + 1) / self._generator.rate)
        self.channels = layout.CHANNELS
        self.samples_per_frame = layout.SAMPLES_PER_FRAME
        self.lookahead = self._trunk.lookahead + self._generator_lookahead
        self.runs_on = self._generator.runs_on

    def start(self, norms: Mapping[str, Floats]) -> KokoroState:
        no_features = np.zeros((0, self._trunk.channels), np.float32)
        return KokoroState(self._trunk.start(norms), self._generator.start(norms), no_features)

    def decode(
        self, state: KokoroState, latents: Floats, *, ended: bool, until: int, urgent: bool, ahead: bool
    ) -> tuple[KokoroState, Samples]:
        wanted = self._wanted(state, until)
        if wanted <= 0 or state.finished:
            return state, np.zeros(0, np.float32)
        if self.needs_flow(state, until):
            end = max(until + self.lookahead, state.trunk.fed + _TRUNK_BATCH if ahead else 0)
            state = self._run_trunk(state, latents, ended, end, urgent)
        features, left = np.split(state.features, [wanted])
        first, last = state.generator.fed, state.trunk.finished and not len(left)
        source = self._source.inputs(
            latents[:, layout.PITCH], first, first + len(features) // self._trunk.rate
        )
        generator, spectra = self._generator.run(
            state.generator, {"features": features, **source}, last=last, urgent=urgent
        )
        overlap, sound = self._inverse.run(state.overlap, spectra, last=last)
        return KokoroState(state.trunk, generator, left, overlap, state.samples + len(sound)), sound

    def needs_flow(self, state: KokoroState, until: int) -> bool:
        return len(state.features) < self._wanted(state, until) and not state.trunk.finished

    def stock_up(self, state: KokoroState, latents: Floats, *, ended: bool) -> KokoroState:
        left = len(latents) - state.trunk.fed
        # Even shares, since a short last step would cost nearly as much as a long one.
        share = math.ceil(left / max(1, round(left / _TRUNK_STOCK)))
        return self._run_trunk(state, latents, ended, state.trunk.fed + share, urgent=False)

    def _wanted(self, state: KokoroState, until: int) -> int:
        """The rows of features that the generator must take to give sound up to this frame."""
        return (until + self._generator_lookahead - state.generator.fed) * self._trunk.rate

    def _run_trunk(
        self, state: KokoroState, latents: Floats, ended: bool, end: int, urgent: bool
    ) -> KokoroState:
        inputs, last = trunk_inputs(latents[state.trunk.fed : end]), ended and end >= len(latents)
        trunk, made = self._trunk.run(state.trunk, inputs, last=last, urgent=urgent)
        return replace(state, trunk=trunk, features=np.concatenate([state.features, made]))
