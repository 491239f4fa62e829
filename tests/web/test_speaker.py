"""The Speaker class, as a page on another origin uses it."""

import httpx
import pytest
from playwright.sync_api import Error as PageError

from tests.support.browser import MAKE_CLIENT, RATE
from tests.support.chirp import ChirpEngine, RemoteChirpEngine, count_breaks
from tests.support.server import wait_until


def spoken(tab):
    return [(word["id"], word["text"].strip(".")) for word in tab.events("word")]


def codes(tab):
    return [event["code"] for event in tab.events("error")]


def test_the_module_exports_two_names(tab, server):
    assert tab.run("async (url) => Object.keys(await import(url))", f"{server}/legato.js") == [
        "Conversation",
        "Speaker",
    ]


def test_pushed_text_is_heard_before_it_ends_and_a_wait_for_text_is_no_underrun(tab, server):
    tab.make(server, reserve="steady")
    # The two halves of one character come in different pieces.
    tab.run(r"['Hi \ud83d', '\ude00 the', 're'].forEach((piece) => client.push(piece))")
    tab.run("client.flush()")
    tab.wait_for("word", "event.text === 'there'")
    tab.let_play(1)
    assert tab.run("() => (client.push(' friend.'), client.end())") == "complete"
    assert "".join(message["text"] for message in tab.sent("text")) == "Hi 😀 there friend."
    assert count_breaks(tab.pcm_of(), tab.rendered()) == tab.events("buffer")[-1]["underruns"] == 0


def test_utterances_are_spoken_in_turn_and_cancel_drops_them_all(tab, server):
    tab.make(server)
    assert tab.run("Promise.all([client.say('One.'), client.say(['Tw', 'o.'])])") == ["complete"] * 2
    reasons = tab.run("""async () => {
        const dropped = [client.say("Three."), client.say("Four.")];
        client.cancel();
        const stop = client.on("word", () => (stop(), client.cancel(), dropped.push(client.say("Six."))));
        await client.say("Five fives are twenty-five.");
        return Promise.all(dropped);
    }""")
    assert reasons == ["cancelled", "cancelled", "complete"]
    assert [word for word in spoken(tab) if word[0] != "5"] == [("1", "One"), ("2", "Two"), ("6", "Six")]
    assert [event["id"] for event in tab.events("end")] == list("123456") and codes(tab) == []


def test_end_says_that_its_utterance_was_cancelled(tab, server):
    tab.make(server)
    assert tab.run("() => (client.push('One'), client.cancel(), client.end())") == "cancelled"
    again = "() => (client.push('Two'), client.cancel(), client.push('Three.'), client.end())"
    assert tab.run(again) == "complete" and spoken(tab) == [("3", "Three")]


def test_a_push_without_text_holds_up_nothing(tab, server):
    tab.make(server)
    tab.run("client.push('')")
    with pytest.raises(PageError, match="Text must be a string"):
        tab.run("client.push(undefined)")
    tab.run("() => void client.say('Hi.')")
    tab.wait("recorder.sent.length")
    assert tab.sent("start")[0]["id"] == tab.sent("text")[0]["id"]


def test_an_option_left_undefined_keeps_the_speakers_own(tab, server):
    tab.make(server, speed=2)
    assert tab.run("client.say('Hi.', { speed: undefined, format: null })") == "complete"
    assert tab.sent("start")[0]["speed"] == 2


def test_cancel_closes_the_writer(tab, server):
    tab.make(server)
    tab.run("""async () => {
        async function* endless() {
            try { for (;;) yield await new Promise((resolve) => setTimeout(resolve, 20, "More words. ")); }
            finally { globalThis.writerClosed = true; }
        }
        client.on("start", () => client.cancel());
        await client.say(endless());
    }""")
    tab.wait("globalThis.writerClosed")


def test_a_writer_that_throws_has_its_words_spoken(tab, server):
    tab.make(server)
    with pytest.raises(PageError, match="model fell over"):
        tab.run("client.say((function* () { yield 'So far.'; throw new Error('model fell over') })())")
    tab.wait_for("end")
    assert spoken(tab) == [("1", "So"), ("1", "far")]


