"""Detects Whisper's hallucinations: repeated, dropped or guessed words, and words heard in noise."""

from collections.abc import Sequence
from dataclasses import dataclass

from legato.recognition.wording import is_too_long

# Brisk English has about 5 tokens in each voiced second, Chinese about 8, and some scripts 15 or more.
_MOST_TOKENS_A_SECOND = 20
_FEWEST_TOKENS_A_SECOND = 1.2
# Words are mostly dropped from the end, which then lacks its full stop.
_FEWEST_IF_UNFINISHED = 2.2
_LOOP_REPEATS = 5
# Whisper's own limit for a failed decoding.
_LEAST_LOG_PROBABILITY = -1.0
# Noise has a no-speech probability above, and a log probability below, one of these pairs. The first is
# Whisper's own. Coughs that passed it scored over 0.5 and under -1.9; misheard words about 0.4 and -1.3.
_NOISE = ((0.6, -1.0), (0.45, -1.6), (0.0, -3.0))


@dataclass(frozen=True, slots=True)
class WhisperResult:
    text: str
    tokens: Sequence[int]
    language: str
    #: The mean over the tokens.
    log_probability: float
    no_speech: float
    #: It was stopped at the limit on tokens.
    overran: bool = False


def token_limit(seconds: float) -> int:
    """More tokens than anyone says in this time, so that a decoder caught in a loop stops early."""
    return 12 + int(seconds * _MOST_TOKENS_A_SECOND)


def is_noise(decoding: WhisperResult) -> bool:
    return any(decoding.no_speech > doubt and decoding.log_probability < score for doubt, score in _NOISE)


def is_doubtful(decoding: WhisperResult, voiced_seconds: float) -> bool:
    """Whether words seem repeated, dropped or guessed, so that the full window is worth its time."""
    if is_noise(decoding):
        return False
    if decoding.overran or len(without_loop(decoding.tokens)) < len(decoding.tokens):
        return True
    if is_too_long(decoding.text, voiced_seconds):
        return True
    fewest = _FEWEST_IF_UNFINISHED if decoding.text[-1:].isalnum() else _FEWEST_TOKENS_A_SECOND
    # A single word often scores low even when it is right, and may be an interruption that cannot wait.
    return voiced_seconds > 1 and (
        len(decoding.tokens) < voiced_seconds * fewest or decoding.log_probability < _LEAST_LOG_PROBABILITY
    )


def without_loop(tokens: Sequence[int]) -> Sequence[int]:
    """If the tokens end in a phrase repeated over and over, keep only its first occurrence."""
    for period in range(1, len(tokens) // 3 + 1):
        start = len(tokens) - period
        while start > 0 and tokens[start - 1] == tokens[start - 1 + period]:
            start -= 1
        length = len(tokens) - start
        # People do say "no, no, no" and give long numbers, so a short phrase must repeat many times.
        if length >= max(16, period * (3 if period > 5 else _LOOP_REPEATS)):
            return tokens[: start + period]
    return tokens
