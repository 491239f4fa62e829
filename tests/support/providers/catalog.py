"""Every stand-in by name, an engine for one, and one in a process of its own."""

import asyncio
import json
import subprocess
import sys
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import numpy as np

import legato
from legato.engines.catalog import create_engine
from tests.support.providers.over_http import CosyVoiceServer, MiniMax, OpenAISpeech
from tests.support.providers.over_sockets import CosyVoice, OpenAIRealtime, Qwen

STAND_INS = {
    "openai": OpenAISpeech,
    "openai-realtime": OpenAIRealtime,
    "minimax": MiniMax,
    "qwen": Qwen,
    "cosyvoice": CosyVoice,
    "cosyvoice-server": CosyVoiceServer,
}


def settings_for(stand_in, table=None, **settings):
    """Settings whose default voice is the stand-in's. `table` adds to the engine's own settings."""
    engines = {stand_in.type: stand_in.settings(**table or {})}
    return legato.Settings(voice=f"{stand_in.type}:{stand_in.voice}", engines=engines, **settings)


@asynccontextmanager
async def engine_for(stand_in, table=None, **settings):
    engine = create_engine(stand_in.type, settings_for(stand_in, table, **settings))
    try:
        engine.load(stand_in.voice)
        yield engine
    finally:
        await engine.aclose()


async def hear(engine, phrase):
    """A remote engine's samples for a phrase, and its last word times."""
    outputs = [output async for output in engine.synthesize(phrase)]
    times = [output for output in outputs if isinstance(output, list)]
    samples = [output.samples for output in outputs if isinstance(output, legato.Sound)]
    return np.concatenate(samples), times[-1] if times else []


async def eventually(condition):
    """Wait for something that the stand-in's thread does."""
    async with asyncio.timeout(20):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.002)


@contextmanager
def timed_provider_process(name, **behaviour):
    """Gives the `engines.NAME` table, and a function for the provider's own time to its last first audio."""

    def own_latency():
        print(file=process.stdin, flush=True)
        return float(process.stdout.readline())

    command = [sys.executable, "-m", "tests.support.providers", name, json.dumps(behaviour)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=Path(__file__).parents[3], text=True, **pipes) as process:
        yield json.loads(process.stdout.readline()), own_latency


@contextmanager
def provider_process(name="openai", **behaviour):
    """Run a stand-in apart, so that its CPU time is its own. Gives its `engines.NAME` table and a voice."""
    with timed_provider_process(name, **behaviour) as (table, _):
        yield table, STAND_INS[name].voice
