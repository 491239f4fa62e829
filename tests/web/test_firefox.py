"""A smoke test in Firefox, over WebDriver BiDi."""

import base64
import itertools
import json
import re
import subprocess
from contextlib import contextmanager

import numpy as np
from websockets.sync.client import connect

from tests.support.browser import MAKE_CLIENT, RATE, RECORDER, decode, offset_of, snr
from tests.support.chirp import count_breaks
from tests.support.programs import require_program
from tests.support.server import wait_until

PREFERENCES = {
    "media.autoplay.default": 0,
    "media.autoplay.block-webaudio": False,
    # With no sound card, Firefox never starts an audio context. This gives it a silent one that keeps time.
    "media.cubeb.force_mock_context": True,
    # Nothing but loopback: no name is looked up, and nothing runs in the background.
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "app.update.auto": False,
    "app.normandy.enabled": False,
    "browser.region.network.url": "",
    "browser.safebrowsing.downloads.enabled": False,
    "browser.safebrowsing.malware.enabled": False,
    "browser.safebrowsing.phishing.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
}


@contextmanager
def firefox(folder):
    """Gives a function that sends one BiDi command and returns its result."""
    (folder / "user.js").write_text(
        "".join(
            f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in PREFERENCES.items()
        )
    )
    log, numbers = folder / "firefox.log", itertools.count(1)
    arguments = ["--headless", "--no-remote", "--profile", folder, "--remote-debugging-port=0", "about:blank"]
    with log.open("wb") as output:
        program = require_program("firefox-esr", "firefox")
        process = subprocess.Popen([program, *arguments], stdout=output, stderr=subprocess.STDOUT)
    try:
        address = wait_until(lambda: re.search(r"listening on (ws://\S+)\n", log.read_text()), 120)[1]
        with connect(f"{address}/session", max_size=None, proxy=None, ping_interval=None) as socket:

            def command(method, **params):
                number = next(numbers)
                socket.send(json.dumps({"id": number, "method": method, "params": params}))
                while (answer := json.loads(socket.recv(120))).get("id") != number:
                    pass
                assert answer["type"] == "success", answer
                return answer["result"]

            yield command
    finally:
        process.terminate()
        process.wait(60)


def test_firefox_plays_pcm_opus_and_mp3(server, site, tmp_path):
    with firefox(tmp_path) as command:
        command("session.new", capabilities={})
        context = command("browsingContext.getTree")["contexts"][0]["context"]

        def run(expression):
            expression = f"(async () => JSON.stringify((await ({expression})) ?? null))()"
            answer = command(
                "script.evaluate", expression=expression, target={"context": context}, awaitPromise=True
            )
            assert answer["type"] == "success", answer
            return json.loads(answer["result"]["value"])

        command("browsingContext.navigate", context=context, url=site, wait="complete")
        run(RECORDER.read_text().rstrip().removesuffix(";"))
        run(f"({MAKE_CLIENT})({json.dumps([server, 'Speaker', {'reserve': 'steady'}])})")
        wait_until(lambda: run("recorder.blocks.length"))
        for number, format in enumerate(["pcm", "opus", "mp3"], 1):
            run("recorder.blocks.length = 0")
            assert run(f"client.say('Hello there. Bye.', {{ format: '{format}' }})") == "complete"
            rendered = np.frombuffer(base64.b64decode(run("recorder.rendered()")), np.float32)
            sent = base64.b64decode(run(f"recorder.bytesOf('{number}')"))
            if format == "pcm":
                assert count_breaks(np.frombuffer(sent, "<i2").astype(np.float32) / 32768, rendered) == 0
            else:
                lead_in = round(run("recorder.received.findLast((m) => m.type === 'started').delay") * RATE)
                assert snr(decode(sent), rendered) > 40
                assert (offset_of(decode(sent), rendered) + lead_in) % 128 == 0
        assert len(run("events.filter((event) => event.type === 'word')")) == 9
