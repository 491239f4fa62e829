"""Time from an LLM's first token to the first audible sample, and stalls when the LLM is slow.

Replies come as tokens of four characters, at 40 and at 10 a second. Legato is given them in real time, with
the audio cache off. Each peer is piper-tts with its default threads, called on a piece of the reply: its time
is that of the token that ends the piece, plus the measured time of the call. A piece that ends in a mark is
sent at once, without waiting to see what follows; the third word needs the space after it.

At 10 tokens a second Legato speaks each reply to its end, four replies at a time, for a listener who plays
from the first sample with no buffer. A stall is the listener running dry, or a pause inside a sentence.
"""

import argparse
import re
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import legato
from bench.first_audio import REST_SECONDS, VOICE, first_audible, open_both, sounds, time_peer
from bench.replies import REPLIES
from bench.serving import verdict

TOKEN = 4
PIECES = {
    "piper-tts, whole sentence": r".*?[.?!]",
    "piper-tts, cut at the first comma": r".*?[,.?!]",
    "piper-tts, first three words": r"(?:\S+ ){2}\S*?[ .?!]",
}
TARGETS = dict(zip(PIECES, (3.5, 2, 1), strict=True))


def tokens(text, rate):
    began = time.perf_counter()
    for number, at in enumerate(range(0, len(text), TOKEN)):
        time.sleep(max(0.0, began + number / rate - time.perf_counter()))
        yield text[at : at + TOKEN]


def time_legato(speaker, text, rate):
    began = time.perf_counter()
    with speaker.stream(tokens(text, rate)) as stream:
        return first_audible(sounds(stream), began)[0]


def count_stalls(speaker, text, rate):
    """The times that the listener ran dry, and the pauses that are not at a mark."""
    dry, playhead, words, pauses = 0, None, {}, []
    with speaker.stream(tokens(text, rate)) as stream:
        for event in stream:
            now = time.perf_counter()
            if isinstance(event, legato.Timing):
                words |= {word.span: word for word in event.words}
            elif isinstance(event, legato.Audio):
                dry += playhead is not None and now > playhead
                playhead = max(playhead or now, now) + event.duration
                pauses += [event.start] if event.kind == "pause" else []
    ends = {max(word.span[1] for word in words.values() if word.start <= pause) for pause in pauses}
    return dry, sum(not re.search(r"[,.?!]", text[end - 1 : end + 1]) for end in ends)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--voice", default=VOICE)
    speaker, peer = open_both(parser.parse_args().voice)
    rates = (40, 10)
    times = {(name, rate): [] for name in ("Legato", *PIECES) for rate in rates}
    for text in REPLIES:
        for name, pattern in PIECES.items():
            piece = re.match(pattern, text)[0]
            synthesis, _ = time_peer(peer, piece)
            for rate in rates:
                times[name, rate].append((len(piece) - 1) // TOKEN / rate + synthesis)
        for rate in rates:
            time.sleep(REST_SECONDS)
            times["Legato", rate].append(time_legato(speaker, text, rate))
    with ThreadPoolExecutor(4) as pool:
        dry, paused = map(
            sum, zip(*pool.map(lambda text: count_stalls(speaker, text, 10), REPLIES), strict=True)
        )
    speaker.close()

    mean = {key: statistics.mean(values) * 1000 for key, values in times.items()}
    print(f"Mean time from the first token to the first audible sample, {len(REPLIES)} replies\n")
    print(
        "| | 40 tokens/s, ms | 10 tokens/s, ms | Legato is sooner at 40 by | Target |\n|---|---|---|---|---|"
    )
    print(f"| Legato | {mean['Legato', 40]:.0f} | {mean['Legato', 10]:.0f} | | |")
    for name, target in TARGETS.items():
        ratio = mean[name, 40] / mean["Legato", 40]
        outcome = f"{ratio:.1f} | {target}: {verdict(ratio >= target)}"
        print(f"| {name} | {mean[name, 40]:.0f} | {mean[name, 10]:.0f} | {outcome} |")
    print(f"\nAt 10 tokens/s the listener ran dry {dry} times, and {paused} pauses fell inside a clause.")
    print(f"No stall: {verdict(dry + paused == 0)}")


if __name__ == "__main__":
    main()
