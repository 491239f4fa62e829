"""The playground's Talk view, as a visitor uses it. Each test is a whole visit, as a page is costly."""

import re
import threading

import httpx
from playwright.sync_api import expect

from tests.support.chat_server import Answer, ChatServer
from tests.support.server import free_port, running_app, wait_until
from tests.web.conftest import calling, light_app

LONG = "this reply is a good deal longer than the rest of them, and so it can be cut before its very end"
REFUSE_ONCE = """if (isSecureContext) {
    const ask = MediaDevices.prototype.getUserMedia;
    MediaDevices.prototype.getUserMedia = () => {
        MediaDevices.prototype.getUserMedia = ask;
        return Promise.reject(new DOMException("", "NotAllowedError"));
    };
}"""

expect.set_options(timeout=60_000)


class Visitor:
    def __init__(self, page):
        self.page, self.turns = page, page.locator(".turn")
        self.status, self.problem = page.get_by_role("status"), page.locator("#problem")
        self.message = page.get_by_label("Message")

    def button(self, name):
        return self.page.get_by_role("button", name=name)

    def press(self, name):
        self.button(name).click()

    def type(self, text):
        self.message.fill(text)
        self.message.press("Enter")

    def ask(self, text):
        self.type(text)
        expect(self.turns.last).to_have_text(f"You said: {text}")
        expect(self.status).to_have_text("Waiting for a message")

    def hear(self, word):
        expect(self.page.locator("#caption .heard")).to_contain_text(word)

    def address(self, server):
        return f"{server}/v1/conversations/{self.page.evaluate('sessionStorage[`legato.conversation`]')}"

    def stored(self, server):
        return httpx.get(self.address(server), trust_env=False).json()


def said(*texts):
    return [line for text in texts for line in (text, f"You said: {text}")]


def test_a_conversation_outlasts_a_visit_to_speech_a_reload_and_a_restart(open_tab, site, tmp_path):
    port = free_port()
    with running_app(light_app(site, tmp_path), port) as server:
        page = open_tab(f"{server}/#talk", record=False).page
        visitor = Visitor(page)
        visitor.ask("a")
        expect(page.get_by_label("Persona")).to_be_disabled()
        page.get_by_role("link", name="Speech").click()
        wait_until(lambda: visitor.stored(server)["status"] == "paused")
        expect(visitor.status).to_have_text("Ready")
        page.get_by_role("link", name="Talk").click()
        expect(visitor.status).to_have_text("Paused")
        page.reload()
        expect(visitor.turns).to_have_text(said("a"))
        visitor.ask("b")
    expect(visitor.status).to_have_text("Reconnecting")
    visitor.type("c")
    expect(page.locator(".turn.sending")).to_have_text("c")
    with running_app(light_app(site, tmp_path), port) as server:
        expect(visitor.turns).to_have_text(said("a", "b", "c"))
        expect(visitor.problem).to_be_hidden()
        visitor.press("Hang up")


def test_a_bubble_holds_only_what_was_heard_and_typed_text_is_never_lost(open_tab, server, link):
    visitor = Visitor(open_tab(f"{link.url}/#talk", record=False).page)
    visitor.type(LONG)
    visitor.hear("reply")
    link.refusing = True
    link.drop()
    expect(visitor.page.locator(".turn.interrupted")).not_to_contain_text("very end")
    link.refusing = False
    expect(visitor.turns).to_have_text(said(LONG))
    visitor.hear(re.compile(r"\w+ \w+"))
    visitor.press("Hang up")
    expect(visitor.status).to_have_text("Ended")
    wait_until(lambda: visitor.stored(server)["status"] == "ended")
    [_, reply] = visitor.stored(server)["messages"]
    shown = visitor.page.locator(".turn.interrupted").text_content()
    assert reply["interrupted"] and re.findall(r"\w+", shown) == re.findall(r"\w+", reply["content"])

    visitor.ask("a")
    link.refusing = True
    link.drop()
    expect(visitor.status).to_have_text("Reconnecting")
    visitor.type("never sent")
    visitor.press("Hang up")
    expect(visitor.message).to_have_value("never sent")
    visitor.message.press("Enter")
    expect(visitor.problem).to_contain_text("Could not connect")
    expect(visitor.message).to_have_value("never sent")
    expect(visitor.turns.last).to_have_text("You said: a")


def test_a_second_tab_keeps_the_conversation_and_a_deletion_is_shown(open_tab, server, link):
    tab = open_tab(f"{link.url}/#talk", record=False)
    first, second = Visitor(tab.page), Visitor(tab.context.new_page())
    first.ask("a")
    second.page.goto(f"{link.url}/#talk")
    expect(second.turns).to_have_text(said("a"))
    expect(first.status).to_have_text("Waiting for a message")

    # Only the first tab's link is down, so that it cannot be told of the takeover.
    first.page.route("**/v1/conversations/*", lambda route: route.abort())
    link.drop()
    expect(first.status).to_have_text("Reconnecting")
    second.ask("b")
    first.page.unroute("**/v1/conversations/*")
    expect(first.problem).to_contain_text("opened somewhere else")
    second.ask("c")
    first.ask("d")
    expect(first.turns).to_have_text(said("a", "b", "c", "d"))

    httpx.delete(first.address(server), trust_env=False)
    expect(first.problem).to_contain_text("has been deleted")
    second.type("e")
    expect(second.problem).to_contain_text("has been deleted")
    expect(second.message).to_have_value("e")
    assert first.turns.count() == second.turns.count() == 0


