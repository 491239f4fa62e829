"""Describes a chain of convolutions, as signals that are made from one another.

A signal is rows of [time, channels], at a whole number of rows for each frame of input. It counts as zero
before its first row and after its last. Build a chain with the functions here, one operation at a time:
`fusion` later joins them into as few layers as it can. Every size is checked as it is built.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
#: A number for each channel, or one for all. A string names one that each voice supplies for itself.
Vector: TypeAlias = Array | float | str
#: `leaky` has the slope `alpha` below zero, and `snake` is x + sin(alpha * x)^2 / alpha.
Activation: TypeAlias = Literal["none", "leaky", "tanh", "sigmoid", "snake"]

MOST_ADDENDS = 2
#: Far beyond any voice. These keep a strange model's sizes from overflowing or exhausting memory.
_MOST_CHANNELS, _MOST_ROWS = 1 << 15, 1 << 16


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise ValueError(f"a chain has {otherwise}")


@dataclass(frozen=True, eq=False)
class ChainSignal:
    channels: int = field(init=False)
    #: Rows for each frame.
    rate: int = field(init=False)
    #: The rows at its end that cannot be made until more frames have come.
    delay: int = field(init=False)

    @property
    def sources(self) -> tuple["ChainSignal", ...]:
        return ()

    def _set_shape(self, channels: int, rate: int, delay: int) -> None:
        require(0 < channels <= _MOST_CHANNELS, f"a signal of {channels} channels")
        require(0 < rate <= _MOST_ROWS and delay <= 16 * _MOST_ROWS, f"a signal of {rate} rows a frame")
        for name, value in (("channels", channels), ("rate", rate), ("delay", max(delay, 0))):
            object.__setattr__(self, name, int(value))


@dataclass(frozen=True, eq=False)
class ChainInput(ChainSignal):
    name: str
    width: int
    rows_per_frame: int = 1

    def __post_init__(self) -> None:
        self._set_shape(self.width, self.rows_per_frame, 0)


@dataclass(frozen=True, eq=False)
class Convolution:
    """Tap k of output row n reads the source's row (n - lead) // stride + k * dilation."""

    #: [stride * outputs, inputs, taps]. With a stride, each place of the taps makes that many rows.
    weight: Array
    bias: Array
    dilation: int = 1
    stride: int = 1
    lead: int = 0
    #: That of a leaky ReLU on the source. 1 is none.
    slope: float = 1.0

    def __post_init__(self) -> None:
        require(self.weight.ndim == 3 and self.weight.size, "a weight without three dimensions")
        require(self.bias.shape == self.weight.shape[:1], "a bias that does not fit its weight")
        require(self.dilation >= 1 and self.stride >= 1, "a dilation or a stride under 1")
        require(len(self.weight) % self.stride == 0, "a weight that does not fit its stride")
        require(0 <= self.lead <= _MOST_ROWS and self.reach <= _MOST_ROWS, "unusual padding")
        require(self.dilation <= _MOST_ROWS and 0 <= self.slope <= 1, "an unusual dilation or slope")

    @property
    def reach(self) -> int:
        return int((self.weight.shape[2] - 1) * self.dilation)


@dataclass(frozen=True, eq=False)
class Layer(ChainSignal):
    """activation((convolution(source) + addends) * factor * scale + shift), where each part is optional."""

    source: ChainSignal
    convolution: Convolution | None = None
    addends: tuple[ChainSignal, ...] = ()
    factor: ChainSignal | None = None
    scale: Vector | None = None
    shift: Vector | None = None
    activation: Activation = "none"
    alpha: Vector | None = None

    def __post_init__(self) -> None:
        source, convolution, others = self.source, self.convolution, self.sources[1:]
        channels, rate, delay = source.channels, source.rate, source.delay
        if convolution:
            stride = convolution.stride
            require(convolution.weight.shape[1] == channels, "a weight that does not fit its source")
            require(not self.factor and (stride == 1 or not others), "a layer that does too much")
            require(convolution.lead < (convolution.reach + 2) * stride, "more padding than its taps reach")
            channels, rate = len(convolution.weight) // stride, rate * stride
            delay = (delay + convolution.reach) * stride - convolution.lead
        require(len(self.addends) <= MOST_ADDENDS, "a layer that does too much")
        require(all((each.channels, each.rate) == (channels, rate) for each in others), "unlike operands")
        require(self.activation in get_args(Activation), f"the activation {self.activation}")
        for vector in (self.scale, self.shift, self.alpha):
            require(np.shape(vector) in ((), (1,), (channels,)), "a vector that does not fit its signal")  # type: ignore[arg-type]
        self._set_shape(channels, rate, max([delay, *(each.delay for each in others)]))

    @property
    def sources(self) -> tuple[ChainSignal, ...]:
        return (self.source, *self.addends, *([self.factor] if self.factor else []))

    @property
    def has_activation(self) -> bool:
        """A scale or a shift counts as one."""
        return self.scale is not None or self.shift is not None or self.activation != "none"


