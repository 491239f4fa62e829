"""Word errors on recordings of people, from the microphone's bytes to a transcript, beside plain Whisper.

    python -m bench.recorded_speech [FOLDER ...]

A folder holds mono WAV files, each with its words in a .txt file of the same name. One without is a noise,
which should give no words. With no folder, Debian's digits and sentences are used. Each recording is one
turn, at -35 dBFS in a quiet room, and every second one is sent as 8 kHz mu-law. Plain Whisper is
faster-whisper on the same weights, given the same samples whole, with its full window, two beams and the
language named.
"""

import argparse
import asyncio
from contextlib import aclosing
from pathlib import Path

import jiwer
import numpy as np

from bench.serving import print_table
from legato import Settings
from legato.conversation.turns.wording import is_chinese
from legato.recognition.catalog import create_recognizer
from tests.support.microphone import Line, recognised
from tests.support.recorded import RATE, asterisk, at_level, in_room, read_wav, sphinx
from tests.support.whisper import transcribe, words

DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
SPELLED = {str(value): name for value, name in enumerate(DIGITS)} | {"10": "ten", "20": "twenty"}


def debians():
    return {
        "digits": [(name, asterisk(f"digits/{value}")) for value, name in enumerate(DIGITS)],
        "sentences": [*sphinx("librivox").items(), *sphinx("cards").items()],
    }


def recordings_in(folder):
    files = [(path.with_suffix(".txt"), path) for path in sorted(folder.glob("*.wav"))]
    return [(text.read_text() if text.exists() else "", read_wav(path)) for text, path in files]


def errors(said, heard):
    said, heard = (" ".join(SPELLED.get(word, word) for word in words(text)) for text in (said, heard))
    found = jiwer.process_words(said, heard)
    return found.substitutions + found.deletions + found.insertions


async def measure(recognizer, recordings, with_plain):
    ours = plain = empty = 0
    for index, (text, sound) in enumerate(recordings):
        frames = await Line(telephone=index % 2 == 1).hear(in_room(at_level(sound, -35) if text else sound))
        heard = await recognised(recognizer, frames)
        print(f"{text.strip()!r}: {heard!r}", flush=True)
        ours += errors(text, heard) if text else len(words(heard))
        empty += not heard
        if text and with_plain:
            pcm = np.concatenate([frame[0] for frame in frames])
            plain += errors(text, transcribe(pcm, RATE, "zh" if is_chinese(text) else "en"))
    total = sum(len(words(text)) for text, _ in recordings)
    return total, ours, plain if with_plain else "", f"{empty} of {len(recordings)}"


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--no-plain", action="store_true", help="leave out plain Whisper, which is slow")
    options = parser.parse_args()
    sets = {folder.name: recordings_in(folder) for folder in options.folders} or debians()
    async with aclosing(create_recognizer(Settings(recognizer={"partials": False}))) as recognizer:
        await recognizer.start()
        rows = [(name, *await measure(recognizer, each, not options.no_plain)) for name, each in sets.items()]
    print_table(("Recordings", "Words", "Legato's errors", "Plain Whisper's", "Gave no words"), *rows)


if __name__ == "__main__":
    asyncio.run(main())
