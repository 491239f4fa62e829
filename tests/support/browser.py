"""Real Chromium, with a record of the samples that a page renders."""

import base64
import http.server
import io
import threading
from contextlib import contextmanager
from pathlib import Path

import av
import numpy as np
from playwright.sync_api import sync_playwright

from tests.support.programs import require_program

RATE = 24000
RECORDER = Path(__file__).with_name("recorder.js")
#: Chromium is told that this name is loopback. A page from it is on plain HTTP, and not a secure context.
PLAIN_HOST = "plain.test"
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    f"--host-resolver-rules=MAP {PLAIN_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
EVENTS = (
    "start word viseme skipped buffer end error blocked format "
    "state transcript reply interrupted latency notice microphone item"
)
#: A user's own page: makes `client`, and keeps its events with the audio clock's time.
MAKE_CLIENT = f"""async ([server, name, options]) => {{
    globalThis.client = new (await import(server + "/legato.js"))[name](options);
    globalThis.events = [];
    for (const type of "{EVENTS}".split(" ")) {{
        client.on(type, (event) => events.push({{ type, at: client.output.context.currentTime, ...event }}));
    }}
}}"""


@contextmanager
def playwright_chromium():
    """Gives a function that launches Chromium with further flags."""
    path = require_program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield lambda *flags: playwright.chromium.launch(executable_path=path, args=[*QUIET, *flags])


class Tab:
    """A page, its uncaught errors, and what the recorder has seen."""

    def __init__(self, browser, *, record=True, script="", **options):
        # The recorder's worklet is a blob, which the playground's policy would refuse.
        self.context = browser.new_context(bypass_csp=record, **options)
        self.context.set_default_timeout(60_000)
        self.context.add_init_script(script=(RECORDER.read_text() if record else "") + script)
        self.page = self.context.new_page()
        self.errors = []
        self.page.on("pageerror", lambda error: self.errors.append(error.stack))
        self.run = self.page.evaluate

    def make(self, server, name="Speaker", **options):
        self.run(MAKE_CLIENT, [server, name, options])
        self.wait("recorder.ready || !isSecureContext")

    def wait(self, condition):
        self.page.wait_for_function(f"() => {condition}", polling=20)

    def wait_for(self, type, test="true", count=1):
        self.wait(f"events.filter((event) => event.type === '{type}' && {test}).length >= {count}")

    def let_play(self, seconds):
        """Wait on the audio clock, so that a busy machine changes nothing."""
        blocks = self.run("recorder.blocks.length") + seconds * RATE / 128
        self.wait(f"recorder.blocks.length >= {blocks}")

    def events(self, type):
        return self.run("(type) => events.filter((event) => event.type === type)", type)

    def sent(self, type):
        return self.run("(type) => recorder.sent.filter((message) => message.type === type)", type)

    def received(self, type):
        return self.run("(type) => recorder.received.filter((message) => message.type === type)", type)

    def timed_words(self):
        """The words as the server last timed them."""
        words = []
        for timing in self.received("timing"):
            start = min(item["start"] for item in timing["words"] + timing["visemes"])
            words = [word for word in words if word["start"] < start] + timing["words"]
        return words

    def bytes_of(self, id="1"):
        return self.fetch("(id) => recorder.bytesOf(id)", id)

    def pcm_of(self, id="1"):
        return np.frombuffer(self.bytes_of(id), "<i2").astype(np.float32) / 32768

    def rendered(self):
        self.let_play(0.05)
        return np.frombuffer(self.fetch("recorder.rendered()"), np.float32)

    def fetch(self, *expression):
        return base64.b64decode(self.run(*expression))


@contextmanager
def user_site(html="<!doctype html><title>Site</title><link rel=icon href=data:,><button>Go</button>"):
    """Somebody else's page, on an origin of its own."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.end_headers()
            self.wfile.write(html.encode())

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=[0.02])
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
            thread.join()


def decode(data):
    """A whole stream through one libav decoder."""
    resampler = av.AudioResampler("flt", "mono", RATE)
    with av.open(io.BytesIO(data)) as container:
        frames = [*container.decode(audio=0), None]
        return np.concatenate(
            [part.to_ndarray()[0] for frame in frames for part in resampler.resample(frame)]
        )


def offset_of(reference, recording):
    """Where in the recording the reference starts."""
    size = 1 << (len(reference) + len(recording)).bit_length()
    lag = int(np.argmax(np.fft.irfft(np.fft.rfft(recording, size) * np.fft.rfft(reference, size).conj())))
    return lag if lag < len(recording) else lag - size


def snr(reference, recording):
    """In dB, where the two line up best."""
    start = offset_of(reference, recording) + len(reference)
    error = np.pad(recording, len(reference))[start : start + len(reference)] - reference
    return 10 * np.log10(np.sum(reference**2) / max(np.sum(error**2), 1e-20))
