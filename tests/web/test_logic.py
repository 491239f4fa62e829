"""The client's pure parts, which need no browser."""

import subprocess
from pathlib import Path

import pytest

from tests.support.programs import require_program


@pytest.mark.parametrize("path", sorted(Path(__file__).parent.glob("*.test.js")), ids=lambda path: path.name)
def test_under_node(path):
    result = subprocess.run([require_program("node"), "--test", path], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-5000:] + result.stderr
