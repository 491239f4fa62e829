import json
from contextlib import ExitStack

import pytest

import legato
from legato.config.settings import Settings
from tests.support.browser import Tab, playwright_chromium, user_site
from tests.support.chat_server import Answer
from tests.support.chirp import ChirpEngine, RemoteChirpEngine
from tests.support.link import poor_link
from tests.support.server import running_app


def echo(messages):
    return f"You said: {messages[-1]['content']}"


def calling(name, arguments):
    """An answer of the stand-in chat server that calls one tool."""
    call = {"index": 0, "id": "call_1", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return Answer([{"tool_calls": [call]}], finish_reason="tool_calls")


def light_app(site, data_dir, engine=None, chat=echo, tools=(), **settings):
    """The real server with no model to load. Nobody speaks to it, so its recogniser is never asked."""
    if not callable(chat):
        settings["chat"], chat = chat, None
    settings = Settings(
        voice="chirp:a",
        data_dir=data_dir,
        recognizer={"type": "openai", "base_url": site},
        personas={"assistant": {"greeting": ""}},
        **settings,
    )
    # `live` makes each 100 ms in 70 ms, so its listener's reserve builds up slowly.
    engines = {"chirp": engine or ChirpEngine(), "live": RemoteChirpEngine(interval=0.07)}
    return legato.create_app(settings, chat=chat, engines=engines, tools=tools)


# Playwright keeps an event loop running on this thread, so it must not outlive a module.
@pytest.fixture(scope="module")
def launch():
    with playwright_chromium() as launch:
        yield launch


@pytest.fixture(scope="module")
def browser(launch):
    return launch("--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream")


@pytest.fixture(scope="module")
def server(site, tmp_path_factory):
    with running_app(light_app(site, tmp_path_factory.mktemp("data"))) as url:
        yield url


@pytest.fixture(scope="module")
def site():
    with user_site() as url:
        yield url


@pytest.fixture
def link(server):
    with poor_link(server) as link:
        yield link


@pytest.fixture
def open_tab(browser):
    """Opens pages, and fails the test if one of them threw."""
    tabs = []

    def open_tab(url, browser=browser, **options):
        tabs.append(Tab(browser, **options))
        tabs[-1].page.goto(url)
        return tabs[-1]

    yield open_tab
    for tab in tabs:
        tab.context.close()
    assert [error for tab in tabs for error in tab.errors] == []


@pytest.fixture
def tab(open_tab, site):
    return open_tab(site)


@pytest.fixture
def serve(site, tmp_path):
    """Starts a server of the test's own, with other settings."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(running_app(light_app(site, tmp_path, **settings)))
