"""Streamed sound against that of the voice's own graph, run in one piece with the same noise."""

import functools
import itertools

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from piper import PiperVoice, SynthesisConfig

from legato import Phrase, Settings, UnknownVoice
from legato.engines.piper import layout
from legato.engines.piper.conversion import converted
from legato.engines.piper.decoder import LatentDecoder
from legato.engines.piper.encoder import TextEncoder, latents
from legato.engines.piper.library import read_config
from legato.engines.piper.phonemes import Phonemizer
from tests.support.piper import HIGH, MEDIUM, new_engine, samples_of, snr, stock_files, variant

NOISELESS = {"noise_scale": 0, "length_scale": 1, "noise_w": 0}


class Pair:
    """A voice's derived graphs, and its own with the two noises as inputs."""

    def __init__(self, voice):
        files = stock_files(voice)
        folder = converted(files.model, Settings().data_dir)
        self.graphs = len(layout.encoder_files(folder))
        self.encoder, self.decoder = TextEncoder(folder), LatentDecoder(folder)
        self.phonemizer = Phonemizer(read_config(files.config), Settings().data_dir)
        model = onnx.load(files.model)
        noises = [node for node in model.graph.node if node.op_type == "RandomNormalLike"]
        for node, name in zip(noises, ("duration_noise", "latent_noise"), strict=True):
            node.CopyFrom(helper.make_node("Identity", [name], node.output))
            model.graph.input.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self.original = onnxruntime.InferenceSession(model.SerializeToString(), options)

    def latents_and_reference(self, text, length_scale=1.0):
        random = np.random.default_rng(len(text))
        ids = self.phonemizer.ids_for(text).ids
        duration_noise = random.standard_normal((len(ids), 2), np.float32) * np.float32(0.8)
        job = self.encoder.start(ids, duration_noise, {})
        while (encoded := job.advance()) is None:
            pass
        frames = encoded.frames(length_scale, 1.0)
        noise = random.standard_normal((frames.sum(), 192), np.float32) * np.float32(0.667)
        inputs = {
            "input": ids[None],
            "input_lengths": np.array([len(ids)]),
            "scales": np.array([1, length_scale, 1], np.float32),
            "duration_noise": duration_noise.T[None].copy(),
            "latent_noise": noise.T[None].copy(),
        }
        return latents(encoded.means, encoded.log_spreads, frames, noise), self.original.run(None, inputs)[
            0
        ].ravel()

    def stream(self, sampled, steps, *, ahead=False, urgent_until=0):
        """The latents come only as they are needed, unless the decoder is to work ahead."""
        state, pieces = self.decoder.start({}), []
        for until in itertools.accumulate(itertools.cycle(steps)):
            known = sampled if ahead else sampled[: until + self.decoder.lookahead]
            ended = len(known) == len(sampled)
            manner = {"ahead": ahead, "urgent": until <= urgent_until}
            state, sound = self.decoder.decode(state, known, ended=ended, until=until, **manner)
            pieces.append(sound)
            if state.finished:
                return np.concatenate(pieces)


@pytest.fixture(scope="module", params=[MEDIUM, HIGH])
def pair(request):
    return Pair(request.param)


def assert_same(reference, streamed):
    """Over the whole, and at each end by itself, where a fault in the padding would be."""
    for part in (slice(None), slice(512), slice(-512, None)):
        assert snr(reference[part], streamed[part]) >= 80


def test_the_encoder_was_rebuilt_and_not_merely_cut_out(pair):
    assert pair.graphs > 1


def test_the_kernel_was_kept(pair):
    assert not pair.decoder.runs_on.startswith("onnxruntime")


def test_any_step_sizes_give_the_one_piece_sound(pair):
    sampled, reference = pair.latents_and_reference("Yes, that is it.")
    assert_same(reference, pair.stream(sampled, [1, 2, 17, 3, 1, 9]))
    assert_same(reference, pair.stream(sampled, [1000]))
    assert_same(reference, pair.stream(sampled, [8], ahead=True))


def test_a_second_core_gives_the_same_sound(pair):
    sampled, reference = pair.latents_and_reference("Yes, that is it.")
    assert_same(reference, pair.stream(sampled, [4, 8], urgent_until=12))


@pytest.mark.parametrize(("text", "length_scale"), [("Oh", 1.0), ("", 0.01)])
def test_a_sentence_shorter_than_the_lookahead(pair, text, length_scale):
    sampled, reference = pair.latents_and_reference(text, length_scale)
    assert len(sampled) < pair.decoder.lookahead
    assert_same(reference, pair.stream(sampled, [1, 4]))


def assert_speaks_like_piper_tts(engine, voice, path, text, speaker=None):
    """Without noise the two are the same, but for the gain and for peaks that the limiter bends.

    With no noise to mask it, the voice itself turns rounding in the last bit of its latents into a drift of
    phase: its own graph, optimised or not, can differ by -77 dB. Any real fault is far above this bound.
    """
    ours = samples_of(engine.synthesize(Phrase(text, voice)))
    (chunk,) = load_peer(path).synthesize(text, SynthesisConfig(speaker, normalize_audio=False))
    assert len(ours) == len(chunk.audio_float_array)
    ours, theirs = (sound[np.abs(ours) < 0.79].astype(float) for sound in (ours, chunk.audio_float_array))
    assert snr(theirs * (ours @ theirs) / (theirs @ theirs), ours) >= 55
    return ours


