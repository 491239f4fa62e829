"""Engines whose sound spells out its words, and which fail as a seed tells them to."""

import asyncio
import itertools
import re

import numpy as np

import legato
from legato.engines.live import LiveEngine, Rest

ENGLISH = ["".join(letters) for letters in itertools.product("bdfgk", "aou", "lmnr", ["sk"])]
CHINESE = list("天地玄黄宇宙洪荒盈昃辰宿列张寒来暑往秋收冬藏闰余成岁律吕调阳")
VOCABULARY = ENGLISH + CHINESE
WORD_SECONDS = 0.16
_LOWEST, _STEP = 0.05, 0.005


def words_in(text):
    return list(re.finditer(r"[A-Za-z]+|[\u4e00-\u9fff]", text))


def word_of(sample):
    index = round((sample / 32768 - _LOWEST) / _STEP)
    return VOCABULARY[index] if 0 <= index < len(VOCABULARY) else None


def words_heard(pcm, rate):
    """Each word is a steady level of its own. One that is cut short does not count."""
    runs = itertools.groupby(word_of(sample) for sample in pcm[:: rate // 100])
    return [word for word, run in runs if word and len(list(run)) >= 100 * WORD_SECONDS - 4]


class _Spelling:
    """`faults` is the chance that a phrase goes wrong. `timed` is "ahead", "late" or None."""

    def __init__(self, random, *, languages=("en",), faults=0.0, timed="ahead", sample_rate=24000):
        self.random, self.languages, self.faults = random, languages, faults
        self.timed, self.sample_rate = timed, sample_rate
        self.fingerprint = "1" if random.random() < 0.5 else None
        self.unsayable = []
        self.at_work = 0

    def can_say(self, voice, language):
        return language in self.languages

    def breaks_at(self):
        return self.random.choice([0, 0, 1, 2, 3, 6]) if self.random.random() < self.faults else None

    def outputs(self, word, index, breaks_at):
        if ("en" if word[0].isascii() else "zh") not in self.languages:
            self.unsayable.append(word[0])
        level = _LOWEST + _STEP * VOCABULARY.index(word[0].lower())
        half = np.full(round(WORD_SECONDS / 2 * self.sample_rate), level, np.float32)
        mark = [legato.WordTime(word.span(), index * WORD_SECONDS, (index + 1) * WORD_SECONDS)]
        if index == breaks_at == 0 and self.random.random() < 0.5:
            raise ConnectionRefusedError("refused")
        if self.timed == "ahead":
            yield mark
        yield half
        if index == breaks_at:
            raise ConnectionResetError("cut")
        yield half
        if self.timed == "late":
            yield mark

    def phrase_outputs(self, phrase):
        breaks_at = self.breaks_at()
        self.at_work += 1
        try:
            for index, word in enumerate(words_in(phrase.text)):
                yield from self.outputs(word, index, breaks_at)
            yield np.zeros(self.sample_rate // 10, np.float32)
        finally:
            self.at_work -= 1


class LocalSpelling(_Spelling, legato.Engine):
    def synthesize(self, phrase):
        yield from self.phrase_outputs(phrase)


class RemoteSpelling(_Spelling, legato.Engine):
    async def synthesize(self, phrase):
        slow = self.random.random() < self.faults
        await asyncio.sleep(self.random.choice([1.5, 3, 60] if slow else [0, 0.05, 0.4]))
        interval = self.random.choice([0, 0.01, 0.1])
        for output in self.phrase_outputs(phrase):
            yield output
            await asyncio.sleep(interval)


class LiveSpelling(LocalSpelling, LiveEngine):
    """Says each word as it comes, and rests when the listener is about to run dry."""

    async def speak(self, feed):
        said, resting, breaks_at = 0, True, self.breaks_at()
        while True:
            words = words_in(feed.phrase.text)
            if said < len(words):
                for output in self.outputs(words[said], said, breaks_at):
                    yield output
                said, resting = said + 1, False
            elif feed.closed:
                return
            elif not resting and (feed.reserve() or 0) < 0.1:
                resting = True
                yield Rest()
            else:
                await feed.changed(None if resting else 0.03)
