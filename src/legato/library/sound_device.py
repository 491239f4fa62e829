"""Plays a stream on the default sound device."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from legato.errors import InvalidRequest
from legato.events import Audio, Event
from legato.library.streams import Stream

#: Audio goes to the device in blocks this long, so that position reports stay fresh.
_BLOCK_SECONDS = 0.05


class NoSoundDevice(InvalidRequest):
    def __init__(self, cause: object) -> None:
        super().__init__(
            f"There is no sound device to play on ({cause}). Write a file: -o speech.wav, or Speaker.save()."
        )


@contextmanager
def sound_device(sample_rate: int) -> Iterator[Any]:
    try:
        import sounddevice
    except OSError as error:
        raise NoSoundDevice("the PortAudio library is not installed") from error
    try:
        device = sounddevice.OutputStream(samplerate=sample_rate, channels=1, dtype="int16")
    except sounddevice.PortAudioError as error:
        raise NoSoundDevice(error.args[0]) from None
    try:
        device.start()
        yield device
        device.stop()  # waits until the last sample has sounded
    except sounddevice.PortAudioError as error:
        raise NoSoundDevice(error.args[0]) from None
    finally:
        device.close()


def play(stream: Stream, device: Any, observe: Callable[[Event], object]) -> None:
    block = round(_BLOCK_SECONDS * stream.sample_rate)
    for event in stream:
        observe(event)
        if isinstance(event, Audio):
            for at in range(0, len(event.pcm), block):
                device.write(event.pcm[at : at + block])
                written = event.start + min(at + block, len(event.pcm)) / stream.sample_rate
                stream.played(written - min(device.latency, 0.5))
