"""Time to the first audible sample when the whole text is given, for Legato and piper-tts.

Both speak the same replies with the same voice, in turn, in one process, with a rest before each request.
piper-tts has its default threads. Legato has its default settings, with the audio cache off. The clock runs
from the call until a sample over -40 dBFS has arrived, so silence does not stop it. "Sounds" adds whatever
quieter audio a player must get through before that sample.
"""

import argparse
import random
import time

import numpy as np
from piper import PiperVoice

import legato
from bench.replies import REPLIES
from bench.serving import print_table, verdict
from legato.engines.piper.library import VoiceLibrary

VOICE = "en_US-ljspeech-medium"
AUDIBLE = 328
# Long enough for the other system's threads to stop spinning.
REST_SECONDS = 0.15


def open_both(voice):
    speaker = legato.Speaker(voice, settings=legato.Settings(cache={"enabled": False}))
    files = VoiceLibrary(None).find(voice)
    peer = PiperVoice.load(files.model, files.config)
    list(peer.synthesize(REPLIES[0]))
    return speaker, peer


def first_audible(chunks, began):
    """Seconds until an audible sample arrives and until it plays, for pieces of (pcm, rate)."""
    playhead = 0.0
    for pcm, rate in chunks:
        arrived = time.perf_counter() - began
        playhead = max(playhead, arrived)
        loud = np.flatnonzero(np.abs(pcm.astype(np.int32)) > AUDIBLE)
        if loud.size:
            return arrived, playhead + loud[0] / rate
        playhead += len(pcm) / rate
    raise RuntimeError("The reply had no audible sound.")


def sounds(stream):
    return ((event.pcm, event.sample_rate) for event in stream if isinstance(event, legato.Audio))


def peer_sounds(peer, text):
    return ((chunk.audio_int16_array, chunk.sample_rate) for chunk in peer.synthesize(text))


def time_legato(speaker, text, **options):
    began = time.perf_counter()
    with speaker.stream(text, **options) as stream:
        return first_audible(sounds(stream), began)


def time_peer(peer, text):
    began = time.perf_counter()
    return first_audible(peer_sounds(peer, text), began)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--voice", default=VOICE)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    speaker, peer = open_both(arguments.voice)
    systems = {
        "piper-tts": lambda text: time_peer(peer, text),
        "Legato": lambda text: time_legato(speaker, text),
        "Legato, paced": lambda text: time_legato(speaker, text, paced=True),
        "Legato, with a seed": lambda text: time_legato(speaker, text, seed=random.randrange(1000)),
    }
    times = {name: [] for name in systems}
    for text in REPLIES * arguments.rounds:
        for name, measure in systems.items():
            time.sleep(REST_SECONDS)
            times[name].append(measure(text))
    speaker.close()

    medians = {name: np.median(values, axis=0) * 1000 for name, values in times.items()}
    print(f"First audible sample, whole text given: {arguments.voice}, {len(times['Legato'])} replies each\n")
    rows = []
    for name, (arrives, plays) in medians.items():
        sooner, plays_sooner = medians["piper-tts"] / (arrives, plays)
        p95 = np.percentile(times[name], 95, axis=0)[0] * 1000
        targets = ["", ""] if name == "piper-tts" else [verdict(sooner >= 6), verdict(sooner >= 12)]
        figures = [f"{value:.1f}" for value in (arrives, p95, sooner)]
        rows.append([name, *figures, *targets, f"{plays:.1f} ms, {plays_sooner:.1f} times"])
    print_table(["", "Median, ms", "p95, ms", "Times sooner", "Must reach 6", "Aim 12", "Sounds"], *rows)


if __name__ == "__main__":
    main()
