"""Runs a chain on the kernel: packs its weights, places its signals in memory, and checks each step."""

import math
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import get_args

import numpy as np

from legato.inference.kernel import library, toom_cook
from legato.inference.kernel.chain import (
    Activation,
    Array,
    ChainSignal,
    ChannelSelection,
    Convolution,
    Layer,
    require,
)
from legato.inference.kernel.library import ABSENT, NativeKernel
from legato.inference.kernel.schedule import Schedule
from legato.inference.kernel.vectors import VectorTable, padded

#: A block of tiles is a multiple of the micro-kernel's rows in every instruction set.
_ROWS = 12
#: Floats that stay in a core's second cache beside the rest of a layer's work: 384 KB.
_CACHED = 96 * 1024
#: Floats by which `layers.c` moves the points' buffers apart.
_SKEW = 16
#: A thread keeps its work space for the next step, unless it has more floats than this.
_LARGEST_KEPT = 8 << 20
_LARGEST_STEP = 1 << 30
_threads = threading.local()


@dataclass(frozen=True, slots=True, eq=False)
class _PlannedStep:
    tasks: Array
    arena_size: int
    scratch_size: int


class NativeRunner:
    def __init__(
        self,
        kernel: NativeKernel,
        signals: list[ChainSignal],
        schedule: Schedule,
        vectors: VectorTable,
        choose_tiling: Callable[[Convolution, int], toom_cook.Tiling],
    ) -> None:
        self._kernel, self._schedule = kernel, schedule
        self._tasks = tasks = np.full(len(signals), ABSENT, library.TASK)
        tasks["kind"], tasks["kept"] = library.INPUT, schedule.kept
        tasks["channels"] = tasks["outputs"] = [padded(signal.channels) for signal in signals]
        for name in ("dilation", "tile", "points", "pieces", "block"):
            tasks[name] = 1
        tasks["source_channels"], tasks["other_channels"] = tasks["channels"][schedule.sources[:, :2]].T
        state_sizes = tasks["kept"] * tasks["channels"]
        tasks["state"], self.state_size = state_sizes.cumsum() - state_sizes, int(state_sizes.sum())
        #: [signal, operand]: which of its sources is the source, each addend and the factor, or -1.
        self._operands = np.where(schedule.sources < 0, -1, np.arange(schedule.sources.shape[1]))
        indices: list[int] = []
        for number, (task, signal) in enumerate(zip(tasks, signals, strict=True)):
            if isinstance(signal, ChannelSelection):
                first = signal.parts[0].channels
                task["kind"], task["indices"] = library.SELECTION, len(indices)
                indices += (signal.indices + (signal.indices >= first) * (padded(first) - first)).tolist()
                indices += [ABSENT] * (padded(signal.channels) - signal.channels)
            elif isinstance(signal, Layer):
                task["kind"], task["activation"] = (
                    library.POINTWISE,
                    get_args(Activation).index(signal.activation),
                )
                if signal.factor:
                    self._operands[number, [1 + len(signal.addends), -1]] = -1, 1 + len(signal.addends)
                if (place := vectors.places.get(number)) is not None:
                    task["scale"], task["shift"], task["alpha"] = place + np.arange(3) * task["channels"]
        self._constants = {
            "weights": self._pack(signals, choose_tiling),
            "indices": np.array(indices, np.int32),
            "zeros": np.zeros(tasks["channels"].max(), np.float32),
        }
        self._slots = _share_slots(schedule.sources)
        self._plans: dict[tuple[int, int, bool], _PlannedStep] = {}

    def run(
        self,
        state: Array,
        vectors: Array,
        inputs: Mapping[int, Array],
        step: tuple[int, int, bool],
        urgent: bool,
    ) -> tuple[Array, Array]:
        """The next state and the result's new rows. `step` is as for `Schedule.rows`."""
        if (plan := self._plans.get(step)) is None:
            if len(self._plans) >= 32:
                self._plans.clear()
            plan = self._plans[step] = self._plan(*step)
        space = _work_space(plan.arena_size + 2 * plan.scratch_size)
        arena, scratch = space[: plan.arena_size], space[plan.arena_size :]

        def new_rows(number: int) -> Array:
            out, rows, channels = plan.tasks[["out", "rows", "channels"]][number].item()
            return arena[out : out + rows * channels].reshape(rows, channels)

        for number, given in inputs.items():
            rows = new_rows(number)
            rows[:, : given.shape[1]], rows[:, given.shape[1] :] = given, 0
        next_state = np.empty(self.state_size, np.float32)
        arrays = {"state": state, "next_state": next_state, "vectors": vectors, "arena": arena}
        arrays |= {"scratch": scratch[: plan.scratch_size], "helper_scratch": scratch[plan.scratch_size :]}
        self._kernel.run(plan.tasks, self._constants | arrays, urgent=urgent)
        return next_state, new_rows(-1)[:, : self._schedule.channels[-1]].copy()

    def _pack(
        self, signals: list[ChainSignal], choose_tiling: Callable[[Convolution, int], toom_cook.Tiling]
    ) -> Array:
        """All weights in one array, in the order of their use. The system can give it huge pages."""
        layers, size = [], 0
        for task, signal in zip(self._tasks, signals, strict=True):
            if not isinstance(signal, Layer) or not (convolution := signal.convolution):
                continue
            tiling = choose_tiling(convolution, signal.source.rate)
            task["kind"], task["dilation"] = library.CONVOLUTION, convolution.dilation
            for name in ("tile", "points", "pieces", "piece"):
                task[name] = getattr(tiling, name)
            task["outputs"] = outputs = task["channels"] * convolution.stride
            per_tile = tiling.points * tiling.pieces * task["source_channels"]
            # Weights that stay in cache allow the smallest blocks. Others are read again for each block.
            most_tiles = _ROWS if per_tile * outputs <= _CACHED else max(_CACHED // per_tile, 3 * _ROWS)
            task["block"] = min(most_tiles, library.MOST_TILES) // _ROWS * _ROWS
            tables = tiling.points**2
            sizes = {
                "weights": per_tile * outputs,
                "bias": outputs,
                "to_points": tables,
                "from_points": tables,
            }
            for name, floats in (sizes | {"fold": 1}).items():
                task[name], size = size, size + padded(floats)
            layers.append((task, convolution, tiling))
        require(size < _LARGEST_STEP, "too many weights")
        weights = _aligned(size)
        for layer in layers:
            self._fill(weights, *layer)
        return weights

    def _fill(
        self, weights: Array, task: np.void, convolution: Convolution, tiling: toom_cook.Tiling
    ) -> None:
        def spread(array: Array) -> Array:
            """Pad each row that a place of the taps makes."""
            rows = array.reshape(convolution.stride, -1, *array.shape[1:])
            widths = [(0, 0), (0, task["channels"] - rows.shape[1])] + [(0, 0)] * (array.ndim - 1)
            return np.pad(rows, widths).reshape(-1, *array.shape[1:])

        slope, panel = convolution.slope, self._kernel.panel
        shape = (task["outputs"] // panel, tiling.points, tiling.pieces, task["source_channels"], panel)
        packed = weights[task["weights"] :][: math.prod(shape)].reshape(shape)
        toom_cook.pack(spread(convolution.weight), tiling, packed)
        packed *= (1 + slope) / 2
        to_points, _, from_points = toom_cook.transforms(tiling.points, tiling.piece)
        small: dict[str, Array | float] = {
            "to_points": to_points,
            "from_points": from_points,
            "fold": (1 - slope) / (1 + slope),
        }
        for name, values in (small | {"bias": spread(convolution.bias)}).items():
            weights[task[name] :][: np.size(values)] = np.ravel(values)

    def _plan(self, fed: int, frames: int, last: bool) -> _PlannedStep:
        schedule, tasks = self._schedule, self._tasks.copy()
        rows, channels = schedule.rows(fed, frames, last), tasks["channels"]
        # A layer that upsamples may write up to a stride of rows on either side of its own.
        before, after = np.maximum(schedule.kept, schedule.strides), rows.new + schedule.strides
        slot_sizes = np.zeros(self._slots.max() + 1, np.int64)
        np.maximum.at(slot_sizes, self._slots, (before + after) * channels)
        tasks["out"] = (slot_sizes.cumsum() - slot_sizes)[self._slots] + before * channels
        tasks["rows"], tasks["groups"], tasks["skip"] = rows.new, rows.groups, rows.skip

        sources, is_convolution = schedule.sources, tasks["kind"] == library.CONVOLUTION
        available = (schedule.kept + rows.new)[sources] - rows.reads
        needed = np.repeat(rows.new[:, None], sources.shape[1], axis=1)
        needed[is_convolution, 0] = available[is_convolution, 0]  # The kernel stops at `source_rows`.
        read = (sources >= 0) & (rows.new > 0)[:, None]
        fits = (rows.new >= 0).all() and ((rows.reads >= 0) & (available >= needed))[read].all()
        require(fits and slot_sizes.sum() < _LARGEST_STEP, "a step that does not fit its buffers")
        places = (tasks["out"] - schedule.kept * channels)[sources] + rows.reads * channels[sources]
        places = np.where(self._operands < 0, ABSENT, np.take_along_axis(places, self._operands, axis=1))
        tasks["source"], tasks["other0"], tasks["other1"], tasks["factor"] = places.T
        tasks["source_rows"] = available[:, 0]

        tasks["tiles"] = tiles = toom_cook.count_tiles(rows.groups, tasks["tile"], tasks["dilation"])
        # Even blocks, since a small last one would read all the weights for little.
        blocks = np.maximum(-(-tiles // tasks["block"]), 1)
        tasks["block"] = np.maximum(-(-tiles // (blocks * _ROWS)), 1) * _ROWS
        per_tile = tasks["source_channels"] * tasks["pieces"] + self._kernel.panel
        scratch = tasks["points"] * (tasks["block"] * per_tile + 2 * _SKEW) * is_convolution
        return _PlannedStep(tasks, int(slot_sizes.sum()), int(scratch.max()))


def _share_slots(sources: Array) -> Array:
    """A slot of memory for each signal. It takes the one that was given up last, which is still in cache."""
    last_reader = {
        source: reader for reader, row in enumerate(sources.tolist()) for source in row if source >= 0
    }
    slots: list[int] = []
    free: list[int] = []
    for reader, row in enumerate(sources.tolist()):
        slots.append(free.pop() if free else max(slots, default=-1) + 1)
        free += [slots[source] for source in dict.fromkeys(row) if last_reader.get(source) == reader]
    return np.array(slots)


def _aligned(size: int) -> Array:
    """No vector then straddles two cache lines."""
    floats = np.zeros(size + 16, np.float32)
    return floats[-floats.ctypes.data % 64 // 4 :][:size]


def _work_space(size: int) -> Array:
    space: Array | None = getattr(_threads, "space", None)
    if space is None or len(space) < size:
        space = _aligned(size)
        if size <= _LARGEST_KEPT:
            _threads.space = space
    return space[:size]
