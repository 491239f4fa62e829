"""Freezes the decoder's instance norms for one voice.

The stock graph normalises each layer over the whole phrase, so it cannot stream. Here all the norms are
measured in one run over a sample, and then kept. That is what the stock graph would do for a short stretch of
a very long utterance, so the layers stay consistent with each other.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from legato.engines.kokoro import layout
from legato.engines.kokoro.decoder import trunk_inputs
from legato.engines.kokoro.spectra import InverseStft, SineSource
from legato.engines.streaming.model import Floats
from legato.events import Samples
from legato.inference.kernel.chain import (
    ChainInput,
    ChainSignal,
    ChannelSelection,
    Convolution,
    Layer,
    in_order,
    readers_of,
)
from legato.inference.kernel.network import Network
from legato.inference.kernel.storage import load_chain

_EPSILON = 1e-5


def measure(folder: Path, latents: Floats, style: Floats, device: str) -> tuple[dict[str, Floats], Samples]:
    """The scale and shift of every norm, and the sample's sound."""
    biased = np.append(style, np.float32(1))
    with np.load(folder / layout.NORMS) as norms:
        run = _WholeRun({name: np.einsum("cs,s->c", norms[name], biased) for name in norms}, device)
    features = run.evaluate(load_chain(folder / layout.TRUNK), trunk_inputs(latents))
    source = SineSource(folder).inputs(latents[:, layout.PITCH], 0, len(latents))
    spectra = run.evaluate(load_chain(folder / layout.GENERATOR), {"features": features, **source})
    return run.vectors, InverseStft(folder).run(None, spectra, last=True)[1]


class _WholeRun:
    """A norm needs all of its input before it gives any output, so this takes a chain a layer at a time."""

    def __init__(self, styled: Mapping[str, Floats], device: str) -> None:
        self._device = device
        self._styled = styled
        self.vectors: dict[str, Floats] = {}

    def evaluate(self, result: ChainSignal, inputs: Mapping[str, Floats]) -> Floats:
        readers = readers_of(in_order(result))
        values: dict[ChainSignal, Floats] = {}
        for signal in readers:
            sources = [values[source] for source in signal.sources]
            if isinstance(signal, ChainInput):
                values[signal] = inputs[signal.name]
            elif isinstance(signal, ChannelSelection):
                values[signal] = np.hstack(sources)[:, signal.indices]
            elif isinstance(signal, Layer):
                values[signal] = self._layer(signal, *sources)
            for source in signal.sources:
                if readers[source][-1] is signal:
                    del values[source]
        return values[result]

    def _convolve(self, convolution: Convolution, rows: Floats) -> Floats:
        # Packing weights for the largest tiles would take longer than they save in one run.
        network = Network(
            Layer(ChainInput("rows", rows.shape[1]), convolution), len(rows) // 16, self._device
        )
        return network.run(network.start(), {"rows": rows}, last=True)[1]

    def _layer(self, layer: Layer, rows: Floats, *addends: Floats) -> Floats:
        rows = sum(addends, self._convolve(layer.convolution, rows) if layer.convolution else rows)
        if isinstance(layer.scale, str):
            name = layer.scale.partition(":")[0]
            gain, offset = np.split(self._styled[name], 2)
            mean = rows.mean(axis=0, dtype=np.float64).astype(np.float32)
            rows = rows - mean
            variance = np.einsum("tc,tc->c", rows, rows) / len(rows)
            scale = (1 + gain) / np.sqrt(variance + np.float32(_EPSILON))
            self.vectors |= {f"{name}:scale": scale, f"{name}:shift": offset - mean * scale}
            rows *= scale
            rows += offset
        elif layer.scale is not None:
            rows = rows * np.asarray(layer.scale, np.float32)
        if layer.activation == "none":
            return rows
        alpha = np.asarray(layer.alpha, np.float32)
        wave: Floats = rows * alpha
        if layer.activation == "leaky":
            return np.maximum(rows, wave, out=wave)
        np.square(np.sin(wave, out=wave), out=wave)
        wave /= alpha
        wave += rows
        return wave
