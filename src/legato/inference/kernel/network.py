"""A chain that is ready to run, in steps of any size that together give the sound of one piece."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from legato.inference.kernel.chain import Array, ChainSignal, Layer, in_order, require
from legato.inference.kernel.fusion import fused
from legato.inference.kernel.library import NativeKernel, native_kernel
from legato.inference.kernel.native import NativeRunner
from legato.inference.kernel.schedule import Schedule
from legato.inference.kernel.toom_cook import choose_tiling
from legato.inference.kernel.vectors import VectorTable


class _Runner(Protocol):
    state_size: int

    def run(
        self,
        state: Array,
        vectors: Array,
        inputs: Mapping[int, Array],
        step: tuple[int, int, bool],
        urgent: bool,
    ) -> tuple[Array, Array]: ...


@dataclass(frozen=True, slots=True, eq=False)
class NetworkState:
    """It never changes, so any number of streams can go on from it: a fork costs nothing."""

    network: "Network"
    vectors: Array
    history: Array
    #: The frames that it has taken.
    fed: int = 0
    finished: bool = False


class Network:
    """Shared by all voices and streams, on any threads. Raises ValueError for a size that does not fit."""

    def __init__(
        self,
        result: ChainSignal,
        usual_frames: int,
        device: str = "cpu",
        kernel: NativeKernel | bool = True,
        *,
        precise: bool = False,
    ) -> None:
        """The weights are packed for steps of about `usual_frames`, and `result` is not needed afterwards.

        `kernel` may name one to use, or be false to keep to onnxruntime. A `precise` network rounds about
        10 dB less in its widest layers, for a twentieth more work.
        """
        result = fused(result)
        signals = in_order(result)
        self._schedule, self._vectors = Schedule(result), VectorTable(signals)
        self._runner: _Runner
        native = native_kernel() if kernel is True and device == "cpu" else kernel
        if isinstance(native, NativeKernel):
            self._runner = NativeRunner(
                native,
                signals,
                self._schedule,
                self._vectors,
                lambda layer, rate: choose_tiling(layer, usual_frames * rate, precise),
            )
        else:
            # It needs the onnx package, which is slow to import and large in memory.
            from legato.inference.kernel.portable import PortableRunner

            self._runner = PortableRunner(device, signals, self._schedule, self._vectors)
        #: Each way rounds differently, so this belongs in the key of any cached sound.
        self.runs_on = native.instruction_set if isinstance(native, NativeKernel) else f"onnxruntime {device}"
        self.input_channels = {name: signals[n].channels for name, n in self._schedule.inputs.items()}
        self.channels, self.rate, self.delay = result.channels, result.rate, result.delay
        #: The frames of input that it needs beyond a frame to give all of that frame's rows.
        self.lookahead = math.ceil(result.delay / result.rate)
        #: Counted as for direct convolution.
        self.flops_per_frame = sum(
            2 * layer.convolution.weight.size * layer.source.rate
            for layer in signals
            if isinstance(layer, Layer) and layer.convolution
        )

    def start(self, vectors: Mapping[str, Array] | None = None) -> NetworkState:
        """The state before any input, with a voice's named vectors. Make it once for each voice."""
        history = np.zeros(self._runner.state_size, np.float32)
        return NetworkState(self, self._vectors.fill(vectors or {}), history)

    def run(
        self, state: NetworkState, inputs: Mapping[str, Array], *, last: bool = False, urgent: bool = False
    ) -> tuple[NetworkState, NDArray[np.float32]]:
        """The result's next rows, for the same number of frames of each input as [rows, channels].

        They end `delay` rows short of the input, until the `last` step. An `urgent` one may use two cores.
        """
        schedule = self._schedule
        require(state.network is self and not state.finished, "a state that it cannot go on from")
        require(inputs.keys() == schedule.inputs.keys(), f"the inputs {', '.join(schedule.inputs)}")
        given = {number: inputs[name] for name, number in schedule.inputs.items()}
        frames = len(given[0]) // int(schedule.rates[0])
        for number, rows in given.items():
            fits = rows.shape == (frames * schedule.rates[number], schedule.channels[number])
            require(fits, "an input of another shape")
        step = min(state.fed, schedule.settled), frames, last
        history, made = self._runner.run(state.history, state.vectors, given, step, urgent)
        return NetworkState(self, state.vectors, history, state.fed + frames, last), made
