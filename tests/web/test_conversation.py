"""The Conversation class against the real server."""

import itertools

import httpx
import numpy as np
import pytest
from playwright.sync_api import Error as PageError

from tests.support.chat_server import Answer, ChatServer
from tests.support.chirp import CLICK, count_breaks, largest_step
from tests.support.link import poor_link
from tests.support.server import wait_until
from tests.web.conftest import calling

LONG = "a reply that goes on and on for a good many words before it ends"
#: Hands the page a message as if the server had sent it.
INJECT = """(message) =>
    recorder.sockets.at(-1).dispatchEvent(new MessageEvent("message", { data: JSON.stringify(message) }))"""
WITH_A_TOOL = """async ([server, url]) => {
    const { Conversation } = await import(server + "/legato.js");
    Object.assign(globalThis, { runs: [], items: [] });
    const run = ({ city }) => {
        runs.push(city);
        if (city === "?") throw new Error("No such city");
        return new Promise((resolve) => (globalThis.finish = resolve));
    };
    const tools = [{ name: "find", parameters: { properties: { city: { type: "string" } } }, run }];
    globalThis.client = new Conversation({ url, tools, metadata: { user: 7 } });
    client.on("item", (item) => items.push(item));
}"""


def connect(tab, server, microphone=False, **options):
    tab.make(server, "Conversation", reserve="steady", **options)
    details = tab.run("(microphone) => client.start({ microphone })", microphone)
    tab.wait_for("state", "event.state === 'listening'")
    return details


def take_turn(tab, text):
    turns = len(tab.events("end"))
    tab.run("(text) => client.say(text)", text)
    tab.wait_for("end", count=turns + 1)
    tab.wait("client.state === 'listening'")


def stored(tab, server):
    return httpx.get(f"{server}/v1/conversations/{tab.run('client.id')}", trust_env=False).json()


def history(tab, server):
    return stored(tab, server)["messages"]


def cut(tab, link):
    link.refusing = True
    link.drop()
    tab.wait("client.state === 'reconnecting'")


def states(tab):
    return [event["state"] for event in tab.events("state")]


def test_a_typed_turn_is_answered_played_whole_and_timed(tab, server):
    assert connect(tab, server)["demo"] is False
    take_turn(tab, "🎉 hello")
    reply = "".join(event["text"] for event in tab.events("reply"))
    assert reply == "You said: 🎉 hello" == history(tab, server)[-1]["content"]
    assert states(tab) == ["connecting", "listening", "thinking", "speaking", "listening"]
    assert (
        tab.run("([text, range]) => text.slice(...range)", [reply, tab.events("word")[-1]["range"]])
        == "hello"
    )
    assert count_breaks(tab.pcm_of(tab.events("end")[0]["id"]), tab.rendered()) == 0
    [latency] = tab.events("latency")
    stages = [latency[name] for name in ("endOfTurn", "recognition", "firstToken", "firstAudio")]
    assert sum(stages) == pytest.approx(latency["total"], abs=0.005)


def test_an_interruption_leaves_the_words_that_were_heard(tab, server):
    connect(tab, server)
    tab.run("() => void client.on('word', ({ text }) => text === 'goes' && client.interrupt())")
    tab.run("(text) => client.say(text)", LONG)
    tab.wait_for("interrupted")
    stored = history(tab, server)[-1]
    assert stored["interrupted"] and stored["content"].startswith("You said: a reply that")
    assert len(stored["content"].split()) <= len(tab.events("word"))
    assert tab.events("interrupted")[0]["heard"] == len(stored["content"])
    assert largest_step(tab.rendered()) < CLICK


