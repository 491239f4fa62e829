"""Whisper's word error rate on Legato's live speech, and on whole sentences from piper-tts.

Every sentence of the replies is a stream of its own, so that each begins on its first few words with no
reserve. (In a real reply only the first does.) It comes as tokens of four characters, in real time. The
sentences are joined into clips of under 30 s, the same for each system, which Whisper transcribes.
"""

import argparse
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from bench.first_audio import VOICE, open_both, peer_sounds, sounds
from bench.live_text import tokens
from bench.replies import REPLIES
from bench.serving import verdict
from tests.support.whisper import transcribe, word_error_rate, words

SENTENCES = [sentence for reply in REPLIES for sentence in re.split(r"(?<=[.?!]) ", reply)]
CLIP_CHARACTERS = 350
PAUSE_SECONDS = 0.25


def clips(sentences):
    """The indexes of the sentences in each clip."""
    found = [[]]
    for index, sentence in enumerate(sentences):
        if sum(len(sentences[other]) for other in found[-1]) + len(sentence) > CLIP_CHARACTERS:
            found.append([])
        found[-1].append(index)
    return found


def error_rate(recordings, rate, size):
    """In per cent, for one recording of each sentence."""
    pause = np.zeros(int(PAUSE_SECONDS * rate), np.int16)
    joined = [
        np.concatenate([part for n in clip for part in (recordings[n], pause)]) for clip in clips(SENTENCES)
    ]
    heard = [transcribe(joined[0], rate, size=size)]  # loads the model, before any thread needs it
    with ThreadPoolExecutor(2) as pool:
        heard += pool.map(lambda pcm: transcribe(pcm, rate, size=size), joined[1:])
    return 100 * word_error_rate(" ".join(SENTENCES), " ".join(heard))


def record_live(speaker, sentence, tokens_per_second, rate):
    with speaker.stream(tokens(sentence, tokens_per_second), sample_rate=rate) as stream:
        return np.concatenate([pcm for pcm, _ in sounds(stream)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--voice", default=VOICE)
    parser.add_argument("--whisper", default="base", choices=["tiny", "base", "small"])
    parser.add_argument("--rates", default=[40, 10], type=float, nargs="+", help="tokens a second")
    arguments = parser.parse_args()
    speaker, peer = open_both(arguments.voice)
    rate = peer.config.sample_rate

    whole = [np.concatenate([pcm for pcm, _ in peer_sounds(peer, sentence)]) for sentence in SENTENCES]
    baseline = error_rate(whole, rate, arguments.whisper)
    print(f"Word error rate of whisper-{arguments.whisper}, {len(words(' '.join(SENTENCES)))} words\n")
    print("| | Errors, % | Within 1 point |\n|---|---|---|")
    print(f"| piper-tts, whole sentences | {baseline:.1f} | |")
    for speed in arguments.rates:
        with ThreadPoolExecutor(2 if speed > 20 else 6) as pool:
            live = list(
                pool.map(lambda text, speed=speed: record_live(speaker, text, speed, rate), SENTENCES)
            )
        errors = error_rate(live, rate, arguments.whisper)
        print(f"| Legato, {speed:g} tokens/s | {errors:.1f} | {verdict(errors <= baseline + 1)} |")
    speaker.close()


if __name__ == "__main__":
    main()
