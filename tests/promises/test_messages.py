"""Whatever a release's clients could send still works, and whatever they were sent still comes."""

import pytest

from tests.promises import messages
from tests.promises.releases import FOLDER, assert_kept

RECORDS = sorted(FOLDER.glob("*/messages/*.json"))


@pytest.mark.parametrize("protocol", sorted({path.stem for path in RECORDS}))
def test_the_messages(protocol):
    found = messages.observe(protocol)
    for path in RECORDS:
        if path.stem == protocol:
            assert_kept(path.parents[1].name, f"messages/{protocol}", found)
