"""`legato serve` as a process: start, readiness, logs, metrics and shutdown."""

import json
import logging
import os
import signal
import socket
import threading
from unittest import mock

import httpx
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

import legato
from legato.server.app import build_app
from legato.server.logs import BackgroundHandler, LogFormatter
from legato.server.run import serve
from legato.server.runtime import Runtime
from tests.support.providers.over_http import OpenAISpeech
from tests.support.server import running_process, status_of, wait_until
from tests.support.speech_client import SENTENCE, metric, provider_variables, speak_client, tone_server
from tests.support.talk import HumRecognizer, LevelDetector
from tests.support.tone import ToneEngine

ROUTE = "/v1/audio/speech"


@pytest.fixture(scope="module")
def variables():
    with OpenAISpeech() as provider:
        yield provider_variables(provider.settings())


def pause_in_mid_utterance(client):
    client.send("start")
    client.send("played", seconds=0)
    client.send("text", text=SENTENCE * 3)
    client.send("end")
    return client.until(lambda reply: reply.seconds > 1.5)


def test_sigterm_fails_readiness_lets_utterances_finish_and_logs_no_text_or_key(variables):
    key = {"Authorization": "Bearer secret-key"}
    logging = {"LEGATO_SERVER__LOG_LEVEL": "debug", "LEGATO_SERVER__LOG_FORMAT": "json"}
    with (
        running_process(env={**variables, **logging, "LEGATO_API_KEYS": "secret-key"}) as server,
        speak_client(server, additional_headers=key) as client,
        speak_client(server, additional_headers=key) as idle,
    ):
        reply = pause_in_mid_utterance(client)
        server.process.terminate()
        wait_until(lambda: status_of(f"{server}/readyz") == 503)
        assert status_of(f"{server}/healthz") == 200
        refused = httpx.post(server + ROUTE, json={"input": "A private remark."}, headers=key)
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
        assert idle.say("A private remark.").of("error")[0]["code"] == "overloaded"

        while not reply.of("done"):
            if reply.seconds < 5:
                client.send("played", seconds=reply.seconds)
            reply.frames.append(client.receive())
        assert reply.done["reason"] == "complete"
        with pytest.raises(ConnectionClosed, match="1012"):
            idle.receive()
        assert server.process.wait(60) == 0
        log = server.log()

    lines = [json.loads(line) for line in log.splitlines()]
    [ended] = [line for line in lines if line["event"] == "stream ended"]
    chunks = [line for line in lines if line["event"] == "sent" and line["stream"] == ended["stream"]]
    assert [line["chunk"] for line in chunks] == list(range(1, ended["chunks"] + 1))
    assert sum(line["bytes"] for line in chunks) == len(reply.data)
    assert not any(secret in log for secret in ("sentence lasts", "private", "secret-key", "sk-test"))


def test_keys_that_are_set_but_empty_get_a_warning(variables):
    with running_process(env={**variables, "LEGATO_API_KEYS": ""}) as server:
        wait_until(lambda: "ready" in server.log())
        assert "api_keys is set but empty" in server.log()


def test_ctrl_c_ends_utterances_at_once(variables):
    with running_process(env=variables) as server, speak_client(server) as client:
        reply = pause_in_mid_utterance(client)
        server.process.send_signal(signal.SIGINT)
        error, done = client.until_done(reply).frames[-2:]
        assert (error["code"], done["reason"]) == ("overloaded", "failed")
        assert server.process.wait(60) == 0
        assert "Traceback" not in server.log()


def test_a_draining_server_refuses_every_socket_at_the_handshake():
    with tone_server() as server:
        server.call(lambda: server.runtime.drain(0))
        for path in ("/v1/speak", "/v1/conversations/a/live", "/ws/voice-interview/a"):
            with pytest.raises(InvalidStatus) as refused, speak_client(server, path):
                pass
            response = refused.value.response
            assert (response.status_code, response.headers["retry-after"]) == (503, "1")


def test_a_start_that_fails_is_one_line(variables):
    with running_process(env={**variables, "LEGATO_VOICE": "opnai:alloy"}, wait=False) as server:
        assert server.process.wait(120) != 0
        [line] = server.log().splitlines()
    assert "opnai" in line and "openai" in line


def test_a_port_that_is_taken_names_the_flag():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(legato.Error, match="another --port"):
        serve(legato.Settings(server={"port": taken.getsockname()[1]}))


async def test_it_is_alive_at_once_and_ready_only_when_the_voice_is_warm():
    warm = threading.Event()
    engine = ToneEngine()
    engine.load = lambda voice: warm.wait(60)
    runtime = Runtime(
        legato.Settings(voice="tone:a", conversation={"enabled": False}), engines={"tone": engine}
    )
    async with httpx.AsyncClient(
        transport=httpx.ASGITransport(build_app(runtime)), base_url="http://a"
    ) as http:
        assert [(await http.get(path)).status_code for path in ("/healthz", "/readyz")] == [200, 503]
        warm.set()
        assert (await http.post(ROUTE, json={"input": "Hi."})).status_code == 200
        await runtime.start()
        assert (await http.get("/readyz")).status_code == 200
    await runtime.aclose()


