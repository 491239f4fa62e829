"""Detects Whisper's hallucinations: repeated, dropped or guessed words, and words heard in noise."""

from collections.abc import Sequence
from dataclasses import dataclass

import regex

from legato.recognition.wording import is_too_long

# Brisk English has about 5 tokens in each voiced second, Chinese about 8, and some scripts 15 or more.
_MOST_TOKENS_A_SECOND = 20
_FEWEST_TOKENS_A_SECOND = 1.2
# Words are mostly dropped from the end, which then lacks its full stop.
_FEWEST_IF_UNFINISHED = 2.2
_LOOP_REPEATS = 5
# A short window can make "8 8" of one word. A word that is really said twice usually gets punctuation.
_DOUBLED = regex.compile(r"(?i)(\w+)(?:[ -]\1)+")
# Whisper's own limit for a failed decoding.
_LEAST_LOG_PROBABILITY = -1.0
#: A sound with less voice than this is a word or two, or a noise.
BRIEF_SECONDS = 1.0
# Doubt is the probability of no speech, plus this much of the surprise at each token. Real one-word answers
# scored up to 0.64, and coughs and sneezes from 0.73. Longer speech has Whisper's own limits, 0.6 and -1.
_SURPRISE_WEIGHT = 0.3
_MOST_BRIEF_DOUBT, _MOST_DOUBT = 0.7, 0.9


@dataclass(frozen=True, slots=True)
class WhisperResult:
    text: str
    tokens: Sequence[int]
    language: str
    #: The mean over the tokens, with the one that ends them.
    log_probability: float
    no_speech: float
    #: It was stopped at the limit on tokens.
    overran: bool = False


def token_limit(seconds: float) -> int:
    """More tokens than anyone says in this time, so that a decoder caught in a loop stops early."""
    return 12 + int(seconds * _MOST_TOKENS_A_SECOND)


def is_noise(decoding: WhisperResult, voiced_seconds: float) -> bool:
    doubt = decoding.no_speech - _SURPRISE_WEIGHT * decoding.log_probability
    return doubt > (_MOST_BRIEF_DOUBT if voiced_seconds < BRIEF_SECONDS else _MOST_DOUBT)


def is_doubtful(decoding: WhisperResult, voiced_seconds: float) -> bool:
    """Whether words seem repeated, dropped or guessed, so that the full window is worth its time."""
    if is_noise(decoding, voiced_seconds):
        return False
    if decoding.overran or len(without_loop(decoding.tokens)) < len(decoding.tokens):
        return True
    if is_too_long(decoding.text, voiced_seconds):
        return True
    if voiced_seconds < BRIEF_SECONDS and _DOUBLED.fullmatch(decoding.text.strip()):
        return True
    fewest = _FEWEST_IF_UNFINISHED if decoding.text[-1:].isalnum() else _FEWEST_TOKENS_A_SECOND
    # A single word often scores low even when it is right, and may be an interruption that cannot wait.
    return voiced_seconds >= BRIEF_SECONDS and (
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
