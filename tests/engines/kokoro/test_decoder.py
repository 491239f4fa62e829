"""The streaming decoder against the stock graph, and the norms that are measured for it."""

import itertools
import logging

import numpy as np
import pytest

from legato.engines.kokoro import layout, statistics, voice
from legato.engines.kokoro.convert.graph import KokoroGraph, read_model
from legato.engines.kokoro.files import KokoroFiles
from legato.engines.kokoro.phonemes import IDS, read_english
from legato.engines.kokoro.source import VoiceSource
from legato.engines.kokoro.spectra import SineSource
from legato.inference import sessions
from tests.support import kokoro
from tests.support.sound import snr

SOURCE = "/decoder/decoder/generator/Concat_3_output_0"
PITCH = "/encoder/Reshape_output_0"
INPUTS = {
    "text": "/encoder/MatMul_1_output_0",
    "pitch": PITCH,
    "energy": "/encoder/Reshape_1_output_0",
    "source": SOURCE,
}


@pytest.fixture(scope="module")
def model():
    kokoro.shared_engine().load("af_heart")
    return kokoro.shared_engine()._model


@pytest.fixture(scope="module")
def files():
    return KokoroFiles(kokoro.settings().engines["kokoro"])


@pytest.fixture(scope="module")
def stock(files):
    return read_model(files.model()[0])


@pytest.fixture(scope="module")
def latents(model, files):
    ids = np.array([0, *(IDS[token.symbol] for token in read_english("Yes, it is.")), 0])
    return next(filter(None, model.encoder.steps(ids, files.styles("af_heart"), 1)))[1]


@pytest.fixture(scope="module")
def feed(model, latents):
    """The graph takes the phase of values that are all but zero, so it is given our source, checked below."""
    source = SineSource(model.folder).inputs(latents[:, layout.PITCH], 0, len(latents))
    first = source["groups"][0].reshape(-1, layout.GROUP)[:, 3]
    return {
        "text": latents[:, : layout.TEXT_CHANNELS].T[None].copy(),
        "pitch": latents[:, layout.PITCH].reshape(1, -1),
        "energy": latents[:, layout.ENERGY].reshape(1, -1),
        "source": np.vstack([first, source["spectra"]]).T[None].copy(),
    }


@pytest.fixture(scope="module")
def measured(model, files, latents):
    return statistics.measure(model.folder, latents, files.styles("af_heart")[60, :128], "cpu")


def run(stock, inputs, output, feed):
    part = KokoroGraph(stock).part(inputs, {"result": output})
    return sessions.onnx_session(part.SerializeToString()).run(None, {name: feed[name] for name in inputs})[
        0
    ][0]


@pytest.fixture(scope="module")
def frozen(stock, feed, measured):
    """The stock graph's sound, with a constant in place of every mean, variance, gain and offset."""
    constants = {}
    for node in stock.graph.node:
        name = node.name.removeprefix("/decoder/decoder/").removesuffix("/fc/Gemm").replace("/", ".")
        if node.op_type == "ReduceMean" and node.name.startswith("/decoder"):
            constants[node.output[0]] = np.float32([0 if name.endswith("ReduceMean") else 1 - 1e-5])
        elif f"{name}:scale" in measured[0]:
            constants[node.output[0]] = np.hstack(
                [measured[0][f"{name}:scale"] - 1, measured[0][f"{name}:shift"]]
            )[None]
    return run(stock, INPUTS | {name: name for name in constants}, "waveform", feed | constants)


@pytest.mark.parametrize("sizes", [[1000], [1], [3, 17, 1, 8]], ids=str)
def test_steps_of_any_size_give_the_sound_of_the_frozen_graph(model, latents, measured, frozen, sizes):
    decoder, pieces, until = model.decoder, [], 0
    state = decoder.start(measured[0])
    for number, size in enumerate(itertools.cycle(sizes)):
        until += size
        # It is shown no more than it says that it needs.
        known = latents[: until + decoder.lookahead]
        state, sound = decoder.decode(
            state,
            known,
            ended=len(known) == len(latents),
            until=until,
            urgent=number % 3 == 0,
            ahead=number % 2,
        )
        pieces.append(sound)
        assert state.samples >= min(until, len(latents)) * layout.SAMPLES_PER_FRAME
        if state.finished:
            break
    assert snr(frozen, np.concatenate(pieces)) > 60


def test_the_norms_are_those_that_the_stock_graph_finds(stock, files, feed, measured):
    style = {"style": files.styles("af_heart")[[60]]}
    # The stock graph's statistics include one row of padding, which counts in so short a phrase.
    assert snr(run(stock, INPUTS | {"style": "style"}, "waveform", feed | style), measured[1]) > 40


def test_the_sine_source_is_the_stock_graphs(stock, feed):
    (sizes, phases), (our_sizes, our_phases) = (
        np.split(spectra, 2) for spectra in (run(stock, {"pitch": PITCH}, SOURCE, feed), feed["source"][0])
    )
    assert snr(sizes, our_sizes) > 60
    assert np.abs(np.exp(1j * phases) - np.exp(1j * our_phases))[sizes > 0.01].max() < 0.1


def test_a_users_voice_is_measured_once_and_again_if_that_is_damaged(
    model, files, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(model, "_data_dir", tmp_path)
    monkeypatch.setitem(voice._SAMPLES, "en", ("Oh.",))
    # A blend of two voices, with one style for all lengths.
    source = VoiceSource("mine", (files.styles("af_sky") + files.styles("am_adam"))[[40]] / 2, None)
    with caplog.at_level(logging.INFO):
        first, second = model.voice(source), model.voice(source)
        assert caplog.text.count("Measuring the Kokoro voice mine") == 1
        (file,) = tmp_path.rglob(layout.NORMS)
        file.write_bytes(file.read_bytes()[:5000])
        third = model.voice(source)
    assert caplog.text.count("Measuring the Kokoro voice mine") == 2
    assert first.fingerprint == second.fingerprint == third.fingerprint
