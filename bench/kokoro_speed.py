"""Kokoro's time to first audio, its CPU time and its listeners, in English and Chinese.

The peer is the stock ONNX graph, given each reply's first sentence. Legato has the audio cache off.

- first: the clock runs from the call until a sample over -40 dBFS has arrived. The peer has two threads. Live
  text comes at 40 tokens a second, of four letters or one Han character; the peer's time is then that of the
  sentence's last token, plus its own. A stall is as for `legato bench`, over the whole first sentence.
- cpu: the process's CPU time for the same sentences, for each second from the first audible sample to the
  last. The peer has one thread.
- listeners: a real `legato serve`, measured with the code of `legato bench` from another process on the same
  cores. Listeners join evenly over 6 s, and until 20 s each asks again as soon as its reply has played.
"""

import argparse
import asyncio
import itertools
import json
import statistics
import time

import numpy as np

import legato
from bench.first_audio import AUDIBLE, REST_SECONDS, sounds, time_legato
from bench.kokoro_peer import RATE, REPLIES_IN, VOICES, StockKokoro, sentences_of
from bench.serving import print_table, verdict, watching_memory
from legato.cli.bench.listeners import BenchTarget, measure
from legato.cli.bench.playback import SimulatedPlayback
from legato.cli.bench.report import percentile
from tests.support.kokoro import settings, voices_dir
from tests.support.server import running_process
from tests.support.speech_client import SPEECH_ONLY

TOKENS_PER_SECOND = 40
#: The characters of a chat model's token.
TOKEN = {"en": 4, "zh": 1}
MOST_MEGABYTES = 1000


def written(text, language):
    began, size = time.perf_counter(), TOKEN[language]
    for number, at in enumerate(range(0, len(text), size)):
        time.sleep(max(0.0, began + number / TOKENS_PER_SECOND - time.perf_counter()))
        yield text[at : at + size]


def play_live(speaker, text, language):
    playback = SimulatedPlayback(time.perf_counter())
    with speaker.stream(written(text, language), voice=VOICES[language]) as stream:
        for pcm, rate in sounds(stream):
            playback.receive(pcm, rate, time.perf_counter())
    return playback


def ratio_row(name, ours, peers, must, aim, form="{:.0f} ms", scale=1000):
    ratio = peers / ours
    targets = (f"{target}: {verdict(ratio >= target)}" if target else "" for target in (must, aim))
    return name, form.format(ours * scale), form.format(peers * scale), f"{ratio:.1f}", *targets


def first_audio(speaker, languages, count):
    peer = StockKokoro(threads=2)
    for language in languages:
        voice, times, stalls = VOICES[language], [], 0
        for reply in REPLIES_IN[language][:count]:
            sentence, began = sentences_of(reply)[0], time.perf_counter()
            peer.say(sentence, voice)
            stock = time.perf_counter() - began
            time.sleep(REST_SECONDS)
            whole, _ = time_legato(speaker, reply, voice=voice)
            time.sleep(2 * REST_SECONDS)
            live = play_live(speaker, sentence, language)
            stalls += len(live.stalls)
            waited = (len(sentence) - 1) // TOKEN[language] / TOKENS_PER_SECOND
            times.append((whole, stock, live.first_audio, waited + stock))
        medians = [*map(statistics.median, zip(*times, strict=True))]
        yield ratio_row(f"{language}: first audio, whole text", *medians[:2], 8, 15)
        yield ratio_row(f"{language}: from the first token", *medians[2:], 6, None)
        yield f"{language}: stalls with live text", stalls, "", "", f"none: {verdict(not stalls)}", ""


def cpu(speaker, languages, count):
    peer = StockKokoro(threads=1)

    def ours(text, voice):
        return np.concatenate([pcm for pcm, _ in sounds(speaker.stream(text, voice=voice))])

    def spent(say, *arguments):
        began = time.process_time()
        audible = np.flatnonzero(np.abs(say(*arguments).astype(int)) > AUDIBLE)
        return time.process_time() - began, np.ptp(audible) / RATE

    for language in languages:
        sentences = [sentences_of(reply)[0] for reply in REPLIES_IN[language][:count]]
        both = [
            [spent(say, sentence, VOICES[language]) for say in (ours, peer.say)] for sentence in sentences
        ]
        costs = [seconds / speech for seconds, speech in np.sum(both, axis=0)]
        yield ratio_row(f"{language}: CPU for a second of speech", *costs, 2, 3, "{:.2f} s", 1)


def listeners(languages, counts):
    for language in languages:
        engines = json.dumps({"kokoro": {"voices_dir": str(voices_dir())}})
        env = {**SPEECH_ONLY, "LEGATO_VOICE": VOICES[language], "LEGATO_ENGINES": engines}
        with running_process(env=env) as server:
            for count in counts:
                replies = itertools.cycle(REPLIES_IN[language])
                with watching_memory(server) as memory:
                    report = asyncio.run(measure(BenchTarget(server), replies, count, duration=20, ramp=6))
                faults = len(report.stalls), report.refusals, report.failures.total()
                first = "p50 {:.0f} ms, p95 {:.0f} ms".format(
                    *(percentile(report.first_audio, n) * 1000 for n in (50, 95))
                )
                outcome = "{} stalls, {} refused, {} failed: ".format(*faults) + verdict(not any(faults))
                megabytes = memory.peak / 1e6
                yield (
                    f"{language}: {count}",
                    first,
                    outcome,
                    f"{megabytes:.0f} MB: {verdict(megabytes <= MOST_MEGABYTES)}",
                )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--parts", nargs="+", choices=["first", "cpu", "listeners"], default=["first", "cpu", "listeners"]
    )
    parser.add_argument("--languages", nargs="+", choices=VOICES, default=[*VOICES])
    parser.add_argument("--replies", type=int, default=7)
    parser.add_argument("--listeners", type=int, nargs="+", default=[3, 5], help="3 is the target, 5 the aim")
    arguments = parser.parse_args()
    if parts := [part for name, part in (("first", first_audio), ("cpu", cpu)) if name in arguments.parts]:
        with legato.Speaker(VOICES[arguments.languages[0]], settings=settings()) as speaker:
            for language in arguments.languages:
                list(speaker.stream("Hi.", voice=VOICES[language]))
            rows = [row for part in parts for row in part(speaker, arguments.languages, arguments.replies)]
        print_table(["", "Legato", "Stock graph", "Ratio", "Must reach", "Aim"], *rows)
    if "listeners" in arguments.parts:
        rows = listeners(arguments.languages, arguments.listeners)
        print_table(["Listeners", "First audio", "No stall or refusal", "Memory, at most 1 GB"], *rows)


if __name__ == "__main__":
    main()
