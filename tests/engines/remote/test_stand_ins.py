"""The stand-ins are accepted by the vendors' own clients. MiniMax has no streaming client to ask."""

import base64
import queue

import openai
import pytest
from dashscope.audio import qwen_tts_realtime, tts_v2

from tests.support.providers.base import KEY, Behaviour, speech_for
from tests.support.providers.over_http import OpenAISpeech
from tests.support.providers.over_sockets import CosyVoice, OpenAIRealtime, Qwen

TEXT = "Hello there. 你好。"
PCM = speech_for(TEXT).tobytes()


@pytest.fixture
def dashscope_key(monkeypatch):
    monkeypatch.setattr("dashscope.api_key", KEY)


def test_openai_client_gets_speech_and_errors():
    with OpenAISpeech() as server, openai.OpenAI(base_url=server.base_url, api_key=KEY) as client:

        def speak(client):
            return client.audio.speech.create(model="tts-1", voice="alloy", input=TEXT, response_format="pcm")

        server.script(Behaviour(fault="limited", retry_after="0.01"))
        assert speak(client).content == PCM
        assert len(server.requests) == 2
        with pytest.raises(openai.AuthenticationError, match="Incorrect API key"):
            speak(client.with_options(api_key="wrong"))


def test_openai_client_gets_realtime_audio():
    with OpenAIRealtime() as server:
        client = openai.OpenAI(
            base_url=server.base_url, websocket_base_url=server.base_url.replace("http", "ws"), api_key=KEY
        )
        with client, client.realtime.connect(model="gpt-realtime-2.1-mini") as connection:
            message = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": TEXT}]}
            connection.response.create(response={"audio": {"output": {"voice": "marin"}}, "input": [message]})
            audio = b""
            while (event := connection.recv()).type != "response.done":
                audio += base64.b64decode(event.delta) if event.type == "response.output_audio.delta" else b""
    assert (audio, event.response.status) == (PCM, "completed")


def test_dashscope_client_commits_twice_on_one_qwen_socket(dashscope_key):
    events = queue.Queue()
    callback = qwen_tts_realtime.QwenTtsRealtimeCallback()
    callback.on_event = events.put
    with Qwen() as server:
        client = qwen_tts_realtime.QwenTtsRealtime(
            "qwen3-tts-flash-realtime", callback=callback, url=server.base_url + server.route
        )
        client.connect()
        client.update_session(voice="Cherry", mode="commit")
        for _ in range(2):
            client.append_text(TEXT)
            client.commit()
            audio = b""
            while (event := events.get(timeout=20))["type"] != "response.done":
                audio += base64.b64decode(event.get("delta", ""))
            assert audio == PCM
        client.finish()
        assert events.get(timeout=20)["type"] == "session.finished"
        client.close()
        assert server.connections == 1


def test_dashscope_client_runs_a_cosyvoice_task(dashscope_key):
    with CosyVoice() as server:
        client = tts_v2.SpeechSynthesizer(
            "cosyvoice-v3-flash",
            "longanyang",
            tts_v2.AudioFormat.PCM_24000HZ_MONO_16BIT,
            url=server.base_url + server.route,
        )
        assert client.call(TEXT, timeout_millis=20_000) == PCM
