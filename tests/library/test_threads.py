"""The library among the user's threads and processes."""

import asyncio
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import legato
from tests.support.tone import ToneEngine

PATIENCE = 30
SENTENCE = "This sentence is long enough to stand alone. "
PRELUDE = """
import os, threading, legato
from tests.support.tone import ToneEngine
speaker = legato.Speaker("tone:a", engines={"tone": ToneEngine()})
def seconds(**options):
    return round(sum(getattr(event, "duration", 0) for event in speaker.stream("Hello you.", **options)), 1)
"""


def output_of(script):
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", PRELUDE + script]
    result = subprocess.run(
        command, capture_output=True, text=True, timeout=120, cwd=Path(__file__).parents[2]
    )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_a_thread_goes_on_speaking_after_the_main_one_has_ended():
    script = """
def late():
    threading.main_thread().join()
    print(seconds(), seconds(voice="tone:b"))
seconds()
threading.Thread(target=late).start()
"""
    assert output_of(script) == "0.5 0.5\n"


def test_a_forked_child_is_told_to_make_its_own_speaker():
    script = """
if os.fork():
    os.wait()
    print(seconds())
else:
    try:
        seconds()
    except legato.InvalidRequest as error:
        print(error)
"""
    assert output_of(script).endswith("Make one after the fork.\n0.5\n")


def test_a_speaker_that_is_dropped_on_one_of_its_own_workers_closes():
    closed, ready = threading.Event(), threading.Event()

    class Dropping(ToneEngine):
        def synthesize(self, phrase):
            ready.wait(PATIENCE)
            held.clear()
            yield from self.pieces(phrase)

        async def aclose(self):
            closed.set()

    held = [legato.Speaker("tone:a", engines={"tone": Dropping()})]
    held.append(held[0].stream(SENTENCE))
    # So that the worker drops the last reference, as a garbage collection there would.
    held[1]._bridge._owner = None
    ready.set()
    assert closed.wait(PATIENCE)


def test_closing_while_a_voice_loads_is_an_error_of_ours():
    loading, release = threading.Event(), threading.Event()

    class Slow(ToneEngine):
        def load(self, voice):
            if voice == "slow":
                loading.set()
                release.wait(PATIENCE)

    with ThreadPoolExecutor(1) as pool:
        with legato.Speaker("tone:a", engines={"tone": Slow()}) as speaker:
            opening = pool.submit(speaker.stream, SENTENCE, voice="tone:slow")
            assert loading.wait(PATIENCE)
        release.set()
        with pytest.raises(legato.Error, match="closed"):
            opening.result(PATIENCE)


def test_closing_the_speaker_stops_the_source_of_a_stream_that_nobody_reads():
    closed = threading.Event()

    def endless():
        try:
            while True:
                yield SENTENCE
        finally:
            closed.set()

    with legato.Speaker("tone:a", engines={"tone": ToneEngine()}) as speaker:
        stream = speaker.stream(endless())
        next(stream)
    assert closed.wait(PATIENCE)


def test_a_source_that_is_cancelled_from_inside_ends_its_stream():
    async def tokens():
        yield SENTENCE
        request = asyncio.get_running_loop().create_future()
        request.cancel()
        await request

    async def seconds_heard(speaker):
        heard = 0
        with pytest.raises(legato.Error, match="text source"):
            async for event in speaker.astream(tokens()):
                heard += getattr(event, "duration", 0)
        return heard

    with legato.Speaker("tone:a", engines={"tone": ToneEngine()}) as speaker:
        assert asyncio.run(asyncio.wait_for(seconds_heard(speaker), PATIENCE)) > 2


@pytest.mark.parametrize("where", ["load", "pieces"])
def test_an_engine_that_calls_exit_fails_its_stream_and_no_other(where):
    leaving = ToneEngine()
    setattr(leaving, where, lambda _: sys.exit(3))
    with legato.Speaker("tone:a", engines={"tone": ToneEngine(), "leaving": leaving}) as speaker:
        with pytest.raises(legato.EngineFailed, match="exit"):
            list(speaker.stream(SENTENCE, voice="leaving:a"))
        assert list(speaker.stream(SENTENCE))