def test_nothing_to_say_ends_and_a_book_is_accepted(tab, server):
    tab.make(server)
    assert tab.run("Promise.all([client.end(), client.say('...'), client.say('🎉')])") == ["complete"] * 3
    tab.run("() => void client.say('Chapter and verse. '.repeat(10_000))")
    tab.wait_for("word")
    assert codes(tab) == []


def test_a_refusal_is_one_error_and_the_speaker_goes_on(tab, server):
    tab.make(server)
    assert tab.run("client.say('Hello.', { voice: 'nosuch:voice' })") == "failed"
    assert tab.run("client.say('Hello.', { speed: 99 })") == "failed"
    assert tab.run("client.say('Hello.')") == "complete"
    assert codes(tab) == ["unknown_voice", "invalid_request"]


def test_mistakes_in_the_call_are_named(tab, server):
    tab.make(server)
    for call, message in [
        ("client.say('Hi.', { format: 'flac' })", "format must be one of pcm, opus, webm, mp3"),
        ("new client.constructor({ reserve: 'fast' })", "reserve must be lowest, balanced, steady"),
        ("client.push({ delta: 'Hi' })", "Text must be a string"),
        ("client.say(Promise.resolve('Hi'))", "Text must be a string or an iterable"),
        ("new client.constructor({ url: 'localhost:8300' })", "url must start with http"),
        ("client.close(), client.push('Hi')", "closed"),
    ]:
        with pytest.raises(PageError, match=message):
            tab.run(f"() => ({call})")


def test_a_server_that_is_away_is_an_error_until_it_is_back(tab, server, link):
    link.refusing = True
    tab.make(server, url=link.url)
    assert tab.run("client.say('Hello.')") == "failed"
    link.refusing = False
    assert tab.run("client.say('Hello.')") == "complete"
    assert codes(tab) == ["connection_failed"]


def test_a_socket_that_closes_under_a_start_is_replaced_unnoticed(tab, server):
    tab.make(server)
    tab.wait("recorder.sockets[0]?.readyState === 1")
    reason = tab.run("""() => {
        const [socket] = recorder.sockets;
        const spoken = client.say("Hello.");
        const idle = { type: "error", code: "invalid_request", message: "The socket was idle." };
        socket.dispatchEvent(new MessageEvent("message", { data: JSON.stringify(idle) }));
        socket.close();
        return spoken;
    }""")
    assert reason == "complete"
    assert codes(tab) == [] and spoken(tab) == [("1", "Hello")]


def test_a_socket_that_looks_open_but_is_dead_is_replaced_unnoticed(tab, server):
    tab.make(server)
    tab.wait("recorder.sockets[0]?.readyState === 1")
    tab.run("() => { recorder.sockets[0].send = () => {} }")
    assert tab.run("client.say('Hello.')") == "complete"
    assert codes(tab) == [] and spoken(tab) == [("1", "Hello")]
    assert tab.run("recorder.sockets.length") == 2


def test_a_decoder_that_fails_is_not_used_again(open_tab, site, server):
    tab = open_tab(site, script="AudioDecoder.prototype.decode = () => { throw new Error('broken') };")
    tab.make(server, format="mp3")
    assert [tab.run("client.say('Hello.')") for _ in range(2)] == ["failed", "complete"]
    assert codes(tab) == ["decode_failed"] and tab.events("start")[0]["format"] == "pcm"


def test_a_server_with_keys_takes_a_token(tab, serve):
    server = serve(api_keys=["test-key"])
    tab.make(server)
    assert tab.run("client.say('Hello.')") == "failed"
    assert "token" in tab.events("error")[0]["message"]
    answer = httpx.post(f"{server}/v1/tokens", headers={"Authorization": "Bearer test-key"}, trust_env=False)
    say = "(token) => new client.constructor({ token: async () => token }).say('Hello.')"
    assert tab.run(say, answer.json()["token"] + "\n") == "complete"


def test_a_token_that_cannot_be_used_is_named_and_not_shown(tab, server):
    failures = tab.run(
        """async (server) => {
            const { Conversation, Speaker } = await import(`${server}/legato.js`);
            const answer = { token: "secret" };
            const failures = [];
            for (const token of [() => Promise.reject("no backend"), answer, JSON.stringify(answer)]) {
                const speaker = new Speaker({ token });
                speaker.on("error", ({ code, message }) => failures.push([code, message]));
                await speaker.say("Hello.");
                const starting = new Conversation({ token }).start({ microphone: false });
                await starting.catch(({ code, message }) => failures.push([code, message]));
            }
            return failures;
        }""",
        server,
    )
    assert [code for code, _ in failures] == ["unauthorized"] * 6 and "no backend" in failures[0][1]
    assert all("token" in message and "secret" not in message for _, message in failures)


