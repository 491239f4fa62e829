"""System programs that tests need."""

import os
import shutil

import pytest


def require_program(*names):
    """The path of the first of these programs. Without one, skip on a user's machine and fail in CI."""
    for name in names:
        if path := shutil.which(name):
            return path
    unavailable(f"{names[0]} is not installed")


def unavailable(reason):
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)