def test_hold_keeps_the_place_resume_goes_on_and_clear_drops_the_rest(tab, server):
    connect(tab, server)
    tab.run("client.say('short and sweet')")
    tab.wait_for("start")
    id = tab.events("start")[0]["id"]
    tab.run(INJECT, {"type": "hold", "id": id})
    tab.let_play(0.5)
    assert not tab.rendered()[-6000:].any() and tab.events("end") == []
    tab.run(INJECT, {"type": "resume", "id": id})
    tab.wait_for("end")
    assert count_breaks(tab.pcm_of(id), tab.rendered()) <= 1

    tab.run("(text) => client.say(text)", LONG)
    tab.wait_for("start", count=2)
    # A typed turn makes the server clear the reply that is playing.
    tab.run("client.say('no')")
    tab.wait_for("end", count=3)
    assert [event["reason"] for event in tab.events("end")] == ["complete", "cancelled", "complete"]
    last = np.trim_zeros(tab.pcm_of(tab.events("end")[-1]["id"]))
    np.testing.assert_array_equal(np.trim_zeros(tab.rendered())[-len(last) :], last)


def test_it_connects_again_and_sends_what_was_typed_meanwhile(tab, server, link):
    connect(tab, server, url=link.url)
    take_turn(tab, "one")
    cut(tab, link)
    tab.run("client.say('two')")
    tab.let_play(0.3)
    link.refusing = False
    tab.wait_for("end", count=2)
    assert [message["content"] for message in history(tab, server)][:3] == ["one", "You said: one", "two"]


def test_a_turn_submitted_while_the_link_is_down_is_reported_as_lost_after_the_grace(tab, serve):
    server = serve(conversation={"grace_seconds": 0})
    with poor_link(server) as link:
        connect(tab, server, url=link.url)
        cut(tab, link)
        tab.run("client.submit()")
        wait_until(lambda: stored(tab, server)["status"] == "paused")
        link.refusing = False
        tab.wait("client.state === 'listening'")
    assert [error["code"] for error in tab.events("error")] == ["connection_lost"]


def test_a_link_that_dies_silently_is_noticed_and_nothing_is_lost_or_doubled(tab, server, link):
    connect(tab, server, url=link.url)
    tab.run("(text) => client.say(text)", LONG)
    tab.wait_for("word", "event.text === 'reply'")
    link.go_silent()
    tab.wait_for("end", "event.reason === 'complete'")
    tab.wait("client.state === 'listening'")
    words = [event["text"] for event in tab.events("word")]
    # A word that was cut before its middle is said again.
    assert [word for word, _ in itertools.groupby(words)] == f"You said {LONG}".split()
    assert [event["continues"] for event in tab.events("reply")][-1] is True

    # This time the whole reply is in hand, and is played to its end on the dead link.
    tab.run("client.say('two.')")
    tab.wait("recorder.received.filter(({ reason }) => reason === 'complete').length === 2")
    link.go_silent()
    cuts = len(tab.events("interrupted"))
    tab.wait_for("end", "event.reason === 'complete'", count=2)
    tab.wait("recorder.sockets.length === 3 && client.state === 'listening'")
    assert len(tab.events("interrupted")) == cuts
    said = [LONG, f"You said: {LONG}", "two.", "You said: two."]
    assert [(each["content"], each["interrupted"]) for each in history(tab, server)] == [
        (text, False) for text in said
    ]
    assert [event["text"] for event in tab.events("transcript")] == [LONG, "two."]
    assert tab.run("recorder.sockets.length") == 3 and tab.events("error") == []


def test_the_microphone_is_kept_through_a_lost_link(tab, server, link):
    connect(tab, server, microphone=True, url=link.url)
    tab.run("client.muted = true")
    cut(tab, link)
    tab.wait_for("microphone", count=len(tab.events("microphone")) + 45)
    link.refusing = False
    tab.wait("client.state === 'listening'")
    counts = "[recorder.microphone.length, events.filter(({ type }) => type === 'microphone').length]"
    sent, captured = tab.run(counts)
    assert sent >= captured
    tab.wait(f"recorder.received.some(({{ type, received }}) => type === 'pong' && received >= {captured})")
    assert tab.received("pong")[-1]["received"] <= tab.run(counts)[1]


