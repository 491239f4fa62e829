"""A spoken question and its spoken answer, with real models and Chromium's fake microphone."""

import wave

import numpy as np
from playwright.sync_api import expect

import legato
from legato.config.settings import Settings
from tests.support.browser import RATE
from tests.support.server import running_app, status_of, wait_until
from tests.support.whisper import transcribe, word_error_rate

QUESTION = "What is the capital of France?"
PATIENCE = 120_000


def record_question(path):
    with legato.Speaker("en_US-john-medium") as speaker, speaker.stream(QUESTION, seed=1) as stream:
        speech = [event.pcm for event in stream if isinstance(event, legato.Audio)]
    silence = np.zeros(3 * RATE // 2, np.int16)
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes(np.concatenate([silence, *speech, silence]).tobytes())


def test_a_spoken_question_gets_a_spoken_answer(launch, open_tab, tmp_path):
    record_question(tmp_path / "question.wav")
    browser = launch(
        "--use-fake-device-for-media-stream",
        "--use-fake-ui-for-media-stream",
        f"--use-file-for-fake-audio-capture={tmp_path / 'question.wav'}%noloop",
    )
    settings = Settings(
        database_url=f"sqlite:///{tmp_path / 'conversations.db'}",
        chat={"temperature": 0, "max_tokens": 24, "timeout": 100},
        personas={"assistant": {"greeting": "", "language": "en"}},
    )
    with running_app(legato.create_app(settings)) as server:
        wait_until(lambda: status_of(f"{server}/readyz") == 200, 240)
        tab = open_tab(f"{server}/#talk", browser=browser)
        page = tab.page
        page.get_by_role("button", name="Start talking").click()
        expect(page.locator(".latency")).to_contain_text("Recognition", timeout=PATIENCE)
        expect(page.get_by_role("status")).to_have_text("Listening", timeout=PATIENCE)
        expect(page.locator("#demo")).to_be_visible()
        question, answer = page.locator(".turn").all_text_contents()
        rendered = np.trim_zeros(tab.rendered())
        page.get_by_role("button", name="Hang up").click()

    assert word_error_rate(QUESTION, question) < 0.2 and "Paris" in answer
    assert word_error_rate(answer, transcribe((rendered * 32767).astype(np.int16), RATE)) < 0.3
