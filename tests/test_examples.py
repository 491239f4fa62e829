"""Runs the library's examples, today's and the released ones, and listens to what they make."""

import json
import os
import runpy
import subprocess
import sys

import httpx
import numpy as np
import pytest
from faster_whisper import decode_audio
from websockets.sync.client import connect

from tests.promises.releases import each_copy
from tests.support.chat_server import ChatServer
from tests.support.server import running_app, socket_url
from tests.support.sound import pitch
from tests.support.whisper import transcribe, word_error_rate

TEXT = "The garden is full of yellow flowers."


def run(example, *arguments, **variables):
    command = [sys.executable, example, *arguments]
    result = subprocess.run(command, env=os.environ | variables, capture_output=True)
    assert (result.returncode, result.stderr.decode()[-2000:] if result.returncode else "") == (0, "")
    return result.stdout


def assert_says_the_text(path):
    assert word_error_rate(TEXT, transcribe(decode_audio(str(path)), 16000)) < 0.2


@each_copy("save_file.py")
def test_save_file(example, tmp_path):
    path = tmp_path / "out.flac"
    rows = [line.split() for line in run(example, TEXT, path).decode().splitlines()]
    assert [word.strip(".") for _, _, word in rows] == TEXT.strip(".").split()
    assert float(rows[-1][1]) == pytest.approx(len(decode_audio(str(path))) / 16000, abs=0.5)
    assert_says_the_text(path)


@each_copy("speak_llm.py")
def test_speak_llm(example, tmp_path):
    with ChatServer(TEXT, tokens_per_second=40) as server:
        account = {"OPENAI_BASE_URL": server.base_url, "OPENAI_API_KEY": server.key}
        printed = run(example, "stand-in", "What is in the garden?", tmp_path / "out.wav", **account)
    assert printed.decode().strip() == TEXT
    assert_says_the_text(tmp_path / "out.wav")


@each_copy("relay_bytes.py")
def test_relay_bytes(example, tmp_path):
    (tmp_path / "out.mp3").write_bytes(run(example, TEXT))
    assert_says_the_text(tmp_path / "out.mp3")


@each_copy("own_engine.py")
def test_own_engine(example, tmp_path):
    run(example, "It is 20.", tmp_path / "out.wav")
    samples = decode_audio(str(tmp_path / "out.wav"))
    loud = np.flatnonzero(np.abs(samples) > 0.005)
    assert pitch(samples, 16000) == pytest.approx(440, abs=5)
    assert (loud[-1] - loud[0]) / 16000 == pytest.approx(len("Itistwenty.") / 16, abs=0.08)


@each_copy("own_chat.py")
def test_own_chat(example, tmp_path, monkeypatch):
    monkeypatch.setenv("LEGATO_DATABASE_URL", f"sqlite:///{tmp_path / 'talk.db'}")
    with running_app(runpy.run_path(str(example))["app"]) as url:
        conversation = httpx.post(f"{url}/v1/conversations", json={"greeting": ""}, timeout=120).json()
        with connect(socket_url(url, f"/v1/conversations/{conversation['id']}/live")) as socket:
            socket.send(json.dumps({"type": "say", "text": "Hello?"}))
            reply, audio = "", b""
            while not audio or not reply.endswith("?"):
                frame = socket.recv(60)
                if isinstance(frame, bytes):
                    audio += frame
                elif (message := json.loads(frame))["type"] == "reply":
                    reply += message["text"]
    assert reply == "That was question 1. You said: Hello?"