def test_the_pages_tools_run_once_and_their_results_cross_a_lost_link(tab, serve):
    with ChatServer(lambda messages: f"Got {messages[-1]['content']}") as chat:
        chat.script(calling("find", {"city": "Oslo"}), Answer(), calling("find", {"city": "?"}))
        server = serve(chat=chat.settings())
        with poor_link(server) as link:
            tab.run(WITH_A_TOOL, [server, link.url])
            details = tab.run("client.start({ microphone: false })")
            tab.run("client.say('Where?')")
            tab.wait("runs.length === 1")
            for sockets in (2, 3):
                cut(tab, link)
                if sockets == 3:
                    tab.run("finish({ tables: 2 })")
                link.refusing = False
                tab.wait(f"recorder.sockets.length === {sockets} && client.state !== 'reconnecting'")
            tab.wait("items.length === 2 && client.state === 'listening'")
            tab.run("client.say('And now?')")
            tab.wait("items.length === 4")
            wait_until(lambda: len(chat.requests) == 4)
    assert details["metadata"] == {"user": 7} and tab.run("runs") == ["Oslo", "?"]
    outputs = [item["output"] for item in tab.run("items") if item["type"] == "tool_result"]
    assert outputs == ['{"tables":2}', "Error: No such city"]
    assert [each["content"] for each in chat.requests[-1].messages if each["role"] == "tool"] == outputs


def test_it_gives_up_on_a_server_that_accepts_each_socket_only_to_close_it(open_tab, tab, site, serve):
    server = serve(limits={"streams_per_key": 1})
    connect(open_tab(site), server)
    tab.make(server, "Conversation")
    tab.run("client.start({ microphone: false })")
    tab.wait("client.state === 'reconnecting'")
    tab.run("() => { const now = performance.now.bind(performance); performance.now = () => now() + 301e3 }")
    tab.wait("client.state === 'closed' || recorder.sockets.length > 2")
    assert tab.run("client.state") == "closed" and "start()" in tab.events("error")[-1]["message"]


def test_two_starts_at_once_make_one_conversation(tab, server):
    tab.make(server, "Conversation")
    first, second = tab.run("Promise.all([1, 2].map(() => client.start({ microphone: false })))")
    assert first["id"] == second["id"] == tab.run("client.id")
    assert sorted(first) == ["demo", "id", "items", "messages", "metadata", "persona"]


def test_text_typed_during_a_start_that_fails_is_not_sent_later(tab, server, link):
    link.refusing = True
    tab.make(server, "Conversation", url=link.url)
    with pytest.raises(PageError, match="Could not connect"):
        tab.run("Promise.all([client.start({ microphone: false }), client.say('stale')])")
    link.refusing = False
    tab.run("client.start({ microphone: false })")
    assert tab.sent("say") == []


def test_an_answer_that_is_not_legatos_names_the_url(tab, site, server):
    tab.make(server, "Conversation", url=f"{site}/app", id="some")
    with pytest.raises(PageError, match=f"{site}/app/ .* url"):
        tab.run("client.start()")


def test_a_reply_that_cannot_be_decoded_ends_once_and_the_next_is_heard(open_tab, site, server):
    tab = open_tab(site, script="AudioDecoder.prototype.decode = () => { throw new Error('broken') };")
    connect(tab, server, format="mp3")
    tab.run("() => { const stop = client.on('end', () => (stop(), client.say('two'))); client.say('one') }")
    tab.wait_for("end", "event.reason === 'complete'")
    # On the new socket the server may begin to answer "one" again, before it gets "two".
    assert [event["reason"] for event in tab.events("end") if event["reason"] != "cancelled"] == [
        "failed",
        "complete",
    ]
    assert tab.events("word")[-1]["text"] == "two"


def test_it_does_not_take_a_conversation_back(open_tab, tab, site, server):
    id = connect(tab, server)["id"]
    take_turn(tab, "one")
    other = open_tab(site)
    assert len(connect(other, server, id=id)["messages"]) == 2
    tab.wait_for("notice", "event.code === 'taken_over'")
    take_turn(other, "two")
    assert tab.run("[client.state, recorder.sockets.length]") == ["closed", 1]


def test_a_deleted_conversation_is_not_retried(tab, server, link):
    id = connect(tab, server, url=link.url)["id"]
    cut(tab, link)
    httpx.delete(f"{server}/v1/conversations/{id}", trust_env=False)
    link.refusing = False
    tab.wait("client.state === 'closed'")
    assert len(tab.events("error")) == 1
    with pytest.raises(PageError, match="conversation"):
        tab.run("client.start()")


