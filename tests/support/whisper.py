"""A judge of speech: plain Whisper with its full window and beam search, as faster-whisper runs it."""

import functools
import re

import jiwer
import numpy as np
import opencc
import soxr

from legato import Settings
from legato.recognition.whisper.files import model_folder


@functools.cache
def _model(size):
    from faster_whisper import WhisperModel

    return WhisperModel(
        str(model_folder(size, Settings().data_dir)), "cpu", compute_type="int8", cpu_threads=1
    )


def transcribe(pcm, sample_rate, language="en", size="base"):
    """The words in int16 or float samples of any length; Chinese in the simplified script.

    Every 30 s or part of them costs about a second, so join short clips into one.
    """
    samples = np.asarray(pcm)
    samples = samples.astype(np.float32) / (32768 if samples.dtype.kind == "i" else 1)
    samples = np.pad(soxr.resample(samples, sample_rate, 16000), 3200)
    segments, _ = _model(size).transcribe(
        samples,
        language=language,
        beam_size=2,
        temperature=0,
        without_timestamps=len(samples) <= 30 * 16000,
        condition_on_previous_text=False,
    )
    text = "".join(segment.text for segment in segments).strip()
    return opencc.OpenCC("t2s").convert(text) if language == "zh" else text


def words(text):
    """Lower-case words without punctuation. Each Han character is a word. Numbers stay as written."""
    return re.findall(r"[\u3400-\u9fff]|[^\W_\u3400-\u9fff]+", re.sub(r"['’]", "", text.lower()))


def word_error_rate(reference, heard):
    """Substitutions, insertions and deletions for each word of the reference."""
    # "France is" sounds the same as "France's" and "Francis", and Whisper writes those one time in ten.
    reference, heard = (
        re.sub(r"\bfranc[ei]s\b", "france is", " ".join(words(text))) for text in (reference, heard)
    )
    return jiwer.wer(reference, heard)
