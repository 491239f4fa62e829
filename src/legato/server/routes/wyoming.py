"""A streaming Wyoming voice, for Home Assistant. The protocol has no keys, no pacing and no cancel."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from importlib.metadata import version

from wyoming import error as wyoming_error
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.event import Eventable, async_write_event
from wyoming.info import Attribution, Info, TtsProgram, TtsVoice
from wyoming.ping import Pong
from wyoming.tts import SynthesizeStopped

from legato import metrics
from legato.aio import Tasks, until_first
from legato.errors import Error, InvalidRequest, TooLarge
from legato.events import Audio
from legato.protocol.parsing import WireMessage, parse_object, read_string, well_formed, well_formed_fields
from legato.protocol.redaction import public_message
from legato.server.refusals import count_refusal
from legato.server.runtime import Runtime
from legato.speech.options import Options
from legato.speech.stream.delivery import Sink
from legato.speech.stream.utterance import Utterance

log = logging.getLogger(__name__)

_OWNER = "wyoming"
_LINGER_SECONDS = 1.0


@asynccontextmanager
async def serving_wyoming(runtime: Runtime, listening: socket.socket) -> AsyncIterator[None]:
    connections = Tasks()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connections.start(_WyomingConnection(runtime, reader, writer).run())

    server = await asyncio.start_server(accept, sock=listening, limit=runtime.settings.limits.body_bytes)
    try:
        yield
    finally:
        server.close()
        await connections.aclose()


class _WyomingConnection(Sink):
    """An `error` event ends the connection, since clients wait for `audio-stop` or for the end."""

    transport = "wyoming"

    def __init__(self, runtime: Runtime, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._runtime = runtime
        self._limits = runtime.settings.limits
        self._reader = reader
        self._writer = writer

    async def run(self) -> None:
        try:
            try:
                while True:
                    await self._handle(*await self._read())
            except Error as error:
                count_refusal(error.code, error.message)
                await self._write(wyoming_error.Error(well_formed(public_message(error)), error.code))
                await self._linger()
        except (OSError, EOFError):
            pass  # The client has gone, or is past a time limit.
        finally:
            if self._writer.transport.get_write_buffer_size():
                self._writer.transport.abort()
            self._writer.close()

    async def _handle(self, kind: object, data: WireMessage) -> None:
        if kind == "describe":
            await self._write(await self._describe())
        elif kind == "ping":
            text = data.get("text")
            await self._write(Pong(text if isinstance(text, str) else None))
        elif kind == "synthesize":
            await self._synthesize(data, read_string(data, "text"))
        elif kind == "synthesize-start":
            await self._synthesize(data, None)
            await self._write(SynthesizeStopped())
        elif kind in ("synthesize-chunk", "synthesize-stop"):
            raise InvalidRequest(f'"{kind}" came outside a stream. Send "synthesize-start" first.')

    async def _synthesize(self, data: WireMessage, text: str | None) -> None:
        utterance = await self._runtime.open(_OWNER, _options(data), text)
        if text is None:
            await until_first(self._serve(utterance), self._read_text(utterance))
        else:
            await self._serve(utterance)

    async def _serve(self, utterance: Utterance) -> None:
        if error := (await self._runtime.serve(utterance, self)).error:
            raise error
        await self._write(AudioStop())

    async def send_start(self, utterance: Utterance) -> None:
        await self._write(AudioStart(utterance.sample_rate, 2, 1))

    async def send_audio(self, audio: Audio) -> None:
        if audio.data:
            await self._write(AudioChunk(audio.sample_rate, 2, 1, audio.data))

    async def _read_text(self, utterance: Utterance) -> None:
        """Never returns, since the stream goes on until its audio ends."""
        try:
            while (event := await self._read())[0] != "synthesize-stop":
                kind, data = event
                if kind == "synthesize-chunk":
                    self._runtime.push(utterance, read_string(data, "text"))
                elif kind == "synthesize-start":
                    raise InvalidRequest('A stream is still open. Send "synthesize-stop" first.')
                elif kind != "synthesize":  # Inside a stream it repeats the whole text, for older servers.
                    await self._handle(kind, data)
            utterance.end()
        except Error as error:
            utterance.fail(error)
        await asyncio.Event().wait()

    async def _describe(self) -> Info:
        service = self._runtime.service
        usable = [voice for voice in await service.voices() if voice.installed]
        # Home Assistant offers the first voice of a language by default.
        usable.sort(key=lambda voice: voice.name != service.default_voice)
        voices = []
        for voice in usable:
            maker = Attribution(voice.name.partition(":")[0], "")
            voices.append(TtsVoice(voice.name, maker, True, voice.name, None, [*voice.languages] or ["en"]))
        program = TtsProgram("Legato", Attribution("Legato", ""), True, "Legato", version("legato"), voices)
        program.supports_synthesize_streaming = True
        return Info(tts=[program])

    async def _read(self) -> tuple[object, WireMessage]:
        """The library's own reader accepts any length, and reports a bad header as the end."""
        async with asyncio.timeout(self._limits.idle_seconds):
            try:
                header = parse_object(await self._reader.readuntil())
            except asyncio.LimitOverrunError:
                raise self._too_large() from None
            extra = await self._read_part(header, "data_length")
            await self._read_part(header, "payload_length")
        inline = header.get("data") or {}
        if not isinstance(inline, dict):
            raise InvalidRequest('"data" must be a JSON object.')
        return header.get("type"), well_formed_fields(inline | (parse_object(extra) if extra else {}))

    async def _read_part(self, header: WireMessage, field: str) -> bytes:
        length = header.get(field) or 0
        if not isinstance(length, int) or length < 0:
            raise InvalidRequest(f'"{field}" must be a count of bytes.')
        if length > self._limits.body_bytes:
            raise self._too_large()
        return await self._reader.readexactly(length)

    def _too_large(self) -> TooLarge:
        limit = self._limits.body_bytes
        return TooLarge(f"An event is over {limit:,} bytes. Send it in pieces, or raise limits.body_bytes.")

    async def _write(self, event: Eventable) -> None:
        if self._writer.is_closing():
            raise ConnectionResetError
        try:
            async with asyncio.timeout(self._limits.stuck_seconds):
                await async_write_event(event.event(), self._writer)
        except TimeoutError:
            metrics.STUCK_LISTENERS.inc()
            log.warning("dropped a client that stopped reading", extra={"transport": "wyoming"})
            raise

    async def _linger(self) -> None:
        """Closing on unread input resets the connection, and the client would lose the error."""
        with suppress(RuntimeError):  # uvloop raises this if the transport has closed.
            self._writer.write_eof()
        async with asyncio.timeout(_LINGER_SECONDS):
            while await self._reader.read(65536):
                pass


def _options(data: WireMessage) -> Options:
    voice = data.get("voice") or {}
    if not isinstance(voice, dict):
        raise InvalidRequest('"voice" must be an object with a "name" or a "language".', param="voice")
    name, speaker = voice.get("name"), voice.get("speaker")
    if isinstance(name, str) and speaker:
        name = f"{name}#{speaker}"
    return Options.parse({"voice": name, "language": voice.get("language")})
