"""The streams in a real browser's MediaSource."""

import pytest
from playwright.sync_api import sync_playwright

from legato.audio.encoders import open_encoder
from legato.audio.formats import media_type
from tests.support.programs import require_program
from tests.support.sound import marked_second

APPEND = """async ([type, chunks]) => {
    const once = (target, name) => new Promise((done) => target.addEventListener(name, done, {once: true}));
    const source = new MediaSource(), audio = new Audio(URL.createObjectURL(source));
    await once(source, "sourceopen");
    const buffer = source.addSourceBuffer(type), buffered = [];
    for (const chunk of chunks) {
        buffer.appendBuffer(new Uint8Array(chunk));
        await once(buffer, "updateend");
        buffered.push([buffer.buffered.length, buffer.buffered.end(0)]);
    }
    source.endOfStream();
    audio.muted = true;
    audio.playbackRate = 8;
    await Promise.all([Promise.race([once(audio, "ended"), once(audio, "error")]), audio.play()]);
    return {buffered, error: audio.error?.message ?? null, played: audio.currentTime};
}"""


@pytest.fixture(scope="module")
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=require_program("chromium", "chromium-browser"))
        yield browser.new_page()
        browser.close()


@pytest.mark.parametrize("format", ["webm", "mp3", "aac"])
def test_each_chunk_is_playable_as_soon_as_it_is_appended(page, format):
    encoder = open_encoder(format, 24000)
    chunks = [*map(encoder.encode, marked_second(24000).reshape(5, -1)), encoder.finish()]
    result = page.evaluate(APPEND, [media_type(format, 24000), [list(chunk) for chunk in chunks]])
    assert result["error"] is None
    assert result["played"] - encoder.delay == pytest.approx(1, abs=0.045)
    for count, (ranges, end) in enumerate(result["buffered"][:-1], 1):
        assert ranges == 1
        assert end - encoder.delay >= count * 0.2 - encoder.holdback / 24000
