"""A class name means one thing in the whole package, so a search or a traceback leads to one place."""

import ast
from collections import defaultdict
from pathlib import Path

import legato

PACKAGE = Path(legato.__file__).parent


def test_no_two_classes_share_a_name():
    places = defaultdict(list)
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ClassDef):
                places[node.name.lstrip("_")].append(f"{path.relative_to(PACKAGE)}:{node.lineno}")
    assert "Speaker" in places
    assert {name: found for name, found in places.items() if len(found) > 1} == {}
