"""The records of the releases, and the rule by which today's surface is held against them."""

import json
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent
ROOT = FOLDER.parents[1]
RELEASES = sorted(path.name for path in FOLDER.glob("[0-9]*"))


def recorded(release, part):
    return json.loads((FOLDER / release / f"{part}.json").read_text("utf-8"))


def broken(promised, found, path=""):
    """A line for each promise that `found` does not keep.

    A table may gain keys and a list may gain items, but any other value must stay as it is.
    The key `required` goes the other way: it may go, but it may not come, not even on a new entry.
    """
    if isinstance(promised, list) and isinstance(found, list):
        return [f"{path}: {item!r} is gone" for item in promised if item not in found]
    if not (isinstance(promised, dict) and isinstance(found, dict)):
        return [] if promised == found else [f"{path}: was {promised!r}, is {found!r}"]
    lines = []
    for key, value in promised.items():
        if key in found:
            lines += broken(value, found[key], f"{path} > {key}" if path else key)
        elif key != "required":
            lines.append(f"{path}: {key} is gone" if path else f"{key} is gone")
    for key, value in found.items():
        if _is_required(value) and not _is_required(promised.get(key)):
            lines.append(f"{path}: {key} is now required")
    return lines


def _is_required(entry):
    return isinstance(entry, dict) and entry.get("required") is True


def assert_kept(release, part, found):
    lines = broken(recorded(release, part), found)
    assert not lines, f"Programs written for {release} would break:\n" + "\n".join(lines)


def copies_of(example):
    """Today's example and each released copy of it. Where two are identical, one run serves both."""
    paths = [ROOT / "examples" / example, *(FOLDER / each / "examples" / example for each in RELEASES)]
    distinct = {}
    for path in filter(Path.exists, paths):
        distinct.setdefault(path.read_bytes(), path)
    assert distinct, f"there is no example {example}"
    return list(distinct.values())


def each_copy(*examples):
    """Run a test for each copy of these examples, whose path it takes as `example`."""
    paths = [path for example in examples for path in copies_of(example)]
    return pytest.mark.parametrize("example", paths, ids=lambda path: path.relative_to(ROOT).as_posix())
