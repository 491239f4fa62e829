# /// script
# requires-python = ">=3.11"
# dependencies = ["livekit-agents>=1.8,<2", "livekit-plugins-openai"]
# ///
"""Legato as the voice of LiveKit Agents. Start `legato serve`, then:

uv run --script examples/livekit_voice.py http://127.0.0.1:8300/v1 out.wav
"""

import asyncio
import sys
from pathlib import Path

from livekit.plugins import openai


async def speak(base_url):
    # In an agent, pass this as AgentSession(tts=...). PCM spares both sides a codec.
    tts = openai.TTS(
        base_url=base_url, api_key="unused", voice="en_US-ljspeech-medium", response_format="pcm"
    )
    async with tts, tts.synthesize("Good morning. How can I help you today?") as stream:
        return await stream.collect()


if __name__ == "__main__":
    base_url, path = sys.argv[1:]
    Path(path).write_bytes(asyncio.run(speak(base_url)).to_wav_bytes())
