"""Runs the stateful flow and vocoder: from latents to sound, a few frames at a time."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from legato.engines.piper import layout
from legato.engines.piper.encoder import Floats, Tensors, open_network
from legato.events import Samples
from legato.inference.kernel.network import NetworkState

# The flow has most of the weights and little arithmetic, so it is cheapest in long steps.
_FLOW_BATCH, _FLOW_STOCK = 64, 192
_USUAL_FLOW_STEP, _USUAL_VOCODER_STEP = 96, 32


@dataclass(frozen=True, slots=True, eq=False)
class DecoderState:
    """How far a sentence has been decoded. It never changes, so it can be continued in more than one way."""

    flow: NetworkState
    vocoder: NetworkState
    #: What the flow has made and the vocoder has not taken yet.
    features: Floats
    samples: int = 0

    @property
    def finished(self) -> bool:
        return self.vocoder.finished


class LatentDecoder:
    def __init__(self, folder: Path, device: str = "cpu") -> None:
        self._flow = open_network(folder / layout.FLOW, _USUAL_FLOW_STEP, device)
        self._vocoder = open_network(folder / layout.VOCODER, _USUAL_VOCODER_STEP, device)
        self._no_features = np.zeros((0, self._flow.channels), np.float32)
        self.channels = self._flow.input_channels["x"]
        self.runs_on = self._vocoder.runs_on
        self.samples_per_frame = self._vocoder.rate
        self.flops_per_frame = self._flow.flops_per_frame + self._vocoder.flops_per_frame
        #: The latents that a frame's sound depends on, after its own.
        self.lookahead = self._flow.lookahead + self._vocoder.lookahead

    def start(self, speaker: Tensors) -> DecoderState:
        return DecoderState(self._flow.start(speaker), self._vocoder.start(speaker), self._no_features)

    def decode(
        self,
        state: DecoderState,
        latents: Floats,
        *,
        ended: bool,
        until: int,
        urgent: bool = False,
        ahead: bool = False,
    ) -> tuple[DecoderState, Samples]:
        """The sound that follows `state`, at least to frame `until` or to the end.

        `latents` start at the sentence's first frame. Unless they have `ended`, they must reach `lookahead`
        frames past `until`. An `urgent` step may use more than one core. One that works `ahead` saves
        later ones time.
        """
        wanted = self._wanted(state, until)
        if wanted <= 0 or state.finished:
            return state, np.zeros(0, np.float32)
        if self.needs_flow(state, until):
            end = max(until + self.lookahead, state.flow.fed + _FLOW_BATCH if ahead else 0)
            state = self._run_flow(state, latents, ended, end, urgent)
        flow, features = state.flow, state.features
        last = flow.finished and wanted >= len(features)
        vocoder, sound = self._vocoder.run(state.vocoder, {"x": features[:wanted]}, last=last, urgent=urgent)
        return DecoderState(flow, vocoder, features[wanted:], state.samples + len(sound)), sound[:, 0]

    def needs_flow(self, state: DecoderState, until: int) -> bool:
        return len(state.features) < self._wanted(state, until) and not state.flow.finished

    def stock_up(self, state: DecoderState, latents: Floats, *, ended: bool) -> DecoderState:
        """A long step of the flow alone. The latents must reach as far as for `decode`."""
        left = len(latents) - state.flow.fed
        # Even shares, since a short last step would cost nearly as much as a long one.
        share = math.ceil(left / max(1, round(left / _FLOW_STOCK)))
        return self._run_flow(state, latents, ended, state.flow.fed + share, urgent=False)

    def _wanted(self, state: DecoderState, until: int) -> int:
        """The frames that the vocoder must take to give sound up to this one."""
        return until + self._vocoder.lookahead - state.vocoder.fed

    def _run_flow(
        self, state: DecoderState, latents: Floats, ended: bool, end: int, urgent: bool
    ) -> DecoderState:
        frames, last = latents[state.flow.fed : end], ended and end >= len(latents)
        flow, made = self._flow.run(state.flow, {"x": frames}, last=last, urgent=urgent)
        return replace(state, flow=flow, features=np.concatenate([state.features, made]))
