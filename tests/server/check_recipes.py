"""The Pipecat and LiveKit recipes, run against a real server and voice.

Each installs its framework in an environment of its own, so this is not part of the usual tests:
pytest tests/server/check_recipes.py
"""

import subprocess
import wave

import numpy as np
import pytest

from tests.promises.releases import ROOT, each_copy
from tests.support.server import running_process
from tests.support.speech_client import SPEECH_ONLY
from tests.support.whisper import transcribe, word_error_rate


@pytest.fixture(scope="module")
def server():
    with running_process(env=SPEECH_ONLY) as server:
        yield server


@each_copy("pipecat_voice.py", "livekit_voice.py")
def test_the_recipe_speaks(server, example, tmp_path):
    path = tmp_path / "out.wav"
    subprocess.run(
        [ROOT / "scripts" / "uv", "run", "--script", example, f"{server}/v1", path],
        check=True,
    )
    with wave.open(str(path)) as file:
        heard = transcribe(np.frombuffer(file.readframes(file.getnframes()), "<i2"), file.getframerate())
    assert word_error_rate("Good morning. How can I help you today?", heard) < 0.2
