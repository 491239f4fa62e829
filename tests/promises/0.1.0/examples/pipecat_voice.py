# /// script
# requires-python = ">=3.11"
# dependencies = ["pipecat-ai[openai]>=1,<2"]
# ///
"""Legato as the voice of a Pipecat pipeline. Start `legato serve`, then:

uv run --script examples/pipecat_voice.py http://127.0.0.1:8300/v1 out.wav
"""

import asyncio
import sys
import wave

from pipecat.frames.frames import EndFrame, TTSAudioRawFrame, TTSSpeakFrame
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineParams, PipelineWorker
from pipecat.processors.frame_processor import FrameProcessor
from pipecat.services.openai.tts import OpenAITTSService
from pipecat.workers.runner import WorkerRunner


class Recorder(FrameProcessor):
    """Stands where a bot has its transport's output."""

    def __init__(self, file):
        super().__init__()
        self._file = file

    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        if isinstance(frame, TTSAudioRawFrame):
            self._file.writeframes(frame.audio)
        await self.push_frame(frame, direction)


async def main(base_url, path):
    # The plug-in takes only OpenAI's voice names. Each means the default voice, unless it is an alias.
    tts = OpenAITTSService(
        base_url=base_url, api_key="unused", settings=OpenAITTSService.Settings(voice="alloy")
    )
    with wave.open(path, "wb") as file:
        file.setparams((1, 2, 24000, 0, "NONE", ""))
        pipeline = Pipeline([tts, Recorder(file)])
        worker = PipelineWorker(pipeline, params=PipelineParams(audio_out_sample_rate=24000))
        await worker.queue_frames([TTSSpeakFrame("Good morning. How can I help you today?"), EndFrame()])
        runner = WorkerRunner()
        await runner.add_workers(worker)
        await runner.run()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