load_peer = functools.lru_cache(maxsize=1)(PiperVoice.load)


def test_the_engine_speaks_like_piper_tts_whatever_the_length(tmp_path):
    path, engine = variant(tmp_path, "quiet", inference=NOISELESS), new_engine()
    long = "We walked along the river, " * 5 + "and then we went home."
    for text in ("No.", "Is it for the apple, or not?", long):
        assert_speaks_like_piper_tts(engine, str(path), path, text)


def test_without_the_kernel_a_voice_speaks_the_same(tmp_path, monkeypatch):
    monkeypatch.setattr("legato.inference.kernel.network.native_kernel", lambda: None)
    path = variant(tmp_path, "quiet", inference=NOISELESS)
    assert_speaks_like_piper_tts(new_engine(), str(path), path, "Is it for the apple, or not?")


def with_speakers(model, count):
    """Add VITS's conditioning: to the duration predictor, each gate of the flow, and the vocoder's input."""
    random = np.random.default_rng(0)

    def constant(name, array):
        model.graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def conditioning(name, channels):
        shapes = {"weight": (channels, 16, 1), "bias": (channels,)}
        weights = [
            constant(name + key, random.normal(0, 0.02, shape).astype("f")) for key, shape in shapes.items()
        ]
        nodes.append(helper.make_node("Conv", ["g", *weights], [name]))
        return name

    table = constant("emb_g", random.normal(size=(count, 16)).astype("f"))
    nodes = [
        helper.make_node("Gather", [table, "sid"], ["g_row"]),
        helper.make_node("Unsqueeze", ["g_row", constant("last_axis", np.array([-1]))], ["g"]),
    ]
    # In a voice with one speaker, the exporter gave the name of the unused input to the phoneme table.
    next(tensor for tensor in model.graph.initializer if tensor.name == "sid").name = "phoneme_table"
    gates = itertools.count()
    for node in model.graph.node:
        node.input[:] = ["phoneme_table" if name == "sid" else name for name in node.input]
        if node.op_type == "Add" and node.output[0].startswith("in_act"):
            flow, layer = divmod(next(gates), 4)
            source = conditioning(f"flow{flow}", 4 * 384) if layer == 0 else f"flow{flow}"
            node.input[1] = name = f"{source}_{layer}"
            edges = [
                constant(f"{name}_{n}", np.array([v]))
                for n, v in enumerate((layer * 384, layer * 384 + 384, 1))
            ]
            nodes.append(helper.make_node("Slice", [source, *edges], [name]))
        nodes.append(node)
        if channels := {"/dp/pre/Conv": 192, "/dec/conv_pre/Conv": 256}.get(node.name):
            result, node.output[0] = node.output[0], f"plain{channels}"
            nodes.append(
                helper.make_node("Add", [node.output[0], conditioning(f"cond{channels}", channels)], [result])
            )
    assert next(gates) == 16
    inputs = [
        *model.graph.input,
        helper.make_tensor_value_info("sid", onnx.TensorProto.INT64, ["batch_size"]),
    ]
    graph = helper.make_graph(nodes, "speakers", inputs, model.graph.output, model.graph.initializer)
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)


def anonymous(model):
    """The same graph with numbers for names, as older exports have."""
    kept = {"", *(value.name for value in [*model.graph.input, *model.graph.output])}
    names = {name: name for name in kept}
    for tensor in model.graph.initializer:
        tensor.name = names.setdefault(tensor.name, str(len(names)))
    for node in model.graph.node:
        node.name = ""
        for tensors in (node.input, node.output):
            tensors[:] = [names.setdefault(name, str(len(names))) for name in tensors]
    return model


def test_speakers_by_name_and_number_in_a_graph_without_names(tmp_path):
    model = anonymous(with_speakers(onnx.load(stock_files().model), 3))
    speakers = {"ada": 0, "bo": 1, "cy": 2}
    path = variant(
        tmp_path, "three", model=model, inference=NOISELESS, num_speakers=3, speaker_id_map=speakers
    )
    engine = new_engine(data_dir=tmp_path, engines={"piper": {"model_dir": tmp_path}})
    sounds = [
        assert_speaks_like_piper_tts(engine, voice, path, "Good morning.", speaker)
        for voice, speaker in (("three", 0), ("three#bo", 1), (f"{path}#2", 2))
    ]
    assert len({sound.tobytes() for sound in sounds}) == 3
    assert len(layout.encoder_files(converted(path, tmp_path))) > 1
    with pytest.raises(
        UnknownVoice, match=r"no speaker 'boo'\. Use a number from 0 to 2, or a name such as bo"
    ):
        engine.load("three#boo")
    with pytest.raises(UnknownVoice, match="no speaker '3'"):
        engine.load("three#3")


def test_an_unusual_encoder_is_cut_out_as_it_is_and_still_streams(tmp_path):
    model = onnx.load(stock_files().model)
    next(node for node in model.graph.node if node.op_type == "Relu").op_type = "Elu"
    path, engine = variant(tmp_path, "odd", model=model, inference=NOISELESS), new_engine(data_dir=tmp_path)
    assert_speaks_like_piper_tts(engine, str(path), path, "Good morning.")
    assert len(layout.encoder_files(converted(path, tmp_path))) == 1
