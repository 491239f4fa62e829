import asyncio
import base64
import collections
import io
import threading
import wave
from contextlib import aclosing, asynccontextmanager

import numpy as np
import openai
import pytest

from legato import EngineFailed, InvalidRequest, Settings
from legato.recognition import streaming
from legato.recognition.catalog import create_recognizer
from tests.support.heard import noise
from tests.support.providers.base import Behaviour
from tests.support.recognizers import FunAsr, OpenAITranscription, QwenAsr

ALL = pytest.mark.parametrize("kind", [QwenAsr, FunAsr, OpenAITranscription])
TERMS = ["Redis", "Kafka"]
STREAMING = pytest.mark.parametrize("kind", [QwenAsr, FunAsr])


@pytest.fixture
def pcm(speech):
    return speech["question"][1]


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(streaming, "_RETRY_DELAYS", (0.0, 0.01, 0.01))


@asynccontextmanager
async def recognizer_on(server, **settings):
    async with aclosing(create_recognizer(Settings(recognizer=server.settings(**settings)))) as recognizer:
        await recognizer.start()
        yield recognizer
    assert asyncio.all_tasks() == {asyncio.current_task()}


async def speak(turn, pcm):
    for at in range(0, len(pcm), 700):
        turn.feed(pcm[at : at + 700])
        await asyncio.sleep(0)


async def one_turn(recognizer, pcm, *language, **callbacks):
    async with aclosing(recognizer.open(*language, **callbacks)) as turn:
        await speak(turn, pcm)
        return await turn.transcribe()


def has_the_speech(segment, pcm):
    return pcm[4000:-6000].tobytes() in bytes(segment.data)


@ALL
async def test_a_turn_is_sent_whole_and_its_words_come_back(kind, pcm):
    with kind() as server:
        async with recognizer_on(server) as recognizer:
            assert await one_turn(recognizer, pcm) == "Hello there."
            assert not recognizer.turn_cost
        (segment,) = server.requests
        assert has_the_speech(segment, pcm)


@pytest.mark.parametrize(
    ("kind", "caption"), [(QwenAsr, "He"), (FunAsr, "嗯"), (OpenAITranscription, "Hello there.")]
)
async def test_captions_come_before_the_turn_ends(kind, caption, pcm):
    captions = asyncio.Queue()
    with kind() as server:
        async with recognizer_on(server, partials=True) as recognizer:
            turn = recognizer.open(on_partial=captions.put_nowait)
            await speak(turn, pcm)
            assert await captions.get() == caption
            await turn.aclose()


@ALL
async def test_silence_and_noise_cost_no_request(kind, pcm):
    with kind() as server:
        async with recognizer_on(server) as recognizer, aclosing(recognizer.open()) as turn:
            await speak(turn, noise("hum"))
            assert await turn.transcribe() == ""
            await speak(turn, pcm)
            assert await turn.transcribe() == "Hello there."
            await speak(turn, noise("silence"))
            assert await turn.transcribe() == "Hello there."
        assert len(server.requests) == 1


@STREAMING
async def test_speech_after_a_pause_is_added_even_if_the_wait_was_cancelled(kind, pcm):
    def hear(audio):
        return "One," if len(audio) < 1.5 * len(pcm) else "two."

    with kind(hear, usual=Behaviour(latency=0.3)) as server:
        async with recognizer_on(server) as recognizer, aclosing(recognizer.open()) as turn:
            await speak(turn, pcm)
            waiting = asyncio.create_task(turn.transcribe())
            await asyncio.sleep(0.2)
            waiting.cancel()
            await speak(turn, np.tile(pcm, 2))
            assert await turn.transcribe() == "One, two."


@ALL
async def test_a_gap_between_words_does_not_end_a_sentence(kind, pcm):
    with kind() as server:
        async with recognizer_on(server) as recognizer, aclosing(recognizer.open()) as turn:
            await speak(turn, pcm[:16000])
            waiting = asyncio.create_task(turn.transcribe())
            await asyncio.sleep(0)
            waiting.cancel()
            await speak(turn, pcm[16000:])
            assert await turn.transcribe() == "Hello there."
        assert len(server.requests) == 1


