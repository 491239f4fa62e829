"""Replies for the listeners to ask for. Their sentences hardly ever repeat, so a cache is no help."""

import random
from collections.abc import Iterator

_WHO = (
    *("Your neighbour", "The baker", "Our guide", "The new teacher", "A friend of mine", "The driver"),
    *("Her brother", "The gardener", "Your colleague", "The librarian", "His doctor", "A young painter"),
)
_DID = (
    *("found", "borrowed", "ordered", "repaired", "noticed", "delivered"),
    *("described", "collected", "measured", "photographed", "returned", "wrapped"),
)
_KIND = ("the small", "a wooden", "the heavy", "a bright", "the old", "a simple", "the yellow", "a broken")
_THING = (
    "table",
    "basket",
    "lantern",
    "bicycle",
    "camera",
    "ladder",
    "kettle",
    "suitcase",
    "mirror",
    "radio",
)
_MORE = (
    (" near the station", " behind the market", " on the way home", " outside the museum"),
    (" early this morning", " late last night", " before the rain began", " after a long lunch"),
    (
        ", and everyone agreed that it was a good idea",
        ", but nobody could remember why",
        ", just as we hoped",
    ),
)


def made_up_replies() -> Iterator[str]:
    """Two to four sentences each, of 5 to 24 words. Not seeded: a second run must miss the cache too."""
    while True:
        yield " ".join(_sentence() for _ in range(random.randint(2, 4)))


def _sentence() -> str:
    core = " ".join(map(random.choice, (_WHO, _DID, _KIND, _THING)))
    return core + "".join(random.choice(phrases) for phrases in _MORE if random.random() < 0.6) + "."
