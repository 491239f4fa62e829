import os
import subprocess
import sys
from contextlib import ExitStack
from typing import NamedTuple

import pytest

from legato.cli import main
from tests.support.providers.over_http import OpenAISpeech


class Result(NamedTuple):
    status: int
    out: bytes
    err: str

    @property
    def text(self):
        assert (self.status, self.err) == (0, "")
        return self.out.decode()

    @property
    def error(self):
        """The one line of a failure."""
        assert self.status != 0 and self.out == b""
        (line,) = self.err.splitlines()
        assert line.startswith("legato: ") and "PYTHONDEVMODE" not in line
        return line


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def legato(capfdbinary, monkeypatch):
    """Runs the command in this process, which saves its start-up time."""
    monkeypatch.setattr(os, "_exit", sys.exit)

    def run(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        out, err = capfdbinary.readouterr()
        return Result(stopped.value.code, out, err.decode())

    return run


@pytest.fixture
def spawn():
    """Starts the command in a process of its own, with pipes unless told otherwise."""
    with ExitStack() as processes:

        def start(*arguments, **streams):
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            command = [sys.executable, "-m", "legato", *map(os.fspath, arguments)]
            process = processes.enter_context(subprocess.Popen(command, bufsize=0, **pipes | streams))
            processes.callback(process.kill)
            return process

        yield start


@pytest.fixture
def provider(monkeypatch):
    """Makes the default voice one that hums for 50 ms a character, and loads no model."""
    with OpenAISpeech(key=None) as server:
        monkeypatch.setenv("LEGATO_VOICE", "openai:alloy")
        monkeypatch.setenv("LEGATO_ENGINES__OPENAI__BASE_URL", server.base_url)
        yield server