@ALL
@pytest.mark.parametrize("fault", ["cut", "drop"])
async def test_a_dropped_connection_is_reopened_and_sent_what_it_missed(kind, fault, pcm):
    notices = []
    with kind() as server:
        server.script(Behaviour(fault=fault), Behaviour(fault=fault))
        async with recognizer_on(server) as recognizer:
            assert (
                await one_turn(recognizer, pcm, on_reconnecting=lambda: notices.append(1)) == "Hello there."
            )
        assert len(server.requests) == 3 and has_the_speech(server.requests[-1], pcm)
    assert len(notices) == 1


@STREAMING
@pytest.mark.parametrize("fault", ["hang", "broken"])
async def test_a_socket_that_gives_no_result_is_replaced(kind, fault, pcm):
    with kind() as server:
        server.script(Behaviour(fault=fault))
        async with recognizer_on(server, timeout=3 if fault == "hang" else 10) as recognizer:
            assert await one_turn(recognizer, pcm) == "Hello there."


@ALL
async def test_a_failure_that_lasts_is_an_error_and_loses_no_audio(kind, pcm):
    with kind(usual=Behaviour(fault="drop")) as server:
        async with recognizer_on(server) as recognizer, aclosing(recognizer.open()) as turn:
            await speak(turn, pcm)
            with pytest.raises(EngineFailed, match=r"^recognizer: the (socket|connection)"):
                await turn.transcribe()
            server.usual = Behaviour()
            assert await turn.transcribe() == "Hello there."


@ALL
async def test_the_wait_for_a_result_is_bounded(kind, pcm):
    with kind(usual=Behaviour(fault="hang")) as server:
        async with recognizer_on(server, timeout=0.2) as recognizer:
            with pytest.raises(EngineFailed, match=r"no result within 0\.2 s"):
                await one_turn(recognizer, pcm)


@pytest.mark.parametrize("kind", [QwenAsr, OpenAITranscription])
async def test_refusals_are_not_repeated_and_never_show_the_key(kind, pcm):
    with kind(usual=Behaviour(fault="refuse")) as server:
        async with recognizer_on(server) as recognizer:
            with pytest.raises(EngineFailed, match=r"Not for \[key\]"):
                await one_turn(recognizer, pcm)
        assert len(server.requests) == 1
        async with recognizer_on(server, api_key="sk-wrong") as recognizer:
            with pytest.raises(EngineFailed, match=r"401 \(check the key\).*\[key\]"):
                await one_turn(recognizer, pcm)


@STREAMING
async def test_a_late_result_does_not_reach_the_next_turn(kind, pcm):
    captions = []
    with kind(lambda audio: "Old." if len(audio) < 1.5 * len(pcm) else "New.") as server:
        server.script(Behaviour(latency=0.3))
        async with recognizer_on(server) as recognizer:
            async with aclosing(recognizer.open(on_partial=captions.append)) as turn:
                await speak(turn, pcm)
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(turn.transcribe(), 0.2)
            shown = len(captions)
            assert await one_turn(recognizer, np.tile(pcm, 2)) == "New."
    assert len(captions) == shown


@pytest.mark.parametrize("kind", [QwenAsr, OpenAITranscription])
async def test_turns_share_a_warm_connection_until_the_service_closes_it(kind, pcm):
    with kind() as server:
        async with recognizer_on(server) as recognizer:
            for _ in range(3):
                await one_turn(recognizer, pcm)
            assert server.connections == 1
            server.close_idle(abruptly=True)
            assert await one_turn(recognizer, pcm) == "Hello there."


@pytest.mark.parametrize("edition", ["python", "python-receipt", "python-1.3", "c++", "nameless"])
async def test_funasr_joins_the_sentences_that_the_server_ended_itself(edition, pcm):
    sentences = iter(["<|zh|><|NEUTRAL|>你好，", "请问。"])
    seconds = 0.6 * len(pcm) / 16000
    with FunAsr(lambda _: next(sentences), edition=edition, sentence_seconds=seconds) as server:
        server.script(Behaviour(latency=0.1))
        async with recognizer_on(server) as recognizer:
            assert await one_turn(recognizer, pcm) == "你好，请问。"


