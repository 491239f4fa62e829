"""Small chains with shapes that the stock voices lack, in steps, against onnxruntime in one piece."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from onnx import numpy_helper

from legato.engines.piper.convert.chain import read_chain
from legato.inference import sessions
from legato.inference.graph_builder import GraphBuilder
from legato.inference.kernel.network import Network
from tests.support.chains import in_steps
from tests.support.piper import snr

CHANNELS = 6


def conv(x, width, dilation=1, *, pads=None, inputs=CHANNELS, outputs=CHANNELS):
    random = np.random.default_rng([width, dilation, inputs, outputs])
    weight = random.normal(0, (inputs * width) ** -0.5, (outputs, inputs, width))
    pads = pads or [(width - 1) * dilation // 2] * 2
    return x.op("Conv", weight, random.normal(size=outputs), dilations=[dilation], pads=pads)


def upsample(x, width, stride):
    weight = np.random.default_rng(width).normal(0, 0.3, (CHANNELS, CHANNELS, width))
    return x.op("ConvTranspose", weight, strides=[stride], pads=[(width - stride) // 2] * 2)


def leaky(x):
    return x.op("LeakyRelu", alpha=0.1)


def branches(x):
    x = upsample(leaky(x), 8, 4)
    first, second = (x + conv(leaky(x), width, dilation) for width, dilation in ((3, 2), (7, 5)))
    return upsample(leaky((first + second) / 2.0), 4, 2)


def coupling(x):
    wide = conv(x, 1, outputs=192)
    gated = conv(wide, 5, inputs=192, outputs=192).op("Tanh")
    return x - conv(wide + conv(gated, 1, inputs=192, outputs=192), 1, inputs=192)


CHAINS = {
    "branches": branches,
    "coupling": coupling,
    "kernels in pieces": lambda x: conv(conv(x, 11, 3), 15, 2),
    "one-sided padding": lambda x: conv(conv(x, 4, 3, pads=[0, 9]), 2, pads=[1, 0]),
    "odd strides": lambda x: upsample(upsample(upsample(x, 11, 5), 7, 3), 2, 2),
    "one output": lambda x: conv(leaky(x), 7, 2, outputs=1),
    "a negative factor": lambda x: conv(leaky(x / -2.0), 3),
}


@pytest.mark.parametrize("kernel", [True, False])
@pytest.mark.parametrize("chain", CHAINS.values(), ids=CHAINS)
def test_any_length_in_any_steps_gives_the_one_piece_result(chain, kernel):
    graph = GraphBuilder()
    model = graph.model({"y": chain(graph.input("x", [1, CHANNELS, None]))})
    probe = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    probe["x"] = np.zeros((1, CHANNELS, 9))
    source = SimpleNamespace(between=lambda *_: model.graph.node)
    result = read_chain(source, "x", "y", probe, {})
    original = sessions.onnx_session(model.SerializeToString())
    network = Network(result, 32, kernel=kernel)
    shortest = network.lookahead + 1
    in_one = [[length] for length in range(1, 40)]
    in_several = [[shortest, *more] for more in itertools.product((1, 2, 7, 30), (1, 5), (0, 1, 13))]
    for sizes in in_one + in_several:
        x = np.random.default_rng(sizes).standard_normal((sum(sizes), CHANNELS), np.float32)
        (reference,) = original.run(None, {"x": x.T[None].copy()})
        assert snr(reference[0].T, in_steps(network, {}, {"x": x}, sizes)) >= 90, sizes