@pytest.mark.parametrize("failing", ["voice", "recognizer"])
async def test_a_mounted_app_whose_first_load_failed_tries_again(failing, tmp_path, monkeypatch):
    engine, recognizer = ToneEngine(), HumRecognizer()
    once = [legato.EngineFailed("The download broke."), None]
    if failing == "voice":
        engine.load = mock.Mock(side_effect=once)
    else:
        recognizer.start = mock.AsyncMock(side_effect=once)
    recognizer.aclose = mock.AsyncMock()
    monkeypatch.setattr("legato.recognition.catalog.create_recognizer", lambda _: recognizer)
    monkeypatch.setattr("legato.server.conversations.VoiceDetector", LevelDetector)
    settings = legato.Settings(voice="tone:a", data_dir=tmp_path, conversation={"warm_greetings": False})
    app = legato.create_app(settings, chat=lambda _: "Hi.", engines={"tone": engine})
    # This transport sends no lifespan events, like an app that mounts another.
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://a") as http:
        first = await http.post(ROUTE if failing == "voice" else "/v1/conversations", json={"input": "Hi."})
        assert first.status_code == 502 and "The download broke." in first.text
        assert (await http.post(ROUTE, json={"input": "Hi."})).status_code == 200
        assert (await http.post("/v1/conversations")).status_code == 200
        assert (await http.get("/readyz")).status_code == 200
    await app.state.runtime.aclose()
    assert recognizer.aclose.await_count == (1 if failing == "voice" else 2)


def test_metrics_follow_the_streams():
    with tone_server() as server, speak_client(server) as client:
        before = server.http.get("/metrics").text
        client.say(SENTENCE)
        after = server.http.get("/metrics").text
    for name in ("legato_first_audio_seconds_count", "legato_utterances_total"):
        assert metric(after, name) == metric(before, name) + 1


def test_text_is_logged_when_asked_and_cannot_forge_a_line(caplog):
    caplog.set_level(logging.INFO, "legato")
    with tone_server(server={"log_text": True}) as server:
        server.http.post(ROUTE, json={"input": "One.\nerror forged \x1b[2J"})
    [line] = [LogFormatter(as_json=False).format(record) for record in caplog.records if record.msg == "text"]
    assert line.isprintable() and "forged" in line


def test_a_refusal_logs_its_cause_unless_that_may_quote_the_text(caplog):
    caplog.set_level(logging.INFO, "legato")
    with tone_server() as server:
        server.http.post(ROUTE, json={"input": "Hi."}, headers={"Origin": "https://a.example"})
        server.http.post(ROUTE, json={"input": "Hi.", "speed": "A private remark."})
    first, second = (vars(record) for record in caplog.records if record.msg == "refused")
    assert "allowed_origins" in first["cause"] and "cause" not in second


def test_a_stream_that_breaks_a_limit_is_logged_and_counted_as_failed(caplog):
    with tone_server(limits={"text_characters": 10}) as server, speak_client(server) as client:
        before = server.http.get("/metrics").text
        client.send("start")
        client.receive()
        client.send("text", text=SENTENCE)
        assert client.until_done().done["reason"] == "failed"
        after = server.http.get("/metrics").text
    [ended] = [record for record in caplog.records if record.msg == "stream ended"]
    assert (ended.reason, ended.error) == ("failed", "too_large")
    counts = [metric(text, "legato_utterances_total", reason="failed") for text in (before, after)]
    assert counts[1] == counts[0] + 1


def test_a_log_that_nobody_reads_blocks_nothing_and_admits_the_loss():
    reading, writing = os.pipe()
    handler = BackgroundHandler(writing)
    for _ in range(12_000):
        handler.handle(logging.makeLogRecord({"msg": "x" * 200}))
    with open(reading) as pipe:
        assert {pipe.readline() for _ in range(10_000)} == {"x" * 200 + "\n"}
        handler.handle(logging.makeLogRecord({"msg": "last"}))
        assert "log lines were dropped\n" in list(iter(pipe.readline, "last\n"))
    os.close(writing)


def test_a_fault_of_the_server_s_own_is_logged_and_keeps_the_protocols(caplog):
    async def broken(*_):
        raise KeyError("inner detail")

    with tone_server() as server, speak_client(server) as client:
        server.runtime.service.open = server.runtime.service.voices = broken
        for reply in (server.http.post(ROUTE, json={"input": "Hi."}), server.http.get("/v1/audio/voices")):
            assert (reply.status_code, reply.json()["error"]["type"]) == (500, "server_error")
            assert "inner detail" not in reply.text
        assert client.say("Hi.").done["reason"] == "failed"
    assert "inner detail" in caplog.text
