"""The real turn model and VAD on a person's speech, on the virtual clock. The words give nothing away."""

import numpy as np
import pytest
from faster_whisper.feature_extractor import FeatureExtractor

from legato.audio.pcm import to_pcm
from legato.conversation.input.turn_model import TurnModel
from legato.inference.sessions import onnx_session
from tests.support import smart_turn, talk
from tests.support.caller import silence
from tests.support.recorded import sphinx
from tests.support.talk import ScriptedChat, memory_server, virtual

STORY = "Once upon a time there lived a king. He had three daughters and a goat. They all went to sea."


@pytest.fixture(scope="module")
def sentence():
    return next(iter(sphinx("librivox").values()))


@pytest.mark.parametrize("model", [True, False], ids=["with the model", "without"])
@virtual
async def test_a_pause_inside_a_sentence_is_waited_for_and_its_end_is_not(
    tmp_path, monkeypatch, sentence, model
):
    async def whole_sentence(_):
        return "He had leisure."

    monkeypatch.setattr(talk._HumRecognition, "transcribe", whole_sentence)
    settings = {"turn_model": smart_turn.model_file() if model else ""}
    cut = int(0.6 * len(sentence))
    async with (
        memory_server(tmp_path, ScriptedChat(STORY), real=["detector"], conversation=settings) as server,
        server.call(id := await server.create()) as caller,
    ):
        await caller.speak(sentence[:cut], silence(1.2))
        assert bool(caller.played) != model
        _, end = await caller.speak(sentence[cut:])
        while (final := await caller.until("transcript", final=True))["at"] < end - 0.5:
            pass
        assert [role for role, *_ in await server.history(id)] == ["user"]
    assert not model or final["at"] - end < 0.4


@virtual
async def test_the_model_gets_the_features_that_it_was_trained_on(sentence):
    model, reference = TurnModel(smart_turn.model_file()), onnx_session(smart_turn.model_file())
    await model.start()
    for part, finished in (
        (sentence, True),
        (np.append(sentence[: int(0.6 * len(sentence))], silence(0.2)), False),
    ):
        padded = np.pad(part, (8 * 16000 - len(part), 0))
        features = FeatureExtractor()((padded - padded.mean()) / padded.std(), padding=0)[None, :, :800]
        (expected,) = reference.run(None, {"input_features": features})
        assert await model.finished(to_pcm(part)) == pytest.approx(expected.item(), abs=0.03)
        assert (expected.item() > 0.5) == finished
    assert model.turn_cost > 0
    await model.aclose()
