"""Runs the stateful flow and vocoder: from latents to sound, a few frames at a time."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from legato.engines.piper import layout
from legato.engines.piper.encoder import Floats
from legato.engines.piper.graph import Graph, Tensors
from legato.events import Samples

_FLAGS = {flag: np.array([flag]) for flag in (False, True)}
# The flow has most of the weights and little arithmetic, so it is cheapest in long steps.
_FLOW_BATCH = 64


@dataclass(frozen=True, slots=True, eq=False)
class _StageState:
    tensors: Tensors
    fed: int = 0
    finished: bool = False


class _Stage:
    def __init__(self, path: Path, shape: layout.StageLayout, device: str, threads: int) -> None:
        self._graph = Graph(path, device, threads)
        self._silence = {
            f"state{number}": np.zeros((1, 1, length, channels), np.float32)
            for number, (length, channels) in enumerate(shape.states)
        }
        #: Frames of input beyond those that it has put out. Its first step needs more, unless it is the last.
        self.lookahead = math.ceil(shape.delay / shape.rate)

    def start(self, speaker: Tensors) -> _StageState:
        return _StageState({**self._silence, **speaker})

    def run(self, state: _StageState, frames: Floats, last: bool, urgent: bool) -> tuple[_StageState, Floats]:
        inputs = {
            **state.tensors,
            "x": frames[None, None],
            "first": _FLAGS[not state.fed],
            "last": _FLAGS[last],
        }
        result, *states = self._graph.run(inputs, urgent=urgent)
        tensors = {**state.tensors, **dict(zip(self._silence, states, strict=True))}
        return _StageState(tensors, state.fed + len(frames), last), result[0, 0]


@dataclass(frozen=True, slots=True, eq=False)
class Progress:
    """How far a sentence has been decoded. It never changes, so it can be continued in more than one way."""

    flow: _StageState
    vocoder: _StageState
    #: What the flow has made and the vocoder has not taken yet.
    features: Floats
    samples: int = 0

    @property
    def finished(self) -> bool:
        return self.vocoder.finished


class Decoder:
    def __init__(self, folder: Path, device: str = "cpu", threads: int = 1) -> None:
        shapes = layout.Layout.read(folder)
        self._flow = _Stage(folder / layout.FLOW, shapes.flow, device, threads)
        self._vocoder = _Stage(folder / layout.VOCODER, shapes.vocoder, device, threads)
        self._no_features = np.zeros((0, shapes.vocoder.channels), np.float32)
        self.channels = shapes.flow.channels
        self.samples_per_frame = shapes.vocoder.rate
        self.flops_per_frame = shapes.flow.flops_per_frame + shapes.vocoder.flops_per_frame
        #: The latents that a frame's sound depends on, after its own.
        self.lookahead = self._flow.lookahead + self._vocoder.lookahead

    def start(self, speaker: Tensors) -> Progress:
        return Progress(self._flow.start(speaker), self._vocoder.start(speaker), self._no_features)

    def decode(
        self,
        progress: Progress,
        latents: Floats,
        *,
        ended: bool,
        until: int,
        urgent: bool = False,
        ahead: bool = False,
    ) -> tuple[Progress, Samples]:
        """The sound that follows `progress`, at least to frame `until` or to the end.

        `latents` start at the sentence's first frame. Unless they have `ended`, they must reach `lookahead`
        frames past `until`. An `urgent` step may use more than one core. One that works `ahead` saves
        later ones time.
        """
        flow, vocoder, features = progress.flow, progress.vocoder, progress.features
        wanted = until + self._vocoder.lookahead - vocoder.fed
        if wanted <= 0 or progress.finished:
            return progress, np.zeros(0, np.float32)
        if len(features) < wanted and not flow.finished:
            end = max(until + self.lookahead, flow.fed + _FLOW_BATCH if ahead else 0)
            flow, made = self._flow.run(flow, latents[flow.fed : end], ended and end >= len(latents), urgent)
            features = np.concatenate([features, made])
        last = flow.finished and wanted >= len(features)
        vocoder, sound = self._vocoder.run(vocoder, features[:wanted], last, urgent)
        samples = progress.samples + len(sound)
        return replace(
            progress, flow=flow, vocoder=vocoder, features=features[wanted:], samples=samples
        ), sound[:, 0]