def test_sound_that_needs_a_tap_says_so_and_then_plays_from_its_start(open_tab, site, server):
    # Whatever Playwright evaluates counts as a gesture, so the page does all this by itself.
    script = f"""
        ({MAKE_CLIENT})(["{server}", "Speaker", {{ reserve: "steady" }}]).then(() => {{
            client.on("blocked", ({{ blocked }}) => console.log(`blocked ${{blocked}}`));
            globalThis.spoken = client.say("Tap first.");
        }});"""
    tab, lines = open_tab("about:blank", script=f"if (location.host) {script}"), []
    tab.page.on("console", lambda message: lines.append(message.text))
    with tab.page.expect_console_message(lambda message: message.text == "blocked true"):
        tab.page.goto(site)
    tab.wait("recorder.ready")
    assert tab.run("client.output.context.state") == "suspended" and tab.sent("start") == []
    tab.page.click("button")
    assert tab.run("spoken") == "complete"
    assert count_breaks(tab.pcm_of(), tab.rendered()) == 0
    wait_until(lambda: "blocked false" in lines)


def test_the_context_is_resumed_inside_the_tap_though_audio_comes_6_s_later(open_tab, site, serve):
    # Safari's rule: only a call made while a gesture is being handled starts a context.
    safari = """{
        const { resume } = AudioContext.prototype;
        AudioContext.prototype.resume = function () {
            return window.event?.type === "click" ? resume.call(this) : new Promise(() => {});
        };
        navigator.audioSession = { type: "auto" };
    }"""
    engine = RemoteChirpEngine()
    tab = open_tab(site, script=safari)
    tab.make(serve(engine=engine), reserve="steady")
    engine.latency = 6
    tab.run("""async () => {
        await client.output.context.suspend();
        document.querySelector("button").onclick = () => (globalThis.spoken = client.say("Late."));
    }""")
    tab.page.click("button")
    assert tab.run("spoken") == "complete"
    assert count_breaks(tab.pcm_of(), tab.rendered()) == 0
    assert tab.run("navigator.audioSession.type") == "playback"


def test_a_context_suspended_in_mid_speech_loses_nothing(tab, server):
    tab.make(server, reserve="steady")
    tab.run("""() => {
        client.on("start", () => client.output.context.suspend());
        globalThis.spoken = client.say("A call comes in.");
    }""")
    tab.wait_for("blocked")
    tab.page.keyboard.press("a")
    assert tab.run("spoken") == "complete"
    assert count_breaks(tab.pcm_of(), tab.rendered()) == 0


def test_a_two_byte_range_probe_costs_no_second_synthesis_and_gets_whole_audio(serve):
    engine = ChirpEngine()
    url = f"{serve(engine=engine)}/v1/audio/speech"
    request = {"input": "Hello there.", "voice": "chirp:a", "model": "tts-1", "response_format": "pcm"}
    assert httpx.get(url, headers={"Range": "bytes=0-1"}, trust_env=False).status_code == 405
    answer = httpx.post(url, json=request, headers={"Range": "bytes=0-1"}, trust_env=False)
    assert answer.status_code == 200 and len(answer.content) > RATE
    assert [phrase.text for phrase in engine.phrases].count("Hello there.") == 1


def test_directions_are_sent_and_a_mark_fires_when_it_is_heard(tab, server):
    tab.make(server, ssml=True)
    tab.run("""() => {
        globalThis.order = [];
        client.on("word", ({ text }) => order.push(text));
        client.on("mark", ({ name }) => order.push(name));
    }""")
    text = '*waves* One<break time="0.4s"/><mark name="nod"/>two.<mark name="end"/>'
    say = "(text) => client.say(text, { skip: ['actions'], pronunciations: { two: 'too' } })"
    assert tab.run(say, text) == "complete"
    assert tab.run("order") == ["One", "nod", "two", "end"]
    assert tab.sent("start")[0]["pronunciations"] == {"two": "too"}