def test_an_idle_conversation_stays_paused_until_it_is_started_again(tab, serve):
    connect(tab, serve(conversation={"idle_seconds": 1}))
    tab.wait("client.state === 'suspended'")
    tab.let_play(0.4)
    assert tab.run("recorder.sockets.length") == 1 and tab.events("notice")[0]["code"] == "idle_warning"
    tab.run("client.start({ microphone: false }).then(() => client.say('back'))")
    tab.wait_for("reply")


def test_a_slow_link_gets_opus_from_the_next_reply_on(tab, server, link):
    connect(tab, server, url=link.url)
    link.bytes_per_second = 24_000
    tab.run("(text) => client.say(text)", LONG)
    tab.wait("recorder.sockets.length === 2 && client.state === 'listening'")
    take_turn(tab, "ok")
    assert [event["format"] for event in tab.events("start")] == ["pcm", "opus"]


def test_a_change_of_format_does_not_lose_a_turn_that_was_just_typed(tab, server):
    connect(tab, server, format="mp3")
    tab.run("""() => {
        const stop = client.on("state", ({ state }) => state === "listening" && (stop(), client.say("two")));
        client.on("end", () => {
            const answer = client.state === "speaking" && new Promise((tell) => client.on("state", tell));
            AudioDecoder.isConfigSupported = async () => (await answer, { supported: false });
        });
        client.say("one");
    }""")
    tab.wait("recorder.sockets.length === 2 && client.state === 'listening'")
    assert [event["reason"] for event in tab.events("end")] == ["complete"] * 2


def test_closing_while_the_browser_asks_for_the_microphone_leaves_nothing_open(open_tab, site, server):
    unanswered = """{
        const ask = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
        navigator.mediaDevices.getUserMedia = (wanted) => new Promise((resolve) => {
            globalThis.allow = async () => resolve((globalThis.stream = await ask(wanted)));
        });
        globalThis.contexts = [];
        globalThis.AudioContext = class extends AudioContext {
            constructor(options) { super(options); contexts.push(this); }
        };
    }"""
    tab = open_tab(site, script=f"if (isSecureContext) {unanswered}")
    tab.make(server, "Conversation")
    tab.run("() => void client.start().then(() => (globalThis.settled = true))")
    tab.wait("globalThis.allow")
    tab.run("client.close()")
    tab.wait("contexts[0].state === 'closed'")
    assert tab.run("globalThis.settled")
    tab.wait("contexts[1].state === 'closed'")
    tab.run("allow()")
    assert tab.run("[stream.active, recorder.sockets.length]") == [False, 0] and tab.events("error") == []


def test_the_microphone_is_echo_cancelled_can_be_muted_and_is_let_go(open_tab, site, server):
    spy = """{
        const ask = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
        navigator.mediaDevices.getUserMedia = async (wanted) => (globalThis.stream = await ask(wanted));
    }"""
    tab = open_tab(site, script=f"if (isSecureContext) {spy}")
    connect(tab, server, microphone=True)
    tab.wait_for("microphone", "event.level > 0")
    assert tab.run("stream.getTracks()[0].getSettings().echoCancellation")
    before = tab.run("() => ((client.muted = true), recorder.microphone.length)")
    tab.wait(f"recorder.microphone.length > {before + 40}")
    assert not any(tab.fetch("recorder.spoken()")[before * 1024 :])
    assert tab.run("() => (client.close(), stream.getTracks()[0].readyState)") == "ended"


def test_a_refused_microphone_is_explained_and_typing_still_works(open_tab, site, server):
    refuse = (
        "MediaDevices.prototype.getUserMedia = () => Promise.reject(new DOMException('', 'NotAllowedError'));"
    )
    tab = open_tab(site, script=f"if (isSecureContext) {refuse}")
    connect(tab, server, microphone=True)
    assert "Allow it in the browser's settings" in tab.events("error")[0]["message"]
    take_turn(tab, "hi")
    assert tab.events("end")[0]["reason"] == "complete"
