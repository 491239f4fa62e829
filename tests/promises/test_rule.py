"""The rule that the other tests apply lets additions through, and nothing else."""

import pytest

from tests.promises.releases import broken

TEXT = {"required": True, "position": 0}
PROMISED = {"say": {"text": TEXT, "speed": {"default": "1"}}, "formats": ["pcm", "mp3"]}


@pytest.mark.parametrize(
    ("change", "lines"),
    [
        ({}, []),
        ({"sing": {"text": TEXT}, "formats": ["mp3", "pcm", "aac"]}, []),
        ({"say": {"text": {"position": 0, "default": "''"}, "speed": {"default": "1"}, "pitch": {}}}, []),
        ({"formats": ["pcm"]}, ["formats: 'mp3' is gone"]),
        ({"say": {"text": TEXT}}, ["say: speed is gone"]),
        ({"say": {"text": TEXT, "speed": {"default": "2"}}}, ["say > speed > default: was '1', is '2'"]),
        ({"say": PROMISED["say"] | {"text": TEXT | {"position": 1}}}, ["say > text > position: was 0, is 1"]),
        ({"say": PROMISED["say"] | {"pitch": {"required": True}}}, ["say: pitch is now required"]),
    ],
)
def test_what_counts_as_a_break(change, lines):
    assert broken(PROMISED, PROMISED | change) == lines
