"""The kernel's speed for each kind of layer, on one core, as a share of that core's measured peak.

Each kind is a chain of like layers with random weights and the sizes of a real voice, so that about as many
weights pass through the caches. It runs in steps of the usual length, in turn with the measurement of the
peak, and the quickest of several counts. "Direct" counts the operations of plain convolution, which Toom-Cook
can take past the peak. "Done" counts the matrix products that are really done, without their transforms.
"""

import argparse
import time

import numpy as np

from bench.serving import print_table
from legato.inference.kernel import chain, compiling, toom_cook
from legato.inference.kernel.library import NativeKernel
from legato.inference.kernel.network import Network

random = np.random.default_rng(0)


def weight(outputs, inputs, taps):
    return random.standard_normal((outputs, inputs, taps), "f") / np.float32(np.sqrt(4 * inputs * taps))


def residual(taps, dilation):
    def layer(x):
        leaky = chain.activate(x, "leaky", 0.1)
        return chain.add(x, chain.convolve(leaky, weight(x.channels, x.channels, taps), None, dilation))

    return layer


def plain(taps, activation="none"):
    return lambda x: chain.activate(chain.convolve(x, weight(x.channels, x.channels, taps)), activation, 1.0)


def transposed(stride):
    return lambda x: chain.upsample(
        x, weight(x.channels, x.channels // 2, 2 * stride), None, stride, stride // 2
    )


#: Name: the layer, its channels, the rows in a step, and how many follow each other.
KINDS = {
    "Residual, 32 channels, width 3": (residual(3, 2), 32, 8192, 6),
    "Residual, 32 channels, width 7": (residual(7, 12), 32, 8192, 6),
    "Residual, 64 channels, width 5": (residual(5, 6), 64, 2048, 6),
    "Residual, 128 channels, width 7": (residual(7, 3), 128, 256, 6),
    "Snake, 128 channels, width 11": (plain(11, "snake"), 128, 1200, 12),
    "Snake, 256 channels, width 11": (plain(11, "snake"), 256, 200, 12),
    "Transposed, 128 channels, stride 8": (transposed(8), 128, 256, 1),
    "Flow, 192 channels, width 5": (plain(5, "tanh"), 192, 96, 32),
    "Pointwise, 192 channels": (plain(1), 192, 96, 16),
    "1,024 channels, width 3": (plain(3, "leaky"), 1024, 40, 4),
}


def timed(work):
    began = time.thread_time()
    result = work()
    return result, time.thread_time() - began


def measure(kernel, layer, channels, rows, count):
    x = chain.ChainInput("x", channels)
    for _ in range(count):
        x = layer(x)
    network = Network(x, rows, kernel=kernel)
    inputs = {"x": random.standard_normal((rows, channels), "f")}
    state, _ = network.run(network.start(), inputs)
    peaks, seconds = [], []
    for _ in range(15):
        peaks.append(np.divide(*timed(lambda: kernel.spin(200_000))))
        seconds.append(timed(lambda: network.run(state, inputs))[1])
    convolution = next(each.convolution for each in chain.in_order(x)[1:] if each.convolution)
    tiling = toom_cook.choose_tiling(convolution, rows)
    direct = network.flops_per_frame * rows / min(seconds)
    done = direct * tiling.points * tiling.pieces / (tiling.tile * convolution.weight.shape[2])
    return (
        f"{max(peaks) / 1e9:.0f}",
        f"{direct / 1e9:.0f}",
        f"{direct / max(peaks):.0%}",
        f"{done / max(peaks):.0%}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--level", type=int, help="on x86, 0 for SSE2 and 1 for AVX2 in place of the best")
    kernel = NativeKernel(compiling.SOURCES / compiling.library_name(), parser.parse_args().level)
    head = [kernel.instruction_set, "Peak, GFLOPS", "Direct, GFLOPS", "Direct, of peak", "Done, of peak"]
    print_table(head, *([name, *measure(kernel, *kind)] for name, kind in KINDS.items()))


if __name__ == "__main__":
    main()
