"""The playground in headless Chromium, against `legato serve` with the default voice, on loopback.

First audio: each reply is spoken twice with the cache off, by a bare Python socket (the server's first
audio) and by pressing Speak. The press is timed in the page, from the click to the moment that a worklet
behind the player hands over the first sample that is not zero. The loudspeaker's own latency is left out.

Lit words: the audio clock is read when the page marks a word, and compared with the place of that word's
first sample in the recording, plus the output latency that the browser reports.

MP3: one stream is played by legato.js, and its bytes are also cut into 8,192-byte chunks that each get a
fresh decoder (`decodeAudioData`) and are joined with no gap, which is the best that method can do. Both are
compared with one continuous decode by libav, at the alignment that suits them best.
"""

import argparse
import json
import time

import numpy as np
from websockets.sync.client import connect

from bench.replies import REPLIES
from tests.support.browser import RATE, Tab, decode, offset_of, playwright_chromium, snr
from tests.support.server import running_process, socket_url

WATCH = """() => {
    addEventListener("click", () => {
        globalThis.pressedAt = performance.now();
        recorder.firstSoundAt = recorder.firstBytesAt = null;
    }, true);
    globalThis.lit = [];
    new MutationObserver(() => {
        if (document.querySelector("#caption mark")?.textContent) lit.push(recorder.context.currentTime);
    }).observe(document.querySelector("#caption"), { childList: true });
}"""
DECODE_EACH_CHUNK = """async (id) => {
    const bytes = await new Blob(recorder.audio[id]).arrayBuffer();
    const samples = [];
    for (let at = 0; at < bytes.byteLength; at += 8192) {
        const chunk = await recorder.context.decodeAudioData(bytes.slice(at, at + 8192)).catch(() => null);
        if (chunk) samples.push([...chunk.getChannelData(0)]);
    }
    return samples.flat();
}"""


def server_first_audio(socket, text):
    started = time.perf_counter()
    for message in ({"type": "start"}, {"type": "text", "text": text}, {"type": "end"}):
        socket.send(json.dumps(message))
    while not isinstance(socket.recv(60), bytes):
        pass
    elapsed = time.perf_counter() - started
    socket.send(json.dumps({"type": "cancel"}))
    while isinstance(frame := socket.recv(60), bytes) or json.loads(frame)["type"] != "done":
        pass
    return 1000 * elapsed


def open_playground(browser, server):
    tab = Tab(browser)
    tab.page.goto(server)
    tab.wait("recorder.ready")
    tab.run(WATCH)
    tab.page.locator("#text").click()
    return tab


def speak(tab, text):
    tab.page.locator("#text").fill(text)
    tab.page.get_by_role("button", name="Speak").click()


def speak_to_the_end(tab, text):
    # An underrun would shift the rest of the recording, and spoil the comparison.
    tab.run("recorder.ready = false")
    tab.page.get_by_label("Reserve").select_option("steady")
    tab.wait("recorder.ready")
    speak(tab, text)
    tab.wait("recorder.firstSoundAt && document.querySelector('#state').textContent === 'Ready'")


def first_audio(tab, server, presses):
    """For each press, in ms: the server's first audio, the page's first bytes, and its first sound."""
    times = []
    with connect(socket_url(server), proxy=None) as socket:
        for text in REPLIES[: presses + 1]:
            bare = server_first_audio(socket, text)
            speak(tab, text)
            # Asking the page would take a core from what is being timed.
            time.sleep(0.5)
            tab.wait("recorder.firstSoundAt")
            times.append(
                [bare, *tab.run("[recorder.firstBytesAt - pressedAt, recorder.firstSoundAt - pressedAt]")]
            )
            tab.page.get_by_role("button", name="Stop").click()
            tab.let_play(0.3)
    return np.array(times[1:]).T


def word_errors(tab):
    speak_to_the_end(tab, REPLIES[0])
    first_frame = tab.run("recorder.firstFrame") + offset_of(tab.pcm_of(), tab.rendered())
    heard_from = first_frame / RATE + tab.run("recorder.context.outputLatency")
    starts = [word["start"] for word in tab.timed_words()]
    return 1000 * np.abs(np.array(tab.run("lit")) - heard_from - starts)


def mp3_fidelity(tab):
    tab.page.get_by_label("Format").select_option("mp3")
    speak_to_the_end(tab, REPLIES[1])
    whole = decode(tab.bytes_of())
    return snr(whole, tab.rendered()), snr(whole, np.array(tab.run(DECODE_EACH_CHUNK, "1")))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--presses", type=int, default=20, choices=range(1, len(REPLIES)), metavar="N")
    presses = parser.parse_args().presses
    settings = {"LEGATO_CACHE__ENABLED": "false", "LEGATO_CONVERSATION__ENABLED": "false"}
    with playwright_chromium() as launch, running_process(env=settings) as server:
        browser, results = launch(), []
        for measure in (lambda tab: first_audio(tab, server, presses), word_errors, mp3_fidelity):
            tab = open_playground(browser, server)
            results.append(measure(tab))
            tab.context.close()
    report(*results)


def report(first, words, mp3):
    def spread(values):
        return f"{np.median(values):.0f} ms (p95 {np.percentile(values, 95):.0f})"

    def verdict(met):
        return "met" if met else "missed"

    (bare, arrived, rendered), (ours, fresh) = first, mp3
    added = rendered - bare
    rows = [
        ("Measure", "Result", "Target", ""),
        ("---",) * 4,
        ("The server's first audio, on a bare socket", spread(bare), "", ""),
        ("Speak to the first bytes in the page", spread(arrived), "", ""),
        ("Speak to the first rendered sample", spread(rendered), "", ""),
        ("Added by the browser", spread(added), "median within 60 ms", verdict(np.median(added) <= 60)),
        (
            f"A lit word from its sound, {len(words)} words",
            f"{np.median(words):.0f} ms (worst {words.max():.0f})",
            "all within 40 ms",
            verdict(words.max() <= 40),
        ),
        ("MP3 through legato.js", f"{ours:.1f} dB SNR", "over 50 dB", verdict(ours > 50)),
        ("MP3 with a fresh decoder per 8,192 bytes", f"{fresh:.1f} dB SNR", "", ""),
    ]
    print("\n".join(f"| {' | '.join(row)} |" for row in rows))


if __name__ == "__main__":
    main()
