"""Random chains for the kernel, and what NumPy makes of them in one piece and in double precision."""

import itertools

import numpy as np

from legato.inference.kernel import chain
from legato.inference.kernel.chain import ChainInput, ChannelSelection, in_order
from legato.inference.kernel.network import Network


def reference(result, inputs, vectors):
    def vector(given, default):
        return vectors[given] if isinstance(given, str) else default if given is None else given

    made = {}
    for signal in in_order(result):
        if isinstance(signal, ChainInput):
            made[signal] = inputs[signal.name].astype(float)
        elif isinstance(signal, ChannelSelection):
            made[signal] = np.hstack([made[part] for part in signal.parts])[:, signal.indices]
        else:
            x = (
                _convolved(made[signal.source], signal.convolution)
                if signal.convolution
                else made[signal.source]
            )
            x = sum((made[addend] for addend in signal.addends), x) * made.get(signal.factor, 1)
            x = x * vector(signal.scale, 1) + vector(signal.shift, 0)
            made[signal] = ACTIVATIONS[signal.activation](x, vector(signal.alpha, 0))
    return made[result]


ACTIVATIONS = {
    "none": lambda x, alpha: x,
    "leaky": lambda x, alpha: np.where(x < 0, x * alpha, x),
    "tanh": lambda x, alpha: np.tanh(x),
    "sigmoid": lambda x, alpha: (1 + np.tanh(x / 2)) / 2,
    "snake": lambda x, alpha: x + np.sin(alpha * x) ** 2 / alpha,
}


def _convolved(x, layer):
    rows, margin = len(x) * layer.stride, layer.reach + layer.lead + 1
    x = np.pad(ACTIVATIONS["leaky"](x, layer.slope), [(margin, margin), (0, 0)])
    length = len(x) - layer.reach
    taps = (x[tap * layer.dilation :][:length] @ weight for tap, weight in enumerate(layer.weight.T))
    groups = sum(taps) + layer.bias
    return groups.reshape(length * layer.stride, -1)[margin * layer.stride - layer.lead :][:rows]


def random_chain(random):
    """A result, and its named vectors."""
    vectors = {}

    def weights(*shape):
        return random.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype("f")

    def width():
        return int(random.choice([1, 5, 32, 33, 70]))

    def convolved(x, outputs):
        taps, dilation = int(random.choice([1, 2, 3, 4, 5, 7, 11, 19])), int(random.choice([1, 1, 2, 5, 12]))
        lead = None if random.random() < 0.7 else int(random.integers((taps - 1) * dilation + 2))
        x = chain.activate(x, "leaky", float(random.choice([0, 0.1]))) if random.random() < 0.5 else x
        return chain.convolve(x, weights(outputs, x.channels, taps), weights(outputs), dilation, lead)

    def upsampled(x):
        stride, outputs = int(random.choice([2, 3, 8])), width()
        taps = int(random.integers(stride, 3 * stride))
        weight = weights(outputs, x.channels, taps).transpose(1, 0, 2)
        return chain.upsample(x, weight, weights(outputs), stride, (taps - stride) // 2)

    def activated(x):
        vectors[name := f"scale{len(vectors)}"] = random.uniform(0.5, 1.5, x.channels).astype("f")
        alpha, kind = random.uniform(0.2, 2, x.channels).astype("f"), str(random.choice(list(ACTIVATIONS)))
        return chain.activate(x, kind, alpha, scale=name, shift=0.25)

    def branches(x):
        first, second, third = (chain.add(x, convolved(x, x.channels)) for _ in range(3))
        return chain.activate(chain.add(chain.add(first, second), third), scale=1 / 3)

    moves = [
        lambda x: convolved(x, width()),
        lambda x: upsampled(x) if x.rate < 16 else x,
        activated,
        branches,
        lambda x: chain.multiply(
            chain.add(x, activated(x)), chain.activate(convolved(x, x.channels), "sigmoid")
        ),
        lambda x: chain.select(x, random.integers(x.channels, size=width())),
        lambda x: chain.concatenate(x, convolved(ChainInput(f"side{random.random()}", width(), x.rate), 5)),
    ]
    x = convolved(ChainInput("x", width()), width())
    for move in random.choice(len(moves), 4):
        x = moves[move](x)
    return x, vectors


def random_inputs(random, result, frames):
    inputs = [signal for signal in in_order(result) if isinstance(signal, ChainInput)]
    return {each.name: random.standard_normal((frames * each.rate, each.channels), "f") for each in inputs}


def in_steps(network, vectors, inputs, sizes, urgent=False):
    state, frames, pieces = network.start(vectors), sum(sizes), []
    for number, (start, end) in enumerate(itertools.pairwise([0, *itertools.accumulate(sizes)]), 1):
        piece = {name: x[start * len(x) // frames : end * len(x) // frames] for name, x in inputs.items()}
        state, made = network.run(state, piece, last=number == len(sizes), urgent=urgent)
        assert state.finished or sum(map(len, pieces)) + len(made) == max(
            end * network.rate - network.delay, 0
        )
        pieces.append(made)
    return np.concatenate(pieces)


def worst_decibels(seeds, **how):
    """The lowest signal-to-noise ratio against NumPy over random chains, each in random steps."""
    worst = np.inf
    for seed in seeds:
        random = np.random.default_rng(seed)
        result, vectors = random_chain(random)
        network = Network(result, int(random.choice([1, 20, 5000])), **how)
        for _ in range(2):
            sizes = [1, *random.choice([0, 1, 2, 7, 30, 90], random.integers(5)).tolist()][::-1]
            random.shuffle(sizes)
            inputs = random_inputs(random, result, sum(sizes))
            expected, made = (
                reference(result, inputs, vectors),
                in_steps(network, vectors, inputs, sizes, seed % 2),
            )
            assert made.shape == expected.shape and np.isfinite(made).all(), seed
            error = np.linalg.norm(made - expected) / max(np.linalg.norm(expected), 0.1 * np.sqrt(made.size))
            worst = min(worst, -20 * np.log10(error + 1e-12))
    return worst
