"""Kokoro's decoder as two chains of convolutions, with a scale and a shift in place of each instance norm."""

import functools
import math

import numpy as np

from legato.engines.kokoro import layout
from legato.engines.kokoro.convert.graph import KokoroGraph
from legato.engines.streaming.model import Floats
from legato.inference.kernel.chain import (
    Activation,
    ChainInput,
    ChainSignal,
    Vector,
    activate,
    add,
    concatenate,
    convolve,
    upsample,
)

_TRUNK = "/decoder/decoder"
_GENERATOR = "/decoder/decoder/generator"
_SLOPE = 0.2


class DecoderChains:
    def __init__(self, graph: KokoroGraph) -> None:
        self._graph = graph
        #: For each norm, the matrix that makes its gain and offset from a style. The bias is a last column.
        self.norms: dict[str, Floats] = {}
        self.trunk = self._trunk()
        self.generator = self._generator()

    def _trunk(self) -> ChainSignal:
        """From latents to features, at two rows a frame."""
        text, contours = ChainInput("text", layout.TEXT_CHANNELS), self._contours()
        beside = concatenate(self._convolve(text, f"{_TRUNK}/asr_res/asr_res.0"), contours)
        signal = self._block(concatenate(text, contours), f"{_TRUNK}/encode")
        for number in range(3):
            signal = self._block(concatenate(signal, beside), f"{_TRUNK}/decode.{number}")
        return self._block(concatenate(signal, beside), f"{_TRUNK}/decode.3", doubling=True)

    def _contours(self) -> ChainSignal:
        """Pitch and energy come two to a frame, so their stride of two is a convolution over two frames."""
        weight, bias = np.zeros((2, 4, 2), np.float32), np.zeros(2, np.float32)
        for row, name in enumerate(("F0_conv", "N_conv")):
            taps, bias[row : row + 1] = self._graph.weights(f"{_TRUNK}/{name}/Conv")
            weight[row, 2 * row : 2 * row + 2] = np.append(0, taps).reshape(2, 2).T
        return convolve(ChainInput("contours", 4), weight, bias, lead=1)

    def _block(self, source: ChainSignal, name: str, *, doubling: bool = False) -> ChainSignal:
        shortcut: ChainSignal
        signal = self._norm(source, f"{name}/norm1", "leaky", _SLOPE)
        if doubling:
            # A transposed convolution of each channel alone.
            taps, bias = self._graph.weights(f"{name}/pool/ConvTranspose")
            signal = upsample(signal, np.eye(len(taps), dtype=np.float32)[:, :, None] * taps, bias, 2, 1)
            (weight,) = self._graph.weights(f"{name}/conv1x1/Conv")
            shortcut = upsample(source, weight.transpose(1, 0, 2).repeat(2, axis=2), None, 2, 0)
        else:
            shortcut = self._convolve(source, f"{name}/conv1x1")
        signal = self._convolve(signal, f"{name}/conv1")
        signal = self._convolve(self._norm(signal, f"{name}/norm2", "leaky", _SLOPE), f"{name}/conv2")
        return activate(add(shortcut, signal), scale=math.sqrt(0.5))

    def _generator(self) -> ChainSignal:
        """From features and the sine source's spectra to the sound's spectra.

        The graph pads its second half with one row in front. That row is left out here, and in the spectra.
        """
        rate, width = layout.SPECTRA_PER_FRAME, 2 * layout.BINS
        weight, bias = self._graph.weights(f"{_GENERATOR}/noise_convs.0/Conv")
        groups = ChainInput("groups", width * layout.GROUP, rate // layout.GROUP_HOP)
        sources = (
            convolve(groups, weight.reshape(len(weight), -1, 1), bias),
            self._convolve(ChainInput("spectra", width, rate), f"{_GENERATOR}/noise_convs.1"),
        )
        signal: ChainSignal = ChainInput("features", self.trunk.channels, self.trunk.rate)
        for half, source in enumerate(sources):
            name = f"{_GENERATOR}/ups.{half}/ConvTranspose"
            stride, crop = (self._graph.attribute(name, field) for field in ("strides", "pads"))
            weight, bias = self._graph.weights(name)
            signal = upsample(activate(signal, "leaky", 0.1), weight, bias, stride, crop)
            signal = add(signal, self._residuals(source, f"{_GENERATOR}/noise_res.{half}"))
            branches = [self._residuals(signal, f"{_GENERATOR}/resblocks.{3 * half + n}") for n in range(3)]
            signal = activate(functools.reduce(add, branches), scale=1 / 3)
        return self._convolve(activate(signal, "leaky", 0.01), f"{_GENERATOR}/conv_post")

    def _residuals(self, signal: ChainSignal, name: str) -> ChainSignal:
        for number in range(3):
            inner = signal
            for side in (1, 2):
                alpha = self._graph.tensor(f"{name[1:].replace('/', '.')}.alpha{side}.{number}")
                inner = self._norm(inner, f"{name}/adain{side}.{number}", "snake", alpha.ravel())
                inner = self._convolve(inner, f"{name}/convs{side}.{number}")
            signal = add(signal, inner)
        return signal

    def _convolve(self, source: ChainSignal, name: str) -> ChainSignal:
        weight, *bias = self._graph.weights(f"{name}/Conv")
        dilation = self._graph.attribute(f"{name}/Conv", "dilations")
        return convolve(source, weight, bias[0] if bias else None, dilation)

    def _norm(self, source: ChainSignal, name: str, activation: Activation, alpha: Vector) -> ChainSignal:
        key = name.removeprefix(f"{_TRUNK}/").replace("/", ".")
        self.norms[key] = np.column_stack(self._graph.weights(f"{name}/fc/Gemm"))
        return activate(source, activation, alpha, scale=f"{key}:scale", shift=f"{key}:shift")
