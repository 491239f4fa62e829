"""For tests of the Piper engine: real voices, variants of them, and a scripted writer and listener."""

import asyncio
import functools
import json
from dataclasses import dataclass, field

import numpy as np

from legato.config import Settings
from legato.engines.base import Phrase, Sound
from legato.engines.catalog import create_engine
from legato.engines.live import Rest
from legato.engines.piper.library import VoiceLibrary
from tests.support.clock import run_virtual

MEDIUM = "en_US-ljspeech-medium"
HIGH = "en_GB-cori-high"
RATE = 22050
#: Virtual seconds that each step of inference takes.
STEP_SECONDS = 0.015


@functools.cache
def stock_files(voice=MEDIUM):
    return VoiceLibrary(None).find(voice)


def new_engine(**settings):
    return create_engine("piper", Settings(**settings))


@functools.cache
def shared_engine():
    engine = new_engine()
    engine.load(MEDIUM)
    return engine


def variant(folder, name, *, voice=MEDIUM, model=None, **config):
    """A voice in `folder` with a stock voice's settings but for `config`, and its graph or `model`."""
    path = folder / f"{name}.onnx"
    if model is None:
        path.symlink_to(stock_files(voice).model)
    else:
        path.write_bytes(model.SerializeToString())
    settings = json.loads(stock_files(voice).config.read_bytes()) | config
    path.with_name(f"{name}.onnx.json").write_text(json.dumps(settings))
    return path


def samples_of(outputs):
    return np.concatenate([output.samples for output in outputs if isinstance(output, Sound)])


def times_of(outputs):
    return [time for output in outputs if isinstance(output, list) for time in output]


def snr(reference, actual):
    assert reference.shape == actual.shape
    return 20 * np.log10(np.linalg.norm(reference) / max(np.linalg.norm(actual - reference), 1e-12))


def written(text, tokens_per_second, *, stalls=None):
    """(time, settled text) for text that comes four characters at a time. A word settles with its space.

    `stalls` maps a count of words to the seconds that the writer pauses for after them.
    """
    script, delay = [], 0.0
    ends = [at for at, character in enumerate(text + " ") if character == " "]
    for count, end in enumerate(ends, 1):
        script.append((end // 4 / tokens_per_second + delay, text[:end]))
        delay += (stalls or {}).get(count, 0)
    return script


@dataclass
class ScriptedFeed:
    """Text that grows by `script` and closes with its last entry, for a listener who plays in real time."""

    script: list
    voice: str = MEDIUM
    gap: float | None = None
    hurried: bool = True
    awaited: bool = True
    seed: int | None = 1
    #: Sound that is still playing when this sentence begins.
    playing_until: float | None = None
    outputs: list = field(default_factory=list)
    #: For each output: the time, and the text by then.
    moments: list = field(default_factory=list)
    #: Seconds of silence that the listener had, apart from those after a rest.
    stalled: float = 0.0
    steps: int = 0

    @property
    def phrase(self):
        texts = [text for time, text in self.script if time <= _now()]
        return Phrase(texts[-1] if texts else "", self.voice, seed=self.seed)

    @property
    def closed(self):
        return self.script[-1][0] <= _now()

    @property
    def first_sound(self):
        """When it came, and the text by then."""
        return next(at for at, out in zip(self.moments, self.outputs, strict=True) if isinstance(out, Sound))

    def reserve(self):
        return None if self.playing_until is None else max(0.0, self.playing_until - _now())

    def token_gap(self):
        return self.gap

    async def changed(self, timeout=None):
        until_text = min(time for time, _ in self.script if time > _now()) - _now() + 1e-6
        await asyncio.sleep(until_text if timeout is None else min(timeout, until_text))

    async def run(self, step):
        self.steps += 1
        assert self.steps < 2000, "the engine is going round in circles"
        await asyncio.sleep(STEP_SECONDS)
        return step()

    def play(self, engine):
        run_virtual(self._listen(engine))
        return self

    async def _listen(self, engine):
        rested = True
        async for output in engine.speak(self):
            self.outputs.append(output)
            self.moments.append((_now(), self.phrase.text))
            if isinstance(output, Sound):
                start = max(self.playing_until or 0.0, _now())
                self.stalled += 0 if rested else start - self.playing_until
                self.playing_until = start + len(output.samples) / output.sample_rate
            rested = isinstance(output, Rest) or (rested and not isinstance(output, Sound))


def _now():
    return asyncio.get_running_loop().time()
