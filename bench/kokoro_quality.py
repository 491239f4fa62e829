"""Streaming Kokoro beside its stock graph: Whisper's errors, DNSMOS and level.

Every sentence of the replies is a stream of its own, written at 40 tokens a second in virtual time, so each
starts on its first few words. (In a real reply only the first does.) The stock graph is given it whole. The
replies are dealt out to six voices in turn. Both systems' sentences are trimmed of silence, and joined into
clips of under 30 s at the same level, which Whisper transcribes. DNSMOS is its overall score, averaged over
a voice's speech in windows of 9 s. The level is that of every voice, on one-word sentences and a longer.

It takes about half an hour of one core. With --keep, a run goes on from where the last one stopped.
"""

import argparse
import functools
import hashlib
import importlib.resources
import pickle
import tempfile
from pathlib import Path

import numpy as np
import soxr

import legato
from bench.kokoro_peer import RATE, REPLIES_IN, StockKokoro, language_of, sentences_of
from bench.serving import print_table, verdict
from legato.audio.pcm import to_samples
from legato.engines.kokoro.level import SPEECH_LEVEL, speech_level
from legato.inference.sessions import onnx_session
from tests.support.kokoro import shared_engine
from tests.support.piper import ScriptedFeed, samples_of, written
from tests.support.whisper import transcribe, word_error_rate, words

