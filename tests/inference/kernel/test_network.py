"""Seeded random chains in random steps, against NumPy in one piece."""

import logging
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from legato.inference.kernel import chain, compiling, library
from legato.inference.kernel.chain import ChainInput, in_order
from legato.inference.kernel.fusion import fused
from legato.inference.kernel.network import Network
from legato.inference.kernel.storage import load_chain, save_chain
from tests.support.chains import in_steps, random_chain, random_inputs, reference, worst_decibels

X = ChainInput("x", 4)
WEIGHT = np.random.default_rng(0).standard_normal((4, 4, 3), "f")


@pytest.mark.parametrize("level", range(3))
def test_the_kernel_gives_numpys_result(level):
    path = compiling.SOURCES / compiling.library_name()
    # A CPU with fewer instruction sets tries more chains on its best.
    kernel = library.NativeKernel(path, min(level, library.NativeKernel(path).levels - 1))
    assert worst_decibels(range(40 * level, 40 * level + 40), kernel=kernel) >= 80


def test_onnxruntime_gives_numpys_result():
    assert worst_decibels(range(25), kernel=False) >= 110


def test_an_upsampling_is_a_transposed_convolution():
    random = np.random.default_rng(0)
    x, weight = random.standard_normal((9, 4), "f"), random.standard_normal((4, 3, 11), "f")
    expected = np.zeros((8 * 5 + 11, 3))
    for number, row in enumerate(x):
        expected[5 * number :][:11] += np.einsum("i,iok->ko", row, weight)
    made = in_steps(Network(chain.upsample(X, weight, None, 5, 3), 4), {}, {"x": x}, [2, 7])
    assert np.allclose(made, expected[3:48], atol=1e-4)


@pytest.mark.parametrize("kind", ["tanh", "sigmoid", "snake"])
def test_activations_hold_from_the_quietest_value_to_the_loudest(kind):
    sizes = np.geomspace(1e-9, 300, 2000)
    x = {"x": np.concatenate([sizes, -sizes]).astype("f").reshape(-1, 4)}
    result = chain.activate(X, kind, 1.5)
    made = in_steps(Network(result, 1), {}, x, [1000])
    assert np.allclose(made, reference(result, x, {}), rtol=2e-6, atol=1e-15)


def test_a_residual_block_is_one_layer():
    block = chain.add(X, chain.convolve(chain.activate(X, "leaky", 0.1), WEIGHT))
    assert len(in_order(fused(chain.activate(block, "snake", 2.0, scale="voice")))) == 2


def test_streams_go_on_from_one_state_at_once_without_disturbing_each_other():
    random = np.random.default_rng(3)
    result, vectors = random_chain(random)
    network = Network(result, 20)
    state, _ = network.run(network.start(vectors), random_inputs(random, result, 50))
    endings = [random_inputs(random, result, 40 + number) for number in range(4)] * 20

    def finish(inputs):
        return network.run(state, inputs, last=True, urgent=True)[1].tobytes()

    alone = [finish(inputs) for inputs in endings[:4]]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(finish, endings)) == alone * 20


@pytest.mark.parametrize(
    "build",
    [
        lambda: chain.convolve(ChainInput("x", 5), WEIGHT),
        lambda: chain.convolve(X, WEIGHT, np.zeros(3)),
        lambda: chain.convolve(X, WEIGHT[0]),
        lambda: chain.convolve(X, WEIGHT, dilation=0),
        lambda: chain.convolve(X, WEIGHT, dilation=1 << 40),
        lambda: chain.convolve(X, WEIGHT, lead=-1),
        lambda: chain.convolve(X, WEIGHT, lead=9),
        lambda: chain.add(X, ChainInput("y", 4, 2)),
        lambda: chain.multiply(X, ChainInput("y", 3)),
        lambda: chain.select(X, [4]),
        lambda: chain.select(X, [-1]),
        lambda: chain.activate(X, "gelu"),
        lambda: chain.activate(X, scale=np.ones(5)),
        lambda: ChainInput("x", 0),
        lambda: Network(chain.activate(X, scale="voice"), 1).start(),
        lambda: Network(chain.activate(X, scale="voice"), 1).start({"voice": np.ones(5)}),
    ],
)
def test_a_size_that_does_not_fit_is_an_error(build):
    with pytest.raises(ValueError, match=r"a chain has|broadcast"):
        build()


def test_an_input_or_a_state_that_does_not_fit_is_an_error():
    network, other = (Network(chain.convolve(X, WEIGHT), 1) for _ in range(2))
    good = {"x": np.ones((3, 4))}
    finished, _ = network.run(network.start(), good, last=True)
    starts = [(network.start(), inputs) for inputs in ({}, {"x": np.ones((3, 5))}, {"x": np.ones(4)})]
    for state, inputs in [*starts, (other.start(), good), (finished, good)]:
        with pytest.raises(ValueError, match="a chain has"):
            network.run(state, inputs)


def test_a_saved_chain_is_the_same_and_any_damage_to_it_is_an_error(tmp_path):
    random, path = np.random.default_rng(1), tmp_path / "chain.npz"
    result, vectors = random_chain(random)
    inputs = random_inputs(random, result, 9)
    expected = reference(result, inputs, vectors)
    save_chain(result, path)
    assert np.array_equal(reference(load_chain(path), inputs, vectors), expected)
    whole, refused = path.read_bytes(), 0
    for at in [*random.integers(len(whole), size=60), *range(len(whole) - 400, len(whole), 7)]:
        path.write_bytes(whole[:at] + (bytes([whole[at] ^ 0x55]) + whole[at + 1 :]) * int(at % 5 > 0))
        try:
            assert np.array_equal(reference(load_chain(path), inputs, vectors), expected)
        except (ValueError, OSError):
            refused += 1
    assert refused > 50


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        (
            b"'<f4', 'fortran_order': False, 'shape': (512, 4",
            b"'<f2', 'fortran_order': False, 'shape': (512, 4",
        ),
        (b"(512, 4, 3), }", b"(512, 4, 3(, }"),
    ],
)
def test_damage_to_a_large_arrays_header_is_an_error(tmp_path, good, bad):
    save_chain(chain.convolve(X, np.ones((512, 4, 3), "f")), path := tmp_path / "chain.npz")
    path.write_bytes(path.read_bytes().replace(good, bad))
    with pytest.raises(ValueError, match="is damaged"):
        load_chain(path)


@pytest.mark.parametrize(("content", "cause"), [(None, "was not built"), (b"junk", "does not load")])
def test_without_the_kernel_the_log_says_once_why_it_is_slower(content, cause, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(compiling, "SOURCES", tmp_path)
    if content:
        (tmp_path / compiling.library_name()).write_bytes(content)
    library.native_kernel.cache_clear()
    try:
        with caplog.at_level(logging.WARNING):
            assert {Network(chain.convolve(X, WEIGHT), 1).runs_on for _ in range(2)} == {"onnxruntime cpu"}
    finally:
        library.native_kernel.cache_clear()
    assert [cause in message for message in caplog.messages] == [True]