def test_the_microphone_can_be_tried_again_and_a_double_click_only_starts(open_tab, server):
    tab = open_tab(f"{server}/#talk", script=REFUSE_ONCE)
    visitor = Visitor(tab.page)
    visitor.press("Start talking")
    expect(visitor.problem).to_contain_text("The microphone is not allowed")
    expect(visitor.status).to_have_text("Waiting for a message")
    visitor.press("Use microphone")
    tab.wait("recorder.microphone.length > 0")
    expect(visitor.status).to_have_text("Listening")
    expect(visitor.problem).to_be_hidden()
    assert tab.run("recorder.sockets.length") == 1

    visitor.press("New")
    visitor.button("Start talking").dblclick()
    expect(visitor.status).to_have_text("Listening")
    assert tab.run("recorder.sockets.length") == 2 and tab.sent("hangup") == []

    def hand(**message):
        event = "new MessageEvent('message', { data: JSON.stringify(message) })"
        tab.run(f"(message) => recorder.sockets.at(-1).dispatchEvent({event})", message)

    hand(type="notice", code="not_understood")
    expect(visitor.problem).to_contain_text("not understood")
    hand(type="transcript", text="A flight to", final=True)
    hand(type="reply", id="1", text="Where")
    hand(type="transcript", text="Oslo", final=True, continues=True)
    expect(visitor.turns).to_have_text(["A flight to Oslo"])
    expect(visitor.problem).to_be_hidden()


def test_tool_calls_are_shown_and_a_failure_goes_with_the_next_turn(open_tab, serve):
    may_finish = threading.Event()

    def book(name: str) -> str:
        """Book a table."""
        may_finish.wait(60)
        return "<i>Table 4</i>"

    with ChatServer("Done.") as chat:
        chat.script(Answer(fault="refuse"), calling("book", {"name": "<b>Ann</b>"}))
        server = serve(chat=chat.settings(), tools=[book], conversation={"apology": "Oh.", "tool_filler": ""})
        page = open_tab(f"{server}/#talk", record=False).page
        visitor, call = Visitor(page), page.locator(".tool")
        visitor.type("a")
        expect(visitor.problem).to_be_visible()
        visitor.type("b")
        expect(call.locator("summary")).to_have_attribute("data-note", "running")
        expect(visitor.problem).to_be_hidden()
        may_finish.set()
        expect(visitor.turns.last).to_have_text("Done.")
        for _ in range(2):
            expect(call).to_have_text(re.compile("Tool book.*<b>Ann</b>.*<i>Table 4</i>", re.DOTALL))
            assert call.locator("b, i, [data-note]").count() == 0
            page.reload()


def test_conversations_are_listed_reopened_exported_and_deleted(open_tab, serve):
    server = serve()
    with httpx.Client(trust_env=False) as client:
        for _ in range(20):
            client.post(f"{server}/v1/conversations")
    page = open_tab(f"{server}/#talk", record=False).page
    visitor, rows = Visitor(page), page.locator("#conversations li")
    visitor.ask("<b>hi</b>")
    address = visitor.address(server)
    visitor.press("New")
    expect(visitor.turns).to_have_count(0)
    expect(page.get_by_label("Persona")).to_be_enabled()

    visitor.press("History")
    expect(rows).to_have_count(20)
    visitor.press("Show older")
    expect(rows).to_have_count(21)
    with page.expect_download() as download:
        rows.first.get_by_role("button", name="Export").click()
    assert download.value.path().read_text() == httpx.get(f"{address}/transcript", trust_env=False).text
    visitor.press("<b>hi</b>")
    expect(visitor.turns).to_have_text(said("<b>hi</b>"))

    visitor.press("History")
    for answer in ("dismiss", "accept"):
        assert httpx.get(address, trust_env=False).status_code == 200
        page.once("dialog", lambda dialog, answer=answer: getattr(dialog, answer)())
        rows.first.get_by_role("button", name="Delete").click()
    expect(visitor.turns).to_have_count(0)
    expect(rows).to_have_count(19)
    assert httpx.get(address, trust_env=False).status_code == 404


def test_a_key_can_be_given_later_and_lists_only_this_browsers_conversations(open_tab, serve):
    server = serve(api_keys=["the-test-key"])
    httpx.post(
        f"{server}/v1/conversations", headers={"Authorization": "Bearer the-test-key"}, trust_env=False
    )
    page = open_tab(f"{server}/#talk", record=False, viewport={"width": 360, "height": 640}).page
    visitor, key = Visitor(page), page.get_by_label("API key")
    visitor.press("Cancel")
    visitor.press("Enter key")
    key.press("Escape")
    expect(visitor.problem).to_contain_text("Press “Enter key”")
    visitor.press("Enter key")
    key.fill("密钥")
    key.press("Enter")
    expect(page.locator("#key-problem")).to_contain_text("not one of this server's keys")
    key.fill("the-test-key")
    key.press("Enter")
    expect(page.get_by_label("Persona")).to_have_value("assistant")
    expect(visitor.problem).to_be_hidden()
    visitor.ask("mine")
    visitor.press("History")
    expect(page.locator("#conversations b")).to_have_text(["mine"])
    assert re.fullmatch("[0-9a-f,]+", page.evaluate("Object.values({ ...localStorage }).join()"))