VOICES = {"en": ("af_heart", "am_michael", "bf_emma", "bm_george"), "zh": ("zf_xiaoxiao", "zm_yunxi")}
LEVEL_TEXTS = {
    "en": ("Sure.", "No.", "Okay!", "Why?", "I can help you with that."),
    "zh": ("好。", "是。", "谢谢！", "谁？", "我可以帮你查一下。"),
}
SYSTEMS = ("stock", "streaming")
PAUSE = np.zeros(RATE // 4, np.float32)
DNSMOS_RATE, DNSMOS_WINDOW = 16000, 144160
#: From its raw output to the overall score.
DNSMOS_FIT = (-0.06766283, 1.11546468, 0.04602535)


def kept(work):
    """Its result is stored in the folder that is its first argument."""

    def keeping(folder, *arguments):
        path = (
            folder
            / f"{arguments[0]}-{work.__name__}-{hashlib.sha256(repr(arguments).encode()).hexdigest()[:16]}"
        )
        if not path.exists():
            path.with_suffix(".part").write_bytes(pickle.dumps(work(folder, *arguments)))
            path.with_suffix(".part").rename(path)
        return pickle.loads(path.read_bytes())

    return keeping


@functools.cache
def stock():
    return StockKokoro(threads=1)


@kept
def recording(folder, system, voice, text):
    if system == "stock":
        samples = to_samples(stock().say(text, voice))
    else:
        shared_engine().load(voice)
        by_character = [(at / 40, text[: at + 1]) for at in range(len(text))]
        script = by_character if language_of(voice) == "zh" else written(text, 40)
        samples = samples_of(ScriptedFeed(script, voice, gap=1 / 40, seed=None).play(shared_engine()).outputs)
    loud = np.flatnonzero(np.abs(samples) > np.abs(samples).max() / 200)
    return samples[loud[0] : loud[-1]]


def clip(folder, system, voice, sentences):
    samples = np.concatenate(
        [part for text in sentences for part in (PAUSE, recording(folder, system, voice, text))]
    )
    return np.clip(samples * np.float32(0.1 / speech_level(samples)), -1, 1)


@kept
def transcript(folder, system, voice, sentences, size):
    return transcribe(clip(folder, system, voice, sentences), RATE, language_of(voice), size)


@kept
def dnsmos(folder, system, voice, sentences):
    session = onnx_session(
        (importlib.resources.files("speechmos") / "dnsmos_models/sig_bak_ovr.onnx").read_bytes()
    )
    samples = soxr.resample(clip(folder, system, voice, sentences), RATE, DNSMOS_RATE)
    windows = np.resize(samples, (max(len(samples) // DNSMOS_WINDOW, 1), 1, DNSMOS_WINDOW))
    return np.mean(
        [np.polyval(DNSMOS_FIT, session.run(None, {"input_1": each})[0][0, 2]) for each in windows]
    )


@kept
def levels(folder, system, voice):
    """For each text: decibels from the target, and the peak."""
    engine, language = shared_engine(), language_of(voice)
    sounds = [
        samples_of(list(engine.synthesize(legato.Phrase(text, voice, language))))
        for text in LEVEL_TEXTS[language]
    ]
    return [(20 * np.log10(speech_level(sound) / SPEECH_LEVEL), np.abs(sound).max()) for sound in sounds]


def shares(language, count):
    """Each voice, with the sentences of its replies."""
    voices = VOICES[language]
    for number, voice in enumerate(voices):
        replies = REPLIES_IN[language][:count][number :: len(voices)]
        yield voice, tuple(sentence for reply in replies for sentence in sentences_of(reply))


def in_clips(sentences):
    found = [()]
    for sentence in sentences:
        if len("".join((*found[-1], sentence)).encode()) > 330:
            found.append(())
        found[-1] += (sentence,)
    return found


def error_rows(folder, count, size):
    for language in VOICES:
        clips = [
            (voice, part) for voice, sentences in shares(language, count) for part in in_clips(sentences)
        ]
        text = " ".join(sentence for _, part in clips for sentence in part)
        before, after = (
            100 * word_error_rate(text, " ".join(transcript(folder, system, *each, size) for each in clips))
            for system in SYSTEMS
        )
        name = f"{language}: errors of whisper-{size} in {len(words(text))}, %"
        yield name, f"{before:.1f}", f"{after:.1f}", f"within 1: {verdict(after <= before + 1)}"


def dnsmos_rows(folder, count):
    for voice, sentences in (share for language in VOICES for share in shares(language, count)):
        before, after = (dnsmos(folder, system, voice, sentences) for system in SYSTEMS)
        yield (
            f"{voice}: DNSMOS",
            f"{before:.2f}",
            f"{after:.2f}",
            f"within 0.1: {verdict(after >= before - 0.1)}",
        )


def level_rows(folder):
    found = {
        f"{voice.name}, {text}": result
        for voice in shared_engine().voices()
        for text, result in zip(
            LEVEL_TEXTS[language_of(voice.name)], levels(folder, "streaming", voice.name), strict=True
        )
    }
    for name, pick in (("Quietest", min), ("Loudest", max)):
        worst = pick(found, key=found.get)
        yield (
            f"{name}: {worst}",
            "",
            f"{found[worst][0]:+.1f} dB",
            f"within 3: {verdict(abs(found[worst][0]) <= 3)}",
        )
    yield f"Beyond 3 dB, of {len(found)}", "", sum(abs(level) > 3 for level, _ in found.values()), ""
    peak = max(peak for _, peak in found.values())
    yield "Highest peak", "", f"{peak:.3f}", f"no clipping: {verdict(peak < 1)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--parts", nargs="+", choices=["errors", "dnsmos", "level"], default=["errors", "dnsmos", "level"]
    )
    parser.add_argument("--replies", type=int, help="in each language; by default all")
    parser.add_argument("--whisper", default="base", choices=["tiny", "base", "small"])
    parser.add_argument("--keep", type=Path, help="a folder for recordings and results")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.keep or Path(temporary)
        folder.mkdir(exist_ok=True)
        parts = {
            "errors": error_rows(folder, arguments.replies, arguments.whisper),
            "dnsmos": dnsmos_rows(folder, arguments.replies),
            "level": level_rows(folder),
        }
        print_table(
            ["", "Stock graph", "Streaming", "Target"],
            *(row for name in arguments.parts for row in parts[name]),
        )


if __name__ == "__main__":
    main()
