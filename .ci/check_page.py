"""Presses Speak on the page of the server at the given address, and checks that sound is rendered."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))
from tests.support.browser import Tab, playwright_chromium
from tests.support.server import status_of, wait_until


def main(address):
    wait_until(lambda: status_of(f"{address}/readyz") == 200)
    with playwright_chromium() as launch:
        tab = Tab(launch())
        tab.page.goto(address)
        tab.page.get_by_role("button", name="Speak", exact=True).click()
        tab.wait("recorder.received.some((message) => message.type === 'timing')")
        tab.let_play(1.5)
        assert abs(tab.rendered()).max() > 0.05 and not tab.errors


if __name__ == "__main__":
    main(sys.argv[1])
