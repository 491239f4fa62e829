"""Keeps the tests away from the user's settings, keys and data, and shares them between two processes."""

import os
import signal
from pathlib import Path

import platformdirs
import pytest

import legato  # noqa: F401  (turns the dependencies' telemetry off)

# A shell starts background jobs with Ctrl-C ignored, which the processes that tests interrupt would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

for name in list(os.environ):
    if name.startswith(("LEGATO_", "OPENAI_", "MINIMAX_", "DASHSCOPE_")):
        del os.environ[name]
os.environ["LEGATO_CONFIG"] = os.devnull
# A test that wants the turn model names its file. Others must not depend on whether the hub answers.
os.environ["LEGATO_CONVERSATION__TURN_MODEL"] = ""
# Converted models last from run to run. A test that stores anything else passes a data_dir of its own.
os.environ["LEGATO_DATA_DIR"] = str(Path(platformdirs.user_cache_dir("legato-tests")))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Browsers and servers work in real time, so they take turns, with at most one other test beside them."""
    for item in items:
        live = item.nodeid.startswith(("tests/web/", "tests/server/"))
        item.add_marker(pytest.mark.xdist_group("live" if live else "rest"))
