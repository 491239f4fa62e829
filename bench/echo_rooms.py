"""Echo in simulated rooms, with recordings of people, beside WebRTC's canceller on its own.

Three replies at -18 dBFS come back at -10 dB, each with a slightly different delay, as over a network. A
person at -35 dBFS, who is quieter than the echo, speaks over the third. A false start is an onset of speech
with no person in it. The replies play on whatever is heard, so this measures the microphone alone;
`bench.echo` runs whole conversations.
"""

import asyncio

import numpy as np
import pywebrtc_audio

from bench.serving import print_table
from tests.support.caller import RATE, plain_echo, ringing_echo, silence
from tests.support.microphone import Line, onsets
from tests.support.recorded import asterisk, at_level, in_room, sphinx, through

ROOMS = [("No echo", plain_echo, -200, 0.1)] + [
    (f"{name}, {delay * 1000:.0f} ms", room, -10, delay)
    for name, room in (("Plain", plain_echo), ("Ringing", ringing_echo))
    for delay in (0.03, 0.2, 0.4)
]
JITTER = (0.0, -0.023, -0.009)
SPEAKS_AT = 1.7


async def legato(scenes):
    line, heard = Line(), []
    for reply, sound in scenes:
        line.play(reply)
        heard.append(onsets(await line.hear(sound)))
    return heard


async def webrtc_alone(scenes):
    """It is given the reply as it is played, which is more than a server knows."""
    canceller, line, heard = pywebrtc_audio.EchoCanceller(RATE), Line(), []
    for reply, sound in scenes:
        played = np.pad(reply, (0, len(sound) - len(reply)))
        heard.append(onsets(await line.hear(canceller.process(sound, played))))
    return heard


async def main(contenders):
    replies = [
        at_level(asterisk(name)[: 4 * RATE], -18) for name in ("vm-intro", "tt-allbusy", "pbx-invalid")
    ]
    people = [at_level(sound, -35) for sound in sphinx("cards").values()]
    rows = []
    for index, (name, room, decibels, delay) in enumerate(ROOMS):
        scenes = [
            (reply, in_room(through(room(decibels, delay + jitter), np.append(reply, silence(1))), 0, 0))
            for reply, jitter in zip(replies, JITTER, strict=True)
        ]
        person = people[index % len(people)][: 2 * RATE]
        alone = onsets(await Line().hear(in_room(person, SPEAKS_AT, 0)))[0]
        scenes[-1][1][round(SPEAKS_AT * RATE) :][: len(person)] += person
        row = [name]
        for contender in contenders.values():
            *before, last = await contender(scenes)
            theirs = last[(last > SPEAKS_AT) & (last < SPEAKS_AT + len(person) / RATE + 0.1)]
            late = f"{(theirs[0] - alone) * 1000:+.0f} ms" if len(theirs) else "not heard"
            row.append(f"{sum(map(len, before)) + len(last) - len(theirs)}; {late}")
        rows.append(row)
    print("False starts; how much later the person is heard than with no reply\n")
    print_table(("Room", *contenders), *rows)


if __name__ == "__main__":
    asyncio.run(main({"Legato": legato, "WebRTC alone": webrtc_alone}))
