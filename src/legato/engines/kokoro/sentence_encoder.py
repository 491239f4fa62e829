"""Kokoro's text side for one sentence: its words, when each is heard, and how two encodings are joined."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from legato.engines.base import Phrase
from legato.engines.kokoro import layout
from legato.engines.kokoro.encoder import KokoroEncoder
from legato.engines.kokoro.phonemes import IDS, MARKS, PhonemeToken
from legato.engines.kokoro.source import VoiceSource
from legato.engines.streaming.model import EncodingSteps, Floats, Ints
from legato.engines.streaming.words import PhonemeIds, PhonemeWord
from legato.events import Span

#: Without a few neutral sounds after them, the first words fall by a semitone, as if the sentence ended.
_STAND_INS = {"en": " ʌv ði ˈʌðəɹ", "zh": " tɤ"}
#: A frame with less energy than this is silence or breath: about -55 dBFS.
_QUIET = -1
#: The frames kept of the silence before and after a sentence, where the model makes about 12 and 18.
_BEFORE, _AFTER = 1, 4
#: A step in pitch between two encodings is spread over this many values, at two to a frame.
_GLIDE = 16
#: In Hz. Below it, the voice is starting or stopping.
_LOWEST_PITCH = 60


class KokoroEncoding:
    def __init__(self, phonemes: PhonemeIds, frames: Ints, latents: Floats) -> None:
        self._latents = latents
        self._edges = _heard_edges(phonemes, frames, latents[:, layout.ENERGY].max(axis=1) < _QUIET)
        self.frames: Ints = np.diff(self._edges)

    def likeliest(self, ids: slice) -> Floats:
        first, end, _ = ids.indices(len(self.frames))
        return self._latents[self._edges[first] : self._edges[end]]

    def latents(self, ids: slice, before: Floats) -> Floats:
        """The pitch glides from where the earlier words left it."""
        latents, start = self.likeliest(ids).copy(), self._edges[ids.start]
        if start and len(before):
            said, expected = before[-1, layout.PITCH][-1], self._latents[start - 1, layout.PITCH][-1]
            if min(said, expected) > _LOWEST_PITCH:
                left = np.maximum(1 - np.arange(1, 2 * len(latents) + 1) / _GLIDE, 0)
                latents[:, layout.PITCH] *= (said / expected) ** left.reshape(-1, 2)
        return latents


def _heard_edges(phonemes: PhonemeIds, frames: Ints, quiet: NDArray[np.bool_]) -> Ints:
    """The frame at which each id is first heard, and the end."""
    given = np.concatenate([[0], np.cumsum(frames)])
    edges: Ints = np.maximum(given - layout.LEAD_FRAMES, 0)
    edges[-1] = given[-1]
    if not phonemes.words:
        return edges
    # What lies between the sounds of two words: spaces and marks, or the padding at either end.
    starts = [0, *(word.sound_end for word in phonemes.words)]
    ends = [
        *(word.start for word in phonemes.words),
        phonemes.words[-1].end if phonemes.goes_on else len(frames),
    ]
    for start, end in zip(starts, ends, strict=True):
        if start == end:
            continue
        low, high = (edges[start - 1] + 1 if start else 0), given[end]
        silent = low + np.flatnonzero(quiet[low:high])
        if end - start == 1 and start and phonemes.ids[start] == IDS[" "]:
            # The time of a space is the start of the next sound.
            edges[end] = edges[start]
        elif len(silent):
            # The model counts most of a pause as part of the sound before it. An earlier silence is a stop's.
            pause = np.split(silent, np.flatnonzero(np.diff(silent) > 1) + 1)[-1]
            edges[start] = pause[0]
            edges[start + 1 : end + 1] = min(pause[-1] + 1, edges[min(end + 1, len(frames))] - 1)
            edges[start] = min(edges[start], edges[end])
    edges[0] = max(edges[1] - _BEFORE, 0)
    if not phonemes.goes_on:
        edges[starts[-1] + 1 :] = min(edges[starts[-1]] + _AFTER, given[-1])
    heard: Ints = np.maximum.accumulate(edges)
    return heard


class KokoroSentenceEncoder:
    def __init__(self, encoder: KokoroEncoder, source: VoiceSource, speed: float) -> None:
        self._encoder = encoder
        self._source = source
        self._speed = speed

    def ids_for(self, phrase: Phrase, window: Span, boundary: int, *, goes_on: bool) -> PhonemeIds:
        ids, words = [layout.PADDING_ID], []
        for span, tokens in self._words(phrase, window, boundary):
            symbols = (token.ipa if token.word else "," if token.symbol in MARKS else " " for token in tokens)
            words.append(
                PhonemeWord(
                    span, tuple(zip(symbols, itertools.count(len(ids)))), len(ids), len(ids) + len(tokens)
                )
            )
            ids += [IDS[token.symbol] for token in tokens]
        if goes_on:
            ids += [IDS[symbol] for symbol in _STAND_INS[self._source.language]]
        return PhonemeIds(np.array([*ids, layout.PADDING_ID], np.int64), tuple(words), goes_on)

    def start(self, phonemes: PhonemeIds) -> EncodingSteps:
        steps = self._encoder.steps(phonemes.ids, self._source.styles, self._speed)

        def advance(urgent: bool) -> KokoroEncoding | None:
            result = next(steps)
            return KokoroEncoding(phonemes, *result) if result else None

        return advance

    def _words(self, phrase: Phrase, window: Span, boundary: int) -> list[tuple[Span, list[PhonemeToken]]]:
        """Each with the marks and the space that follow it."""
        start, end = window
        words = list(_grouped(self._source.read(phrase, start, end), start))
        if any(first < boundary < last for (first, last), _ in words):
            # A word has grown since it was said, as "well" into "well-known".
            said = _grouped([*self._source.read(phrase, start, boundary), PhonemeToken(" ")], start)
            words = [*said, *_grouped(self._source.read(phrase, boundary, end), boundary)]
        if words and words[-1][1][-1].symbol == " ":
            words[-1][1].pop()
        return words


def _grouped(tokens: Sequence[PhonemeToken], offset: int) -> Iterator[tuple[Span, list[PhonemeToken]]]:
    span: Span | None = None
    group: list[PhonemeToken] = []
    for token in tokens:
        if token.word and token.word != span:
            if span:
                yield (offset + span[0], offset + span[1]), group
            span, group = token.word, []
        group.append(token)
    if span:
        yield (offset + span[0], offset + span[1]), group
