"""One utterance onto a socket. Pacing and encoding happen inside the utterance, as it is pulled."""

import logging

from legato.errors import Error
from legato.events import Audio, Timing
from legato.protocol import messages
from legato.protocol.messages import Outcome
from legato.protocol.parsing import UtteranceId
from legato.server.logs import StreamLog
from legato.server.refusals import ServerFault
from legato.server.sockets import Socket
from legato.speech.utterance import Utterance

log = logging.getLogger(__name__)


async def relay(socket: Socket, utterance: Utterance, id: UtteranceId, format: str) -> Outcome:
    """Send `started` and the events. A failure is returned, not raised, so that a `done` can follow."""
    with StreamLog(utterance, "socket") as record:
        await socket.send(messages.started(id, format, utterance.sample_rate, utterance.delay))
        try:
            async for event in utterance:
                if isinstance(event, Audio):
                    if event.data:
                        await socket.send_audio(event.data)
                        record.chunk(event)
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
