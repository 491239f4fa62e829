"""A client of the live socket with a microphone, a player and a room between them, on the loop's clock."""

import asyncio
import contextlib
import functools
import json

import numpy as np
import soxr
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed

import legato

RATE = 16000
TICK = 320
USER_VOICE = "piper:en_US-john-medium"


def record(speaker, text, **options):
    """Float samples at 16 kHz, from the first sound to the last."""
    with speaker.stream(text, sample_rate=RATE, seed=1, **options) as stream:
        pcm = np.concatenate([event.pcm for event in stream if isinstance(event, legato.Audio)])
    loud = np.flatnonzero(np.abs(pcm) > 0.02 * np.abs(pcm).max())
    return pcm[loud[0] : loud[-1] + 1].astype(np.float32) / 32768


@functools.cache
def recordings(texts, voice=USER_VOICE):
    """What a user says, by its text, in a voice other than the server's."""
    with legato.Speaker(voice) as speaker:
        return {text: record(speaker, text) for text in texts}


def silence(seconds):
    return np.zeros(round(seconds * RATE), np.float32)


def cough(seed=0):
    """A rough voiced burst that dies away."""
    time = np.arange(round(0.3 * RATE)) / RATE
    pulses = np.diff(np.floor(150 * time * (1 - time)), prepend=0)
    source = pulses + 0.03 * np.random.default_rng(seed).standard_normal(len(time))
    throat = sum(
        np.exp(-300 * time[:400]) * np.sin(2 * np.pi * pitch * time[:400]) for pitch in (650, 1200, 2500)
    )
    sound = np.convolve(source, throat)[: len(time)] * np.exp(-7 * time)
    return (0.7 * sound / np.abs(sound).max()).astype(np.float32)


def pcm_bytes(samples, rate=RATE):
    samples = samples if rate == RATE else soxr.resample(samples, RATE, rate)
    return (np.clip(samples, -1, 1) * 32767).astype("<i2").tobytes()


def plain_echo(decibels=-20, delay=0.15):
    """The impulse response of a room that returns the reply once."""
    return np.append(silence(delay), np.float32(10 ** (decibels / 20)))


def ringing_echo(decibels=-20, delay=0.15):
    """The same, with half of its energy in 300 ms of reverberation."""
    tail = np.random.default_rng(0).standard_normal(4800) * np.exp(-np.arange(4800) / 700)
    response = np.append(1, tail / np.linalg.norm(tail)) * 10 ** (decibels / 20) / np.sqrt(2)
    return np.append(silence(delay), response.astype(np.float32))


async def dial(base_url, id, **options):
    """A `Caller` on a real socket: `async with await dial(url, id) as caller`."""
    url = f"ws{base_url.removeprefix('http')}/v1/conversations/{id}/live?sample_rate={RATE}"
    return Caller(await connect(url, proxy=None, compression=None), **options)


class Inbox:
    """Keeps every message with the time `at` which it came. Audio is `{"type": "audio", "id", "data"}`."""

    def __init__(self, socket):
        self.socket = socket
        self.log = []
        self._read = 0
        self._news = asyncio.Event()
        self.now = asyncio.get_running_loop().time

    async def __aenter__(self):
        self._tasks = [asyncio.create_task(work) for work in self._work()]
        return self

    async def __aexit__(self, *_):
        for task in self._tasks:
            task.cancel()
        for task in self._tasks:
            with contextlib.suppress(asyncio.CancelledError, ConnectionClosed):
                await task
        await self.socket.close()

    async def send(self, type, **fields):
        await self.socket.send(json.dumps({"type": type, **fields}))

    async def until(self, type, timeout=60, **fields):
        """The next such message after the last one that was waited for. The end of the socket is "closed"."""
        async with asyncio.timeout(timeout):
            while True:
                while self._read == len(self.log):
                    self._news.clear()
                    await self._news.wait()
                message = self.log[self._read]
                self._read += 1
                if message["type"] == type and fields.items() <= message.items():
                    return message
                assert message["type"] != "closed", f"no {type} {fields} in {self.kinds()}"

    def all(self, type, **fields):
        return [each for each in self.log if each["type"] == type and fields.items() <= each.items()]

    def kinds(self):
        """The types in order, a state by its name, without repeats."""
        names = [each.get("state") or each.get("action") or each["type"] for each in self.log]
        return [name for name, before in zip(names, [None, *names], strict=False) if name != before]

    def _work(self):
        return [self._receive()]

    def _note(self, message):
        self.log.append({**message, "at": self.now()})
        self._news.set()

    async def _receive(self):
        id = None
        try:
            while True:
                frame = await self.socket.recv()
                message = (
                    json.loads(frame)
                    if isinstance(frame, str)
                    else {"type": "audio", "id": id, "data": frame}
                )
                id = message["id"] if message["type"] == "started" else id
                self._note(message)
        except ConnectionClosed as end:
            self._note(
                {"type": "closed", "code": end.rcvd and end.rcvd.code, "reason": end.rcvd and end.rcvd.reason}
            )


