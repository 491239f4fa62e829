"""Breaks and marks in decoded audio, and what directions cost: `python -m bench.directions [VOICE...]`.

Each text is given whole, so that no late word stretches a pause, and is decoded by ffmpeg. A break is the
longest stretch under -50 dBFS, and the mark after it should be where it ends. The cost is the CPU time of
the text stage for the test cases, with `ssml` and `skip` on over that with them off, as the median of
interleaved passes.
"""

import json
import random
import statistics
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np

import legato
from legato.text.heteronyms.choice import settle
from legato.text.reader import TextReader

CASES = Path(__file__).parent.parent / "tests" / "text" / "cases.jsonl"
RATE, AUDIBLE, TOLERANCE = 24000, 98, 0.02
ON = {"ssml": True, "skip": ["actions", "code"]}
PAIRS = [
    ("Take a breath.", "Now let it go.", 0.5),
    ("The answer is", "forty-two.", 1.0),
    ("Are you sure?", "Think it over.", 0.3),
    ("First we stop,", "then we shift.", 2.0),
]


def tokens(text):
    return [text[at : at + 4] for at in range(0, len(text), 4)]


def errors(speaker, format, before, after, seconds):
    """Of the break's length and of the mark's time."""
    text = f'{before}<break time="{seconds}s"/><mark name="m"/>{after}'
    with speaker.stream(text, ssml=True, format=format) as stream:
        events = list(stream)
    data = b"".join(event.data for event in events if isinstance(event, legato.Audio))
    command = ["ffmpeg", "-v", "error", "-i", "-", "-ar", str(RATE), "-f", "s16le", "-"]
    pcm = np.frombuffer(subprocess.run(command, input=data, capture_output=True, check=True).stdout, "<i2")
    audible = np.flatnonzero(np.abs(pcm.astype(int)) > AUDIBLE) / RATE
    gap = np.diff(audible).argmax()
    (mark,) = (event for event in events if isinstance(event, legato.Mark))
    return audible[gap + 1] - audible[gap] - seconds, mark.start - audible[gap + 1]


def first_audio_cpu(speaker, **options):
    """The process's CPU time until a live text's first sound."""
    text = tokens("Please record your name after the tone.")
    began = time.process_time()
    with speaker.stream(text, **options) as stream:
        next(event for event in stream if isinstance(event, legato.Audio))
        return time.process_time() - began


def first_audio(speaker):
    """Medians, in a shuffled order, since a stream pays for the end of the one before it."""
    ways = {
        "without heteronyms": (lambda text: [], {}),
        "with them": (settle, {}),
        "options on": (settle, ON),
    }
    times = {name: [] for name in ways}
    for name in random.Random(0).sample([*ways] * 30, 90):
        with mock.patch("legato.engines.espeak.settle", ways[name][0]):
            times[name].append(first_audio_cpu(speaker, **ways[name][1]))
    return ", ".join(f"{name} {np.median(each) * 1000:.1f} ms" for name, each in times.items())


def text_seconds(texts, **options):
    began = time.thread_time()
    for text in texts:
        reader = TextReader(**options)
        for token in tokens(text):
            reader.feed(token)
        reader.finish()
    return time.thread_time() - began


def main():
    worst = 0.0
    for voice in sys.argv[1:] or [None]:
        with legato.Speaker(voice, settings=legato.Settings(cache={"enabled": False})) as speaker:
            for format in ("wav", "opus"):
                found = np.array([errors(speaker, format, *pair) for pair in PAIRS * 2])
                for name, column in zip(("break", "mark"), np.abs(found).T * 1000, strict=True):
                    figures = f"median {np.median(column):.1f} ms, worst {column.max():.1f} ms"
                    print(f"{voice or 'default'}, {format}: {name} is off by {figures}")
                # A lossy codec moves the place where a slow decay crosses the threshold.
                worst = max(worst, np.abs(found).max() * (format == "wav"))
            print(f"{voice or 'default'}, CPU time to first audio: {first_audio(speaker)}")
    texts = [json.loads(line)["text"] for line in CASES.read_text("utf-8").splitlines()]
    ratio = statistics.median(text_seconds(texts, **ON) / text_seconds(texts) for _ in range(5))
    print(f"The text stage takes {ratio:.2f} times as long with the options on")
    began = time.thread_time()
    for _ in range(1000):
        settle("Please record a message after the tone, and close the door when you leave.")
    print(f"Settling a sentence's heteronyms takes {time.thread_time() - began:.3f} ms")
    raise SystemExit(bool(worst > TOLERANCE))


if __name__ == "__main__":
    main()
