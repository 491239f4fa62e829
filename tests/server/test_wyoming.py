"""The Wyoming voice, through the client that Home Assistant uses."""

import asyncio

import numpy as np
import pytest
from wyoming.audio import AudioChunk
from wyoming.client import AsyncTcpClient
from wyoming.event import async_read_event
from wyoming.info import Describe, Info
from wyoming.ping import Ping
from wyoming.tts import Synthesize, SynthesizeChunk, SynthesizeStart, SynthesizeStop, SynthesizeVoice

from tests.support.server import wait_until
from tests.support.speech_client import SENTENCE, tone_server
from tests.support.transports import wyoming_port


@pytest.fixture(scope="module")
def server():
    with tone_server(limits={"body_bytes": 100_000}) as server, wyoming_port(server) as server.port:
        yield server


@pytest.fixture
async def client(server):
    async with AsyncTcpClient("127.0.0.1", server.port) as client:
        yield client


async def read_until(client, type):
    events = [await client.read_event()]
    while events[-1].type != type:
        events.append(await client.read_event())
    return events


def seconds_of(events):
    return sum(AudioChunk.from_event(event).seconds for event in events if event.type == "audio-chunk")


async def test_it_describes_a_streaming_voice_with_the_default_first(client):
    await client.write_event(Describe().event())
    [program] = Info.from_event(await client.read_event()).tts
    assert program.supports_synthesize_streaming
    assert (program.voices[0].name, program.voices[0].languages) == ("tone:a", ["en"])
    await client.write_event(Ping("hello").event())
    assert (await client.read_event()).data == {"text": "hello"}


async def test_whole_texts_in_turn(server, client):
    for speaker, name in ((None, "b"), ("2", "b#2")):
        await client.write_event(Synthesize(SENTENCE, SynthesizeVoice("tone:b", "en_GB", speaker)).event())
        start, *chunks, _ = await read_until(client, "audio-stop")
        assert (start.type, start.data["width"], start.data["channels"]) == ("audio-start", 2, 1)
        samples = np.frombuffer(b"".join(chunk.payload for chunk in chunks), "<i2")
        pitch = np.abs(np.fft.rfft(samples)).argmax() * start.data["rate"] / len(samples)
        assert pitch == pytest.approx(440, abs=2)
        assert server.tone.phrases[-1].voice == name


async def test_a_stream_speaks_before_its_end_and_says_the_repeated_text_once(client):
    await client.write_event(SynthesizeStart().event())
    for word in (SENTENCE * 2).split():
        await client.write_event(SynthesizeChunk(word + " ").event())
    events = await read_until(client, "audio-chunk")
    await client.write_event(Synthesize(SENTENCE * 2).event())
    await client.write_event(SynthesizeStop().event())
    events += await read_until(client, "synthesize-stopped")
    assert events[-2].type == "audio-stop"
    assert 4 <= seconds_of(events) < 7.5


async def test_hanging_up_stops_the_engine(server, client):
    await client.write_event(SynthesizeStart(SynthesizeVoice("gated:a")).event())
    await client.write_event(SynthesizeChunk("Hold for a long time. And").event())
    wait_until(lambda: server.gated.running)
    await client.disconnect()
    wait_until(lambda: server.gated.running == server.runtime.service.active == 0)


@pytest.mark.parametrize(
    ("line", "code"),
    [
        (b"POST / HTTP/1.1", "invalid_request"),
        (b'{"type": "synthesize"}', "invalid_request"),
        (b'{"type": "synthesize", "data": [1]}', "invalid_request"),
        (b'{"type": "synthesize", "data_length": "2"}', "invalid_request"),
        (b'{"type": "synthesize-stop"}', "invalid_request"),
        (b'{"type": "synthesize", "data": {"text": "Hi", "voice": 1}}', "invalid_request"),
        (b'{"type": "synthesize", "data": {"text": "Hi", "voice": {"name": "nobody"}}}', "unknown_voice"),
        (b'{"type": "synthesize", "payload_length": 99999999999}', "too_large"),
        (b" " * 300_000, "too_large"),
    ],
    ids=lambda value: value[:60],
)
async def test_bad_input_gets_an_error_and_the_end(server, line, code):
    reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
    writer.write(line + b"\n")
    error = await async_read_event(reader)
    assert (error.type, error.data["code"]) == ("error", code)
    assert await async_read_event(reader) is None
    writer.close()
