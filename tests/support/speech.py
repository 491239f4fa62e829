"""Drives the speech core in virtual time, and measures what comes out."""

import asyncio
import functools
from contextlib import asynccontextmanager

import numpy as np

import legato
from legato.speech.options import Options
from legato.speech.service import SpeechService
from tests.support.clock import run_virtual


def virtual(test):
    """Run an async test on the virtual clock."""

    def run(*args, **kwargs):
        return run_virtual(test(*args, **kwargs))

    return functools.update_wrapper(run, test)


def now():
    return asyncio.get_running_loop().time()


@asynccontextmanager
async def speech_service(engines, *, serving=False, **settings):
    """A started service whose default voice is the first engine's."""
    settings = {"voice": f"{next(iter(engines))}:a", "synthesis": {"workers": 2}, **settings}
    service = SpeechService(legato.Settings(**settings), engines, serving=serving)
    try:
        await service.start()
        yield service
    finally:
        await service.aclose()


async def listen(service, text, *, gap=0.0, **options):
    """Hear a string, or a list of pieces `gap` seconds apart, in which a number is a further wait."""
    whole = isinstance(text, str)
    async with await service.open(Options(**options), text if whole else None) as utterance:
        writing = None if whole else asyncio.create_task(write(utterance, text, gap))
        heard = await Heard().hear(utterance)
        if writing:
            await writing
    return heard


async def write(utterance, pieces, gap):
    for piece in pieces:
        if isinstance(piece, str):
            utterance.push(piece)
        await asyncio.sleep(gap if isinstance(piece, str) else piece)
    utterance.end()


class Heard:
    """A stream's events, and when they came."""

    def __init__(self, events=()):
        self.events = list(events)
        self.arrivals = []
        self.error = None

    async def hear(self, utterance):
        began = now()
        try:
            async for event in utterance:
                self.events.append(event)
                if isinstance(event, legato.Audio):
                    self.arrivals.append((now() - began, event))
        except legato.Error as error:
            self.error = error
        return self

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def pcm(self):
        return np.concatenate([audio.pcm for audio in self.of(legato.Audio)])

    @property
    def duration(self):
        return sum(audio.duration for audio in self.of(legato.Audio))

    def runs(self, kind):
        """(start, end) of each unbroken stretch of this kind."""
        runs = []
        for audio in self.of(legato.Audio):
            if audio.kind == kind and runs and abs(runs[-1][1] - audio.start) < 1e-6:
                runs[-1] = (runs[-1][0], audio.start + audio.duration)
            elif audio.kind == kind:
                runs.append((audio.start, audio.start + audio.duration))
        return runs

    def lengths(self, kind):
        return [end - start for start, end in self.runs(kind)]

    def pitches(self):
        """The frequency of each stretch of speech."""
        pcm, rate = self.pcm, self.of(legato.Audio)[0].sample_rate
        stretches = [pcm[round(start * rate) : round(end * rate)] for start, end in self.runs("speech")]
        return [round(np.abs(np.fft.rfft(part, 4 * rate)).argmax() / 40) * 10 for part in stretches]

    def _settled(self, field):
        settled = []
        for timing in self.of(legato.Timing):
            while settled and settled[-1].start >= timing.words[0].start:
                settled.pop()
            settled += getattr(timing, field)
        return settled

    @property
    def words(self):
        return self._settled("words")

    @property
    def visemes(self):
        return self._settled("visemes")

    @property
    def underruns(self):
        """For a player that starts on the first audio: the kind that was playing each time it ran dry."""
        found, dry_at, playing = [], None, None
        for arrival, audio in self.arrivals:
            if dry_at is not None and arrival > dry_at + 1e-6:
                found.append(playing)
            dry_at, playing = max(dry_at or 0, arrival) + audio.duration, audio.kind
        return found

    @property
    def largest_step(self):
        return np.abs(np.diff(self.pcm / 32768, prepend=0, append=0)).max()
