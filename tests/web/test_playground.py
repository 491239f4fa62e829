"""The playground and the example pages, as a visitor uses them."""

import re
import threading
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from tests.promises.releases import each_copy
from tests.support.browser import user_site
from tests.support.chat_server import ChatServer
from tests.support.chirp import ChirpEngine
from tests.support.server import running_app
from tests.web.conftest import calling, light_app

MARKUP = "<img src=x onerror=alert(1)> <b>bold</b> 😀" + " and so on" * 40 + " forever"
WATCH = """() => {
    globalThis.seen = { words: new Set(), mouths: new Set() };
    new MutationObserver(() => {
        seen.words.add(document.querySelector("#caption mark")?.textContent);
        seen.mouths.add(document.querySelector("#lips").getAttribute("d"));
    }).observe(document.querySelector("#stage"), { subtree: true, childList: true, attributes: true });
}"""

expect.set_options(timeout=60_000)


def press(page, name):
    page.get_by_role("button", name=name).click()


def test_it_speaks_under_its_policy_with_nothing_from_other_hosts(open_tab, server):
    tab = open_tab("about:blank", record=False)
    page, requests, complaints = tab.page, [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
    page.goto(server)
    tab.run(WATCH)
    page.get_by_label("Text", exact=True).fill("Mama 😀 hops about")
    for format in ("Opus", "WebM"):
        page.get_by_label("Format").select_option(label=format)
        press(page, "Speak")
        expect(page.locator("#stream")).to_contain_text(format)
        expect(page.get_by_role("status")).to_have_text("Ready")
    assert set(tab.run("[...seen.words]")) >= {"Mama", "hops", "about"} and tab.run("seen.mouths.size") > 5
    expect(page.locator("#first-audio-note")).to_contain_text("Median of 2")
    assert page.locator("#buffer-plot .line").get_attribute("d").count(" ") > 10
    assert complaints == [] and all(url.removeprefix("blob:").startswith(server) for url in requests)


def test_it_works_by_keyboard_and_feeds_tokens(open_tab, server):
    tab = open_tab(server)
    page, reached = tab.page, []
    expect(page.get_by_label("Voice")).to_have_value("chirp:a")
    while "tokens" not in reached and len(reached) < 20:
        page.keyboard.press("Tab")
        reached.append(tab.run("document.activeElement.id"))
    assert reached[2:] == ["text", "voice", "format", "reserve", "speak", "stop", "tokens"]
    for key in ("Space", "Shift+Tab", "Shift+Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("status")).to_have_text("Speaking")
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("status")).to_have_text("Ready")
    pieces = [message["text"] for message in tab.sent("text")]
    assert len(pieces) > 1 and page.locator("#text").input_value().startswith("".join(pieces))
    assert len(tab.sent("cancel")) == 1


def test_text_stays_text_in_both_views(open_tab, server):
    page = open_tab(server).page
    page.locator("#text").fill(MARKUP)
    press(page, "Speak")
    expect(page.locator("#caption")).to_have_text(MARKUP)
    page.get_by_role("link", name="Talk").click()
    page.get_by_label("Message").fill(MARKUP)
    page.keyboard.press("Enter")
    expect(page.locator(".turn")).to_have_text([MARKUP, f"You said: {MARKUP}"])
    expect(page.locator(".latency")).to_contain_text("First token")
    assert page.locator("main img, .turn b, #caption b").count() == 0
    expect(page.locator("#demo")).to_be_hidden()
    expect(page.locator("#caption .heard")).to_contain_text("You said")
    press(page, "Interrupt")
    expect(page.locator(".turn.interrupted")).not_to_contain_text("forever")


@pytest.mark.parametrize("view", ["speak", "talk"])
def test_the_wait_for_a_voice_is_shown_until_it_has_loaded(open_tab, site, tmp_path, view):
    engine, loaded = ChirpEngine(), threading.Event()
    engine.can_say = lambda voice, language: language == "en" or voice == "han"
    engine.installed = lambda voice: voice != "han"
    engine.load = lambda voice: voice != "han" or loaded.wait(60)
    with running_app(light_app(site, tmp_path, engine, languages={"zh": ["chirp:han"]})) as server:
        page = open_tab(f"{server}/#{view}", record=False).page
        page.get_by_label("Text" if view == "speak" else "Message", exact=True).fill(
            "Tea is 茶 " + "too " * 40
        )
        press(page, "Speak") if view == "speak" else page.keyboard.press("Enter")
        try:
            expect(page.locator("#loading")).to_contain_text("Downloading the voice chirp:han")
            expect(page.locator("#caption")).to_contain_text("Tea is")
        finally:
            loaded.set()
        expect(page.locator("#loading")).to_be_hidden()
        expect(page.locator("#caption .heard")).to_contain_text("茶")


def test_a_message_sent_twice_while_connecting_is_one_turn(open_tab, server):
    tab = open_tab(f"{server}/#talk")
    tab.page.get_by_label("Message").fill("hello")
    tab.run("() => [1, 2].forEach(() => composer.requestSubmit())")
    expect(tab.page.locator(".turn")).to_have_text(["hello", "You said: hello"])
    assert len(tab.sent("say")) == 1


@pytest.mark.parametrize("view", ["Speech", "Talk"])
def test_it_fits_a_small_phone(open_tab, server, view):
    tab = open_tab(server, record=False, viewport={"width": 320, "height": 640})
    tab.page.get_by_role("link", name=view).click()
    expect(tab.page.get_by_label(view, exact=True).locator("option").first).to_be_attached()
    assert tab.run("[document.documentElement.scrollWidth, scrollY]") == [320, 0]
    assert tab.run("[...document.querySelectorAll('.card')].every((e) => e.scrollHeight <= e.clientHeight)")


def test_a_key_is_asked_for_only_when_needed_and_is_not_kept(open_tab, server, serve):
    page = open_tab(server).page
    expect(page.get_by_label("Voice")).to_have_value("chirp:a")
    expect(page.get_by_role("dialog")).to_be_hidden()

    tab = open_tab(serve(api_keys=["the-test-key"]))
    page, carried = tab.page, []
    page.on("request", lambda request: "the-test-key" in str(request.headers) and carried.append(request.url))
    page.get_by_label("API key").fill("a-wrong-key")
    page.keyboard.press("Enter")
    expect(page.locator("#key-problem")).not_to_be_empty()
    page.get_by_label("API key").fill("the-test-key")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Voice")).to_have_value("chirp:a")
    press(page, "Speak")
    expect(page.get_by_role("status")).to_have_text("Speaking")
    assert [url.rsplit("/", 1)[1] for url in carried] == ["tokens"]
    assert tab.run("[localStorage.length, sessionStorage.length, document.cookie, key.value]") == [
        0,
        0,
        "",
        "",
    ]


def test_a_failure_is_shown_in_words(open_tab, link):
    page = open_tab(link.url).page
    press(page, "Speak")
    expect(page.get_by_role("status")).to_have_text("Speaking")
    link.drop()
    expect(page.get_by_role("alert")).to_contain_text("connection to the server was lost")


@each_copy("speak.html", "talk.html")
def test_the_example_pages(open_tab, server, example):
    shown = {"speak.html": ("#words", "This page is talking"), "talk.html": ("#reply", "Ask me anything")}
    selector, words = shown[example.name]
    html = example.read_text()
    with user_site(html.replace("http://127.0.0.1:8300", server)) as site:
        page = open_tab(site, record=False).page
        page.click("button")
        expect(page.locator(selector)).to_contain_text(words)


def test_the_examples_in_the_manual_run_as_pasted(open_tab, site, serve):
    manual = (Path(__file__).parents[2] / "docs/browser.md").read_text("utf-8")
    speaking, talking, with_a_tool, with_a_token = re.findall("```js\n(.*?)```", manual, re.DOTALL)
    with ChatServer() as chat:
        chat.script(calling("set_title", {"title": "Hello"}))
        server = serve(chat=chat.settings())
        page = open_tab(site, record=False).page
        page.click("button")
        token = httpx.post(f"{server}/v1/tokens", trust_env=False).json()["token"]
        page.route("**/my/legato-token", lambda route: route.fulfill(body=token))

        def paste(example):
            return page.evaluate(f"async () => {{ {example.replace('http://127.0.0.1:8300', server)} }}")

        for example, logged in ((speaking, "Legato"), (with_a_tool, "tool_result"), (talking, "anything")):
            with page.expect_console_message(lambda message, logged=logged: logged in message.text):
                paste(example)
        assert page.title() == "Hello"
        assert paste(with_a_token.replace("await new", "return new")) == "complete"


def test_a_shutdown_is_shown_and_does_not_look_like_the_stop_button(open_tab, site, tmp_path):
    app = light_app(site, tmp_path, conversation={"enabled": False})
    with running_app(app) as server:
        page = open_tab(server).page
        page.locator("#text").fill("It goes on and on. " * 50)
        press(page, "Speak")
        expect(page.get_by_role("status")).to_have_text("Speaking")
        server.call(lambda: app.state.runtime.drain(0))
        expect(page.get_by_role("alert")).to_contain_text("The server is shutting down")
        expect(page.get_by_role("status")).to_have_text("Failed")


def test_it_sends_directions(open_tab, server):
    tab = open_tab(server)
    page = tab.page
    page.get_by_text("Directions").click()
    page.get_by_label("Obey SSML").check()
    page.get_by_label("Skip code").check()
    page.get_by_label("Pronunciations").fill("SQL = sequel\n")
    page.get_by_label("Text", exact=True).fill("<blink>SQL</blink>")
    press(page, "Speak")
    expect(page.get_by_role("alert")).to_contain_text("The tag <blink> is unknown")
    (start,) = tab.sent("start")
    assert (start["ssml"], start["skip"], start["pronunciations"]) == (True, ["code"], {"SQL": "sequel"})
