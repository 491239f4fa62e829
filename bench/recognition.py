"""Time and accuracy of local recognition, for each size of Whisper and each way to fill its window.

    python -m bench.recognition [SIZE ...]        # tiny base small, or any value of recognizer.model

Questions are spoken by a Piper voice and given to the model as turns, with the language detected and the
threads that the server would use. Such speech is cleaner than a person's, so compare the error rates only
with each other. The last question lasts about 7 s, as much as a long turn usually leaves for its end.

`full` is Whisper as it was trained, on one question in six because it is slow. `short` encodes the speech and
a second more. `short + silence` also fills the window with encoded silence, and is what Legato runs. Both go
back to the full window when the result is doubtful, and that time is counted.

One after another, the models take about 1.6 s from the end of speech to first audio. Recognition starts after
0.12 s of silence, and 0.3 s go to the first token and the first audio. So being 1.5 times sooner leaves it
0.65 s, the target for the longest question, and 2.5 times sooner 0.22 s, the aim for the median.
"""

import statistics
import sys
import time

from legato import Settings
from legato.inference.ctranslate2.threads import job_shape
from legato.recognition.turn import TurnAudio
from legato.recognition.whisper.files import model_folder
from legato.recognition.whisper.model import FULL_WINDOW, EncoderWindow, WhisperModel
from legato.scheduling.cpus import usable_cpus
from tests.support.heard import spoken
from tests.support.whisper import word_error_rate

TARGET_SECONDS, AIM_SECONDS = 0.65, 0.22
WINDOWS = {
    "full": EncoderWindow(shortest=FULL_WINDOW),
    "short": EncoderWindow(silence_step=0),
    "short + silence": EncoderWindow(),
}
QUESTIONS = (
    "What is the capital of France?",
    "Yes.",
    "Wait a moment.",
    "Can you tell me how a rainbow forms?",
    "I would like to book a table for tomorrow evening.",
    "Thank you.",
    "Could you say that again, a little more slowly?",
    "No, no, that is not what I meant.",
    "My last job was at a small company that made medical software.",
    "Why is the sky blue?",
    "The parcel never arrived, and nobody answers the phone when I call.",
    "What time is it?",
    "When I was a student I spent a summer on a farm in the north, and I have never slept so well since.",
)


def clip_of(pcm):
    turn = TurnAudio()
    turn.feed(pcm)
    return turn.clip(0, turn.frames)


def measure(model, clips):
    """The median and the longest wall time, the mean CPU time, and the word error rate."""
    times, heard, cpu = [], [], time.process_time()
    for clip in clips.values():
        began = time.perf_counter()
        heard.append(model.transcribe(clip))
        times.append(time.perf_counter() - began)
    cpu = (time.process_time() - cpu) / len(clips)
    return statistics.median(times), max(times), cpu, word_error_rate(" ".join(clips), " ".join(heard))


def main(sizes):
    clips = {text: clip_of(pcm) for text, pcm in spoken(QUESTIONS).items()}
    threads = job_shape(usable_cpus())[1]
    print(f"{len(clips)} questions, {threads} thread(s)\n")
    print(
        "| Model | Window | Median | Longest | CPU | Word errors "
        f"| Longest in {TARGET_SECONDS} s | Median in {AIM_SECONDS} s |\n|---|---|---|---|---|---|---|---|"
    )
    for size in sizes:
        folder, silence = model_folder(size, Settings().data_dir), None
        for name, window in WINDOWS.items():
            model = WhisperModel(folder, threads=threads, window=window)
            model.silence = silence
            model.warm()
            silence = model.silence
            median, longest, cpu, errors = measure(
                model, dict([*clips.items()][:: 6 if name == "full" else 1])
            )
            cells = [f"{seconds * 1000:.0f} ms" for seconds in (median, longest, cpu)]
            verdicts = (longest <= TARGET_SECONDS, median <= AIM_SECONDS)
            cells += [f"{errors:.1%}", *("met" if met else "missed" for met in verdicts)]
            print(f"| {size} | {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or ["tiny", "base", "small"])
