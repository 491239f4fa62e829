"""Takes a voice apart, and keeps each part only if it gives the original's numbers."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx

from legato.engines.piper import layout
from legato.engines.piper.convert import Unsupported
from legato.engines.piper.convert.chain import read_chain
from legato.engines.piper.convert.encoder import rebuild_encoder
from legato.engines.piper.convert.source import Array, SourceGraph, renamed
from legato.engines.piper.decoder import LatentDecoder
from legato.engines.piper.encoder import TextEncoder, latents, speaker_vectors
from legato.inference import models, sessions
from legato.inference.kernel.storage import save_chain

_MIN_SNR_DB = 80
# "Hello there." in the ids that all eSpeak voices share. To any other voice it is just as good a test.
_PHONEMES = (20, 59, 24, 120, 59, 33, 3, 41, 120, 18, 59, 10)
_IDS = np.array([1, 0, *(n for phoneme in _PHONEMES for n in (phoneme, 0)), 2])
# Above the channels and the frames that any voice gives those ids.
_NOISE_SHAPE = (1, 1024, 2048)


def derive(model: Path, folder: Path) -> None:
    try:
        _derive(SourceGraph(model), folder)
    except (OSError, MemoryError):
        raise
    except Exception as error:  # A graph that is not as expected can fail in any way, here or in onnxruntime.
        for part in folder.iterdir():
            part.unlink()
        (folder / layout.REFUSAL).write_text(models.first_line(error), encoding="utf-8")


def _derive(source: SourceGraph, folder: Path) -> None:
    chain = source.between(source.latent, source.sound)
    in_chain = {source.latent, *(name for node in chain for name in node.output)}
    outside = [name for node in chain for name in node.input if name and name not in in_chain]
    speaker_inputs = _write_speaker_graph(source, folder)
    landmarks = [
        source.sound,
        source.latent,
        source.features,
        source.means,
        source.log_spreads,
        source.durations,
    ]
    probe = _run_original(source, [*landmarks, *outside])

    _write_decoder(source, folder, probe, speaker_inputs)
    try:
        _check_decoder(source, folder, probe)
    except Unsupported:
        # Strange weights could amplify the kernel's rounding. Plain convolutions round less.
        (folder / layout.NO_KERNEL).touch()
        _check_decoder(source, folder, probe)

    try:
        for number, (graph, feed_forward) in enumerate(rebuild_encoder(source, speaker_inputs)):
            onnx.save(graph, folder / layout.ENCODER.format(f"{number:02}"))
            if feed_forward:
                save_chain(feed_forward, folder / layout.FEED_FORWARD.format(f"{number:02}"))
        _check_encoder(source, folder, probe)
    except (OSError, MemoryError):
        raise
    except Exception:  # The voice's own encoder is slower, and otherwise just as good.
        for path in [*layout.encoder_files(folder), *folder.glob(layout.FEED_FORWARD.format("*"))]:
            path.unlink()
        names = {"means": source.means, "log_spreads": source.log_spreads, "durations": source.durations}
        onnx.save(renamed(source.extract(list(names.values())), names), folder / layout.ENCODER.format("00"))
        _check_encoder(source, folder, probe)


def _write_decoder(
    source: SourceGraph, folder: Path, probe: Mapping[str, Array], speaker_inputs: Mapping[str, str]
) -> None:
    parts = {layout.FLOW: (source.latent, source.features), layout.VOCODER: (source.features, source.sound)}
    for name, (start, end) in parts.items():
        save_chain(read_chain(source, start, end, probe, speaker_inputs), folder / name)


def _write_speaker_graph(source: SourceGraph, folder: Path) -> dict[str, str]:
    """What the speaker adds to each layer is worked out once, and is an input to the other graphs."""
    used = [name for node in source.nodes if node.output[0] not in source.of_speaker for name in node.input]
    tensors = list(dict.fromkeys(name for name in used if name in source.of_speaker))
    names = {tensor: f"speaker{number}" for number, tensor in enumerate(tensors)}
    if names:
        graph = renamed(source.extract(tensors), {name: tensor for tensor, name in names.items()})
        onnx.save(graph, folder / layout.SPEAKER)
    return names


def _run_original(source: SourceGraph, names: list[str]) -> dict[str, Array]:
    """The value of each of these tensors, and of the inputs, for one short sentence."""
    random = np.random.default_rng(0)
    inputs = {
        "input": _IDS[None],
        "input_lengths": np.array([len(_IDS)]),
        "scales": np.ones(3, np.float32),
        "duration_noise": random.standard_normal((1, 2, len(_IDS)), np.float32),
        "latent_noise": random.standard_normal(_NOISE_SHAPE, np.float32) * np.float32(0.667),
    }
    if "sid" in source.inputs:
        inputs["sid"] = np.array([0])
    computed = list(dict.fromkeys(name for name in names if name not in source.constants))
    session = sessions.onnx_session(source.extract(computed).SerializeToString())
    return {**source.constants, **inputs, **dict(zip(computed, session.run(computed, inputs), strict=True))}


def _check_decoder(source: SourceGraph, folder: Path, probe: Mapping[str, Array]) -> None:
    frames = np.ceil(probe[source.durations]).astype(np.int64).reshape(-1)
    means, log_spreads = probe[source.means][0], probe[source.log_spreads][0]
    noise = probe["latent_noise"][0, : means.shape[1], : frames.sum()].T
    sampled = latents(means, log_spreads, frames, noise)
    decoder = LatentDecoder(folder)
    state = decoder.start(speaker_vectors(folder, 0))
    pieces: list[Array] = []
    while not state.finished:
        state, sound = decoder.decode(state, sampled, ended=True, until=1 + 7 * len(pieces))
        pieces.append(sound)
    _require_same("sound", np.concatenate(pieces), probe[source.sound])


def _check_encoder(source: SourceGraph, folder: Path, probe: Mapping[str, Array]) -> None:
    job = TextEncoder(folder).start(_IDS, probe["duration_noise"][0].T, speaker_vectors(folder, 0))
    while (encoded := job.advance()) is None:
        pass
    _require_same("means", encoded.means, probe[source.means])
    _require_same("spreads", np.exp(encoded.log_spreads), np.exp(probe[source.log_spreads]))
    _require_same("durations", encoded.durations, probe[source.durations])


def _require_same(what: str, ours: Array, original: Array) -> None:
    if ours.size != original.size or not (
        np.linalg.norm(ours.ravel() - original.ravel())
        <= np.linalg.norm(original) * 10 ** (-_MIN_SNR_DB / 20)
    ):
        raise Unsupported(f"the derived graph does not give the original's {what}")
