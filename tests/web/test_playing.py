"""What Chromium renders, against what the server sent."""

import numpy as np
import pytest

from tests.support.browser import MAKE_CLIENT, PLAIN_HOST, RATE, decode, offset_of, snr
from tests.support.chirp import CLICK, count_breaks, largest_step

TEXT = "One two three. Four five."
LONG = "This sentence goes on for quite a while. " * 20
NO_WORKLET = "delete BaseAudioContext.prototype.audioWorklet; delete globalThis.AudioWorkletNode;"
NO_WEBCODECS = "delete globalThis.AudioDecoder;"
NO_MEDIA_SOURCE = "delete globalThis.MediaSource;"
#: Holds everything that the server sends until `done`, and then delivers it in one burst.
BURST = """{
    const { set } = Object.getOwnPropertyDescriptor(Object.getPrototypeOf(WebSocket.prototype), "onmessage");
    Object.defineProperty(WebSocket.prototype, "onmessage", { set(listener) {
        const held = [];
        set.call(this, (event) => {
            held.push(event);
            if (String(event.data).includes('"done"')) held.splice(0).forEach(listener);
        });
    } });
}"""


def say(tab, text=TEXT, **options):
    return tab.run("([text, options]) => client.say(text, options)", [text, options])


def stream_start(tab):
    """The audio clock's time at the first sample of the first utterance."""
    return (tab.run("recorder.firstFrame") + offset_of(tab.pcm_of()[: RATE // 2], tab.rendered())) / RATE


def test_pcm_is_rendered_sample_for_sample_and_reported_as_played(tab, server):
    tab.make(server, reserve="steady")
    assert say(tab, "This is long enough to be paced. It has a pause, too. And an end.") == "complete"
    sent = tab.pcm_of()
    assert len(sent) > 3 * RATE
    np.testing.assert_array_equal(np.trim_zeros(tab.rendered()), np.trim_zeros(sent))
    played = [message["seconds"] for message in tab.sent("played")]
    assert played == sorted(played) and len(played) > 10
    assert (played[0], played[-1]) == (0, tab.received("done")[0]["duration"])
    assert 1000 < max(event["reserve"] for event in tab.events("buffer")) < 2600


@pytest.mark.parametrize("format", ["opus", "mp3"])
def test_a_codec_matches_one_continuous_decode_and_starts_on_time(tab, server, format):
    tab.make(server, reserve="steady", format=format)
    assert say(tab) == "complete"
    rendered, whole = tab.rendered(), decode(tab.bytes_of())
    assert tab.events("start")[0]["format"] == format
    assert snr(whole, rendered) > 50
    # Playing starts on a block, so any lead-in that was left in would show as a remainder.
    lead_in = round(tab.received("started")[0]["delay"] * RATE)
    assert (offset_of(whole, rendered) + lead_in) % 128 == 0


def test_jitter_and_a_stall_lose_nothing_and_cost_at_most_one_rebuffer(tab, server, link):
    tab.make(server, url=link.url, voice="live:a")
    link.jitter, link.stall, link.stall_after = 0.1, 0.5, 20_000
    assert say(tab, "The link is poor today and it stalls. Still, nothing is lost. Good.") == "complete"
    rendered, buffers = tab.rendered(), tab.events("buffer")
    assert link.stalls == 1
    assert count_breaks(tab.pcm_of(), rendered) == buffers[-1]["underruns"] <= 1
    assert largest_step(rendered) < CLICK


def test_after_a_long_stall_the_reserve_grows_and_pauses_make_up_time(tab, server, link):
    tab.make(server, url=link.url, reserve="lowest")
    link.stall, link.stall_after = 0.6, 12_000
    say(tab, "Here comes a stall.\n\nThen this sentence follows it, and is long enough.")
    sent, rendered = tab.pcm_of(), tab.rendered()
    assert count_breaks(sent, rendered) >= 1 and largest_step(rendered) < CLICK
    assert max(event["target"] for event in tab.events("buffer")) > 300
    # From the middle of the first sentence to the end is shorter than it was sent.
    after_stall = np.trim_zeros(sent, "b")[RATE // 2 :]
    played = len(np.trim_zeros(rendered, "b")) - offset_of(after_stall[: RATE // 4], rendered)
    assert played < len(after_stall) - 0.1 * RATE


def test_words_and_visemes_come_with_their_sound(tab, server):
    text = "😀 Mama and papa 𝒜 sing for 🎉 you today."
    tab.make(server, reserve="steady")
    say(tab, text)
    words = tab.events("word")
    assert [word["text"] for word in words] == [word["text"] for word in tab.timed_words()]
    assert tab.run(
        "(text) => events.every((e) => e.type !== 'word' || text.slice(...e.range) === e.text)", text
    )
    assert words[-1]["range"] != words[-1]["span"] and text[slice(*words[-1]["span"])] == words[-1]["text"]
    heard_from = stream_start(tab) + tab.run("client.output.context.outputLatency")
    visemes = tab.events("viseme")
    for events in (words, visemes[:-1]):
        lateness = [event["at"] - heard_from - event["start"] for event in events]
        # A busy machine can delay any one event, but nothing can make one early.
        assert min(lateness) > -0.04 and np.median(lateness) < 0.04
    assert {"PP", "aa"} <= {viseme["name"] for viseme in visemes} and visemes[-1]["name"] == "sil"


def test_events_wait_for_a_slow_loudspeaker(open_tab, site, server):
    bluetooth = "Object.defineProperty(AudioContext.prototype, 'outputLatency', { get: () => 0.3 });"
    tab = open_tab(site, script=bluetooth)
    tab.make(server, reserve="steady")
    say(tab, "One two three.")
    rendered_from = stream_start(tab)
    assert min(word["at"] - rendered_from - word["start"] for word in tab.events("word")) > 0.26


@pytest.mark.parametrize(
    ("script", "format"),
    [("", "pcm"), ("", "webm"), (NO_WORKLET, "pcm")],
    ids=["worklet", "webm", "no worklet"],
)
def test_cancel_is_silent_within_50_ms_and_nothing_leaks_into_the_next(
    open_tab, site, server, script, format
):
    tab = open_tab(site, script=script)
    tab.make(server, reserve="steady", format=format)
    tab.run("(text) => { globalThis.first = client.say(text) }", LONG)
    tab.wait_for("word", count=2)
    cancelled_at = tab.run("() => (client.cancel(), client.output.context.currentTime)")
    tab.let_play(0.3)
    rendered, at = tab.rendered(), round(cancelled_at * RATE) - tab.run("recorder.firstFrame")
    assert np.abs(rendered[:at]).max() > 0.1 and np.abs(rendered[at + RATE // 20 :]).max() < 1e-4
    assert tab.run("first") == "cancelled" and tab.events("viseme")[-1]["name"] == "sil"
    assert say(tab, "Next one.", format="pcm") == "complete"
    following = tab.rendered()[len(rendered) :]
    if script:
        assert np.abs(following).max() > 0.1
    else:
        assert largest_step(rendered[at - 200 :]) < CLICK
        assert snr(tab.pcm_of("2"), following) > 100


def test_without_a_worklet_a_cancel_takes_nothing_from_the_next_utterance(open_tab, site, server):
    tab = open_tab(site, script=NO_WORKLET)
    tab.make(server, reserve="steady")
    tab.run("(text) => void client.say(text)", LONG)
    tab.wait_for("start")
    # The audio clock stands still, so the next utterance is there before the next block is made.
    tab.run("""async () => {
        const { context } = client.output;
        await context.suspend();
        context.resume = async () => {};
        client.cancel();
        globalThis.next = client.say("Next.");
    }""")
    tab.wait("recorder.received.some(({ type, id }) => type === 'done' && id === '2')")
    tab.run("() => (recorder.scriptBlocks = [], AudioContext.prototype.resume.call(client.output.context))")
    assert tab.run("next") == "complete"
    scripted, sent = np.frombuffer(tab.fetch("recorder.scripted()"), np.float32), tab.pcm_of("2")
    np.testing.assert_array_equal(np.trim_zeros(scripted)[-len(np.trim_zeros(sent)) :], np.trim_zeros(sent))


def test_plain_http_from_another_host_plays_without_a_worklet(open_tab, site, serve):
    origin = site.replace("127.0.0.1", PLAIN_HOST)
    tab = open_tab(origin, script=NO_MEDIA_SOURCE)
    assert not tab.run(
        "isSecureContext || 'audioWorklet' in AudioContext.prototype || 'AudioDecoder' in window"
    )
    tab.make(serve(server={"allowed_origins": [origin]}), reserve="steady", format="opus")
    assert say(tab) == "complete"
    assert count_breaks(tab.pcm_of(), np.frombuffer(tab.fetch("recorder.scripted()"), np.float32)) == 0
    assert [(event["format"], event["reason"]) for event in tab.events("format")] == [("pcm", "unsupported")]
    assert len(tab.events("word")) == 5


def test_without_webcodecs_opus_plays_through_mediasource_even_in_one_burst(open_tab, site, server):
    tab = open_tab(site, script=NO_WEBCODECS + BURST)
    tab.make(server, format="opus")
    assert say(tab) == "complete"
    assert tab.events("start")[0]["format"] == "webm" and len(tab.events("word")) == 5
    assert snr(decode(tab.bytes_of()), tab.rendered()) > 25


def test_mediasource_is_not_blamed_for_a_stream_that_ends_without_audio(tab, server, link):
    tab.make(server, url=link.url, format="webm")
    for count in (1, 2, 3):
        tab.run("client.push(' ')")
        tab.wait(f"recorder.received.filter(({{ type }}) => type === 'started').length === {count}")
        link.drop()
        tab.wait_for("end", count=count)
        tab.run("client.end()")
    assert [event["code"] for event in tab.events("error")] == ["connection_lost"] * 3


def test_mediasource_waits_for_the_tap_too(open_tab, site, server):
    # Whatever Playwright evaluates counts as a gesture, so the page does all this by itself.
    script = f"""
        ({MAKE_CLIENT})(["{server}", "Conversation", {{ format: "webm", greeting: "Hi." }}]).then(() => {{
            const waits = () => console.log("waits");
            client.on("buffer", ({{ reserve }}) => reserve && client.on("buffer", waits));
            client.on("error", () => console.log("fails"));
            client.start({{ microphone: false }});
        }});"""
    tab = open_tab("about:blank", script=f"if (location.host) {script}")
    with tab.page.expect_console_message(lambda message: message.text in ("waits", "fails")):
        tab.page.goto(site)
    tab.page.click("button")
    tab.wait_for("end")
    assert tab.events("error") == [] and tab.events("end")[0]["reason"] == "complete"


def test_mediasource_goes_on_after_a_stall(tab, server, link):
    tab.make(server, url=link.url, format="webm")
    link.stall, link.stall_after = 1.2, 7000
    assert say(tab, "This one is longer than the server sends ahead. So it is.") == "complete"
    energy = np.sum(tab.rendered() ** 2) / np.sum(decode(tab.bytes_of()) ** 2)
    assert link.stalls == 1 and energy > 0.95 and tab.events("word")[-1]["text"].startswith("is")


def test_a_link_too_slow_for_pcm_gets_opus_from_the_next_utterance_on(tab, server, link):
    tab.make(server, url=link.url)
    link.bytes_per_second = 28_000
    assert say(tab, "The link carries little more than half of what this needs") == "complete"
    count_breaks(tab.pcm_of(), tab.rendered())
    assert say(tab, "Better.") == "complete"
    assert [event["format"] for event in tab.events("start")] == ["pcm", "opus"]
    assert [event["reason"] for event in tab.events("format")] == ["slow_link"]


def test_a_lost_socket_fades_out_and_the_next_utterance_connects_again(tab, server, link):
    tab.make(server, url=link.url, voice="live:a", reserve="steady")
    tab.run("(text) => { globalThis.first = client.say(text) }", LONG)
    tab.wait_for("start")
    link.drop()
    assert tab.run("first") == "failed"
    assert [event["code"] for event in tab.events("error")] == ["connection_lost"]
    rendered = tab.rendered()
    assert largest_step(rendered) < CLICK
    assert np.count_nonzero(rendered) >= np.count_nonzero(tab.pcm_of())
    assert say(tab, "Back.") == "complete"
