"""One utterance onto a socket. Pacing and encoding happen inside the utterance, as it is pulled."""

import logging

from legato.errors import Error
from legato.events import Audio, Timing
from legato.protocol import messages
from legato.protocol.messages import Outcome
from legato.protocol.parsing import UtteranceId
from legato.server.refusals import ServerFault
from legato.server.transport.sockets import GuardedSocket
from legato.speech.stream.log import StreamLog
from legato.speech.stream.utterance import Utterance

log = logging.getLogger(__name__)

#: Where speech meets a pause, the resampler's lag makes an event this short. It shares the next one's frame.
_SLIVER_SECONDS = 0.005


async def relay(socket: GuardedSocket, utterance: Utterance, id: UtteranceId, format: str) -> Outcome:
    """Send `started` and the events. A failure is returned, not raised, so that a `done` can follow."""
    with StreamLog(utterance, "socket") as record:
        await socket.send(messages.started(id, format, utterance.sample_rate, utterance.delay))
        data = b""
        try:
            async for event in utterance:
                if isinstance(event, Audio):
                    data += event.data
                    if data and not (event.duration < _SLIVER_SECONDS and utterance.audio_follows):
                        await socket.send_audio(data)
                        record.chunk(event)
                        data = b""
                elif isinstance(event, Timing):
                    await socket.send(messages.timing(id, event))
                else:
                    await socket.send(messages.skipped(id, event))
                del event  # Hundreds of streams would each keep a chunk while they wait for the next.
        except Error as error:
            record.error = error
        except Exception:
            log.exception("a stream broke", extra={"stream": utterance.id})
            record.error = ServerFault()
        if record.error:
            return Outcome("failed", utterance.duration, record.error)
        return Outcome("cancelled" if utterance.cancelled else "complete", utterance.duration)