@pytest.mark.parametrize(("model", "field"), [("whisper-1", "language"), ("gpt-transcribe", "languages")])
async def test_the_form_is_the_one_that_openais_sdk_sends(model, field, pcm):
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 2, 16000, 0, "NONE", ""))
        writer.writeframes(pcm.tobytes())
    with OpenAITranscription() as server:
        async with openai.AsyncOpenAI(base_url=server.base_url, api_key=server.key) as client:
            language = {field: "zh" if field == "language" else ["zh"]}
            language |= {"prompt": "Redis, Kafka."} if model == "whisper-1" else {"keywords": TERMS}
            answer = await client.audio.transcriptions.create(
                model=model, file=("a.wav", file.getvalue()), response_format="json", **language
            )
        async with recognizer_on(server, model=model) as recognizer:
            assert await one_turn(recognizer, pcm, "zh-CN", vocabulary=TERMS) == answer.text
    assert server.requests[0].fields == server.requests[1].fields


async def test_funasr_is_given_the_vocabulary_of_each_turn_as_hotwords(pcm):
    with FunAsr() as server:
        async with recognizer_on(server) as recognizer:
            await one_turn(recognizer, pcm, vocabulary=["Redis", "通义"])
            await one_turn(recognizer, pcm)
    assert [each.fields.get("hotwords") for each in server.requests] == ['{"Redis": 20, "通义": 20}', None]


@ALL
@pytest.mark.parametrize(("heard", "kept"), [("Redis, Kafka, Kubernetes.", ""), ("Kafka.", "Kafka.")])
async def test_a_recital_of_the_vocabulary_is_dropped(kind, heard, kept, pcm):
    with kind(lambda _: heard) as server:
        async with recognizer_on(server) as recognizer:
            assert await one_turn(recognizer, pcm[:9600], vocabulary=[*TERMS, "Kubernetes"]) == kept


async def test_no_socket_to_qwen_carries_more_than_a_minute():
    second = np.ones(16384, np.int16)
    with QwenAsr(lambda _: "On.") as server:
        async with recognizer_on(server) as recognizer:
            for seconds, words in ((27, "On."), (29, "On."), (70, "On. On. On.")):
                async with aclosing(recognizer.open()) as turn:
                    for _ in range(seconds):
                        turn.feed(second, [1.0] * 32)
                    assert await turn.transcribe() == words
    carried = collections.Counter()
    for segment in server.requests:
        carried[id(segment.fields)] += len(segment.pcm)
    assert carried.total() == 126 * len(second) and max(carried.values()) < 60 * 16000


async def test_a_remote_whispers_stock_phrases_are_dropped(pcm):
    with OpenAITranscription(lambda _: "Thanks for watching!") as server:
        async with recognizer_on(server) as recognizer:
            assert await one_turn(recognizer, pcm) == ""


async def test_the_session_is_the_one_that_dashscopes_sdk_sends(pcm):
    from dashscope.audio.qwen_omni import omni_realtime as sdk

    transcripts, done = [], threading.Event()

    class Callback(sdk.OmniRealtimeCallback):
        def on_event(self, message):
            if "transcript" in message:
                transcripts.append(message["transcript"])
                done.set()

    with QwenAsr() as server:
        client = sdk.OmniRealtimeConversation(
            "qwen3-asr-flash-realtime", Callback(), url=server.base_url + server.route, api_key=server.key
        )
        client.connect()
        client.update_session(
            [sdk.MultiModality.TEXT],
            enable_turn_detection=False,
            transcription_params=sdk.TranscriptionParams(
                language="zh", sample_rate=16000, input_audio_format="pcm", corpus_text="Redis, Kafka"
            ),
        )
        client.append_audio(base64.b64encode(pcm.tobytes()).decode())
        client.commit()
        assert done.wait(10)
        client.end_session()
        client.close()
        async with recognizer_on(server) as recognizer:
            assert [await one_turn(recognizer, pcm, "zh-CN", vocabulary=TERMS)] == transcripts
    theirs, ours = server.requests
    assert ours.fields.items() <= theirs.fields.items()
    assert ours.data == theirs.data


@pytest.mark.parametrize(("kind", "variable"), [("qwen", "DASHSCOPE_API_KEY"), ("openai", "OPENAI_API_KEY")])
def test_a_missing_key_names_its_variable(kind, variable):
    with pytest.raises(InvalidRequest, match=f"recognizer.api_key or {variable}"):
        create_recognizer(Settings(recognizer={"type": kind}))