@dataclass(frozen=True, eq=False)
class ChannelSelection(ChainSignal):
    """Some channels of one signal, or of two side by side, in any order."""

    parts: tuple[ChainSignal, ...]
    indices: Array

    def __post_init__(self) -> None:
        require(len(self.parts) in (1, 2), "a selection from more than two signals")
        require(len({part.rate for part in self.parts}) == 1, "unlike operands")
        available = np.arange(sum(part.channels for part in self.parts))
        require(self.indices.ndim == 1 and np.isin(self.indices, available).all(), "no such channel")
        self._set_shape(len(self.indices), self.parts[0].rate, max(part.delay for part in self.parts))

    @property
    def sources(self) -> tuple[ChainSignal, ...]:
        return self.parts


def convolve(
    source: ChainSignal, weight: Array, bias: Array | None = None, dilation: int = 1, lead: int | None = None
) -> Layer:
    """`weight` is [outputs, inputs, taps]. `lead` is the padding in front: by default half of it."""
    bias = np.zeros(len(weight), np.float32) if bias is None else bias
    lead = (weight.shape[-1] - 1) * dilation // 2 if lead is None else lead
    return Layer(source, Convolution(weight, bias, dilation, lead=lead))


def upsample(source: ChainSignal, weight: Array, bias: Array | None, stride: int, crop: int) -> Layer:
    """A transposed convolution, with `weight` [inputs, outputs, taps], less its first `crop` rows."""
    inputs, outputs, width = weight.shape
    taps = math.ceil(width / stride)
    padded = np.pad(weight, [(0, 0), (0, 0), (0, taps * stride - width)])
    # It is a short plain convolution that makes `stride` rows at once.
    phases = padded.reshape(inputs, outputs, taps, stride)[:, :, ::-1].transpose(3, 1, 0, 2)
    biases = np.tile(np.zeros(outputs, np.float32) if bias is None else bias, stride)
    lead = (taps - 1) * stride - crop
    return Layer(source, Convolution(phases.reshape(-1, inputs, taps), biases, stride=stride, lead=lead))


def add(first: ChainSignal, second: ChainSignal) -> Layer:
    return Layer(first, addends=(second,))


def multiply(first: ChainSignal, second: ChainSignal) -> Layer:
    return Layer(first, factor=second)


def activate(
    source: ChainSignal,
    activation: Activation = "none",
    alpha: Vector | None = None,
    *,
    scale: Vector | None = None,
    shift: Vector | None = None,
) -> Layer:
    """activation(source * scale + shift)"""
    return Layer(source, scale=scale, shift=shift, activation=activation, alpha=alpha)


def select(source: ChainSignal, channels: Iterable[int]) -> ChannelSelection:
    return ChannelSelection((source,), np.fromiter(channels, np.int64))


def concatenate(first: ChainSignal, second: ChainSignal) -> ChannelSelection:
    return ChannelSelection((first, second), np.arange(first.channels + second.channels))


def in_order(result: ChainSignal) -> list[ChainSignal]:
    """All that the result is made from: the inputs first, and each signal after its sources.

    One branch is finished before the next begins, so that few signals are alive at once and stay in cache.
    """
    ordered: dict[ChainSignal, None] = {}
    waiting = [result]
    while waiting:
        missing = [source for source in waiting[-1].sources if source not in ordered]
        if missing:
            waiting.append(missing[-1])
        else:
            ordered[waiting.pop()] = None
    return sorted(ordered, key=lambda signal: not isinstance(signal, ChainInput))


def readers_of(signals: Iterable[ChainSignal]) -> dict[ChainSignal, list[ChainSignal]]:
    readers: dict[ChainSignal, list[ChainSignal]] = {signal: [] for signal in signals}
    for reader in readers:
        for source in reader.sources:
            readers[source].append(reader)
    return readers
