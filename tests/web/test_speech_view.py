"""The playground's Speech view when things go wrong, and the page in Chinese."""

import re

from playwright.sync_api import expect

import legato
from legato.engines.base import VoiceInfo
from tests.support.chirp import ChirpEngine
from tests.support.server import free_port, running_app
from tests.web.conftest import light_app

#: Every piece of text that the page holds for a visitor, in view or not.
WORDING = """() => {
    const others = "code, #visemes *, #voice *, #persona *, .turn, #caption, #caption *";
    const attributes = ["aria-label", "placeholder", "title", "data-empty", "data-note"];
    return [...document.querySelectorAll(`:not(${others})`)].flatMap((element) => [
        ...[...element.childNodes].filter((node) => node instanceof Text).map((node) => node.data),
        ...attributes.map((name) => element.getAttribute(name)),
    ]).join(" ");
}"""

expect.set_options(timeout=60_000)


def speak(page, text):
    page.locator("#text").fill(text)
    page.locator("#speak").click()


def test_what_cannot_be_said_is_named_briefly_in_sight_and_moves_nothing(open_tab, serve):
    engine = ChirpEngine()
    engine.can_say = lambda voice, language: language == "en" or voice != "a"

    def load(voice):
        if voice != "a":
            raise legato.EngineFailed(f"Could not download {voice}. Check the network.")

    engine.load = load
    server = serve(engine=engine, languages={"zh": ["chirp:one", "chirp:two"]})
    tab = open_tab(server, record=False, viewport={"width": 360, "height": 500})
    page, problem = tab.page, tab.page.locator("#problem")
    place = "document.querySelector('#stop').offsetTop"
    before = tab.run(place)

    speak(page, "One. 你好。 Two. 再见。")
    expect(problem).to_contain_text(re.compile("Skipped “你好.*” and “再见"))
    expect(page.get_by_role("status")).to_have_text("Ready")
    expect(page.locator("#caption s")).to_contain_text(["你好", "再见"])

    speak(page, "谢谢。")
    expect(page.get_by_role("status")).to_have_text("Failed")
    told = problem.text_content()
    assert told.count("Choose a voice") == told.count("Check the network") == 1 and "你好" not in told
    assert len(problem.inner_text()) < 170 and tab.run(place) == before and tab.run("scrollY") > 0
    expect(problem).to_be_in_viewport(ratio=1)
    page.get_by_role("button", name="Dismiss").click()
    expect(problem).to_be_hidden()

    for text in ("", " \n", "..."):
        speak(page, text)
        expect(problem).to_contain_text("nothing to say")


def test_choices_take_effect_without_stopping_the_speech(open_tab, server, link):
    tab = open_tab(link.url)
    page, stream = tab.page, tab.page.locator("#stream")
    link.bytes_per_second = 24_000
    speak(page, "a text that goes on and on for a good many words before it ends")
    expect(page.get_by_role("status")).to_have_text("Ready")
    link.bytes_per_second = float("inf")
    speak(page, "a few more words")
    expect(stream).to_have_text("Opus, as the link is slow")
    expect(page.get_by_label("Format")).to_have_value("opus")
    page.get_by_label("Reserve").select_option("steady")
    page.get_by_label("Format").select_option("pcm")
    expect(page.locator("#caption .heard")).to_have_text("a few more words")
    expect(page.get_by_role("status")).to_have_text("Ready")
    assert tab.sent("cancel") == []
    speak(page, "last")
    expect(stream).to_have_text("PCM")
    assert int(re.search(r"\d+", page.locator("#buffer-note").text_content())[0]) >= 300


def test_a_server_that_gains_a_key_and_a_voice_speaks_once_the_key_is_given(open_tab, site, tmp_path):
    port, quiet = free_port(), {"conversation": {"enabled": False}}
    with running_app(light_app(site, tmp_path, **quiet), port) as server:
        tab = open_tab(server)
        page = tab.page
        expect(page.get_by_label("Voice")).to_have_value("chirp:a")
    engine = ChirpEngine()
    with running_app(light_app(site, tmp_path, engine, api_keys=["the-test-key"], **quiet), port):
        speak(page, "It is spoken after all, and at some length")
        page.get_by_label("API key").fill("the-test-key")
        # An hour at the keyboard.
        tab.run(
            "() => { const now = performance.now.bind(performance); performance.now = () => now() + 36e5 }"
        )
        page.keyboard.press("Enter")
        expect(page.get_by_role("status")).to_have_text("Speaking")
        expect(page.locator("#problem")).to_be_hidden()
        assert int(page.locator("#first-audio").text_content()) < 3_600_000
        engine.voices = lambda: [VoiceInfo("new", ("en",), installed=True)]
        expect(page.locator("#voice option").last).to_have_text("chirp:new")
        expect(page.get_by_label("Voice")).to_have_value("chirp:a")


def test_the_page_is_in_chinese_for_a_chinese_browser(open_tab, link):
    tab = open_tab(link.url, record=False, locale="zh-CN", viewport={"width": 320, "height": 640})
    page = tab.page
    expect(page.get_by_label("文本", exact=True)).to_have_value(re.compile("^你好"))
    speak(page, "好")
    expect(page.locator("#buffer-note")).to_contain_text("卡顿")
    page.get_by_role("link", name="对话").click()
    page.get_by_label("消息").fill("Send")
    page.get_by_role("button", name="发送").click()
    expect(page.locator(".latency")).to_contain_text("模型首字")
    expect(page.locator(".turn").first).to_have_text("Send")
    link.refusing = True
    link.drop()
    page.get_by_role("button", name="历史").click()
    expect(page.locator("#history-problem")).to_contain_text("无法连接")
    names = {"Legato", "PCM", "Opus", "MP", "WebM", "SSML", "SQL", "sequel", "API", "ms"}
    assert set(re.findall("[A-Za-z]+", tab.run(WORDING))) <= names
    assert tab.run("[document.documentElement.lang, document.documentElement.scrollWidth]") == [
        "zh-Hans",
        320,
    ]
