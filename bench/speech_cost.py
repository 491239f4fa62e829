"""CPU time for a second of speech through `Speaker.stream`, against piper-tts and sherpa-onnx on one thread.

All say the same replies with the same voice, in turn, in one process, and the time is that of the whole
process. Legato has its default settings, with the audio cache off. sherpa-onnx 2 joins if it is installed:
`uv run --all-extras --with sherpa-onnx python -m bench.speech_cost`.
"""

import argparse
import importlib.util
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import piper

import legato
from bench.replies import REPLIES
from bench.serving import print_table, verdict
from legato.engines.piper.library import VoiceLibrary

#: Voice: the replies to say, and the target and the aim against piper-tts.
VOICES = {"en_US-ljspeech-medium": (6, 1.6, 2.4), "en_GB-cori-high": (1, 2, 3)}


def piper_tts(files):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    config = piper.PiperConfig.from_dict(json.loads(files.config.read_bytes()))
    voice = piper.PiperVoice(onnxruntime.InferenceSession(files.model, options), config)
    return lambda text: (
        sum(len(chunk.audio_int16_array) for chunk in voice.synthesize(text)) / config.sample_rate
    )


def sherpa(files):
    """It reads the voice's settings from the model's metadata, and is given piper-tts's phonemes."""
    import sherpa_onnx

    config, model = json.loads(files.config.read_bytes()), onnx.load(files.model)
    rate, phonemizer = (
        config["audio"]["sample_rate"],
        piper.PiperVoice(None, piper.PiperConfig.from_dict(config)),
    )
    facts = {"model_type": "vits", "comment": "piper", "language": "English", "n_speakers": "1"}
    onnx.helper.set_model_props(model, facts | {"has_espeak": "1", "sample_rate": str(rate)})
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, f"{folder}/model.onnx")
        lines = (f"{name} {ids[0]}\n" for name, ids in config["phoneme_id_map"].items() if len(name) == 1)
        Path(folder, "tokens.txt").write_text("".join(lines), "utf-8")
        vits = sherpa_onnx.OfflineTtsVitsModelConfig(f"{folder}/model.onnx", tokens=f"{folder}/tokens.txt")
        models = sherpa_onnx.OfflineTtsModelConfig(vits=vits, num_threads=1)
        voice = sherpa_onnx.OfflineTts(sherpa_onnx.OfflineTtsConfig(model=models))

    def say(text):
        request = sherpa_onnx.GenerationConfig()
        request.phoneme_codepoints = [list(map(ord, each)) for each in phonemizer.phonemize(text)]
        # By default it shortens the pauses that it has computed, which would count against it.
        request.silence_scale = 1.0
        return len(voice.generate(text, request).samples) / rate

    return say


def measure(voice, replies):
    """Cores for each system."""
    files = VoiceLibrary(None).find(voice)
    with legato.Speaker(voice, settings=legato.Settings(cache={"enabled": False})) as speaker:

        def ours(text):
            sounds = [event for event in speaker.stream(text) if isinstance(event, legato.Audio)]
            return sum(len(sound.pcm) / sound.sample_rate for sound in sounds)

        systems = {"Legato": ours, "piper-tts": piper_tts(files)}
        if importlib.util.find_spec("sherpa_onnx"):
            systems["sherpa-onnx"] = sherpa(files)
        totals = {name: np.zeros(2) for name in systems}
        for number, text in enumerate(["Warming up.", *replies]):
            for name, say in systems.items():
                began = time.process_time()
                seconds = say(text)
                totals[name] += np.array([time.process_time() - began, seconds]) * (number > 0)
    return {name: cpu / speech for name, (cpu, speech) in totals.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("voices", nargs="*", default=VOICES, help=f"of {', '.join(VOICES)}")
    rows = []
    for voice in parser.parse_args().voices:
        count, target, aim = VOICES[voice]
        cores = measure(voice, REPLIES[:count])
        ours = cores.pop("Legato")
        for peer, theirs in cores.items():
            goals = [
                f"{goal}: {verdict(theirs / ours >= goal)}" * (peer == "piper-tts") for goal in (target, aim)
            ]
            rows.append([voice, peer, f"{theirs:.3f}", f"{ours:.3f}", f"{theirs / ours:.2f}", *goals])
    print_table(["Voice", "Peer", "Its cores", "Legato's", "Times less", "Target", "Aim"], *rows)


if __name__ == "__main__":
    main()