class Caller(Inbox):
    """Sends 20 ms of microphone at a time, and plays replies (16 kHz PCM) as the page does."""

    def __init__(self, socket, *, room=None, reports=True):
        super().__init__(socket)
        self.reports = reports
        self.microphone_on = True
        self.paused = False
        #: Of the latest reply, in samples.
        self.played = 0
        self._room = room
        self._ringing = silence(1.5)
        self._voice = silence(0)
        self._reply = silence(0)
        self._id = None
        self._reported = None
        self._spoken = asyncio.Event()

    async def speak(self, *parts):
        """Say it into the microphone, and give the times of its first sample and its last."""
        self._voice = np.concatenate(parts)
        seconds = len(self._voice) / RATE
        self._spoken.clear()
        await self._spoken.wait()
        return self._spoken_at - seconds, self._spoken_at

    async def play_to(self, seconds):
        while self.played < seconds * RATE:  # noqa: ASYNC110
            await asyncio.sleep(TICK / RATE)

    def text_of(self, id):
        return "".join(each["text"] for each in self.all("reply", id=id))

    def _work(self):
        return [self._receive(), self._run_devices()]

    def _note(self, message):
        super()._note(message)
        match message["type"]:
            case "started":
                self._id, self._reply, self.played = message["id"], silence(0), 0
                self.paused, self._reported = False, None
            case "audio":
                samples = np.frombuffer(message["data"], "<i2") / np.float32(32768)
                self._reply = np.concatenate((self._reply, samples))
            case "hold" | "resume":
                self.paused = message["type"] == "hold"
            case "clear":
                self._reply = silence(0)

    async def _run_devices(self):
        start = self.now()
        for tick in range(1, 10**9):
            await asyncio.sleep(start + tick * TICK / RATE - self.now())
            heard = self._through_room(self._play())
            voice, self._voice = self._voice[:TICK], self._voice[TICK:]
            heard[: len(voice)] += voice
            if self.microphone_on:
                await self.socket.send(pcm_bytes(heard))
            if len(voice) and not len(self._voice):
                self._spoken_at = start + ((tick - 1) * TICK + len(voice)) / RATE
                self._spoken.set()
            due = tick % 5 == 0 or self.paused or not len(self._reply)
            if self.reports and self._id and due and self._reported != self.played:
                self._reported = self.played
                await self.send("played", id=self._id, seconds=self.played / RATE)

    def _play(self):
        if self.paused:
            return silence(0)
        sound, self._reply = self._reply[:TICK], self._reply[TICK:]
        self.played += len(sound)
        return sound

    def _through_room(self, sound):
        if self._room is not None and len(sound):
            size = 1 << (len(sound) + len(self._room)).bit_length()
            self._ringing[:size] += np.fft.irfft(np.fft.rfft(sound, size) * np.fft.rfft(self._room, size))
        heard, self._ringing = (
            self._ringing[:TICK],
            np.concatenate((self._ringing[TICK:], silence(TICK / RATE))),
        )
        return heard
