"""The one-letter measures of recipes, which elsewhere mean other things: `1 t salt` is not a ton."""

import re

from legato.text.boundaries import word_at
from legato.text.readings.measures import UNITS, Measure
from legato.text.tape import Tape
from legato.text.vocabulary import COMMON, words

MEASURES = {"t": UNITS["tsp"], "T": UNITS["tbsp"], "c": Measure("cup", "cups", "杯")}
_INGREDIENTS = words("""salt pepper sugar flour butter oil olive vanilla cinnamon cumin paprika nutmeg ginger
    garlic oregano thyme basil chili turmeric baking yeast honey syrup vinegar soy lemon lime milk cream water
    cocoa cornstarch mustard rice oats kosher sea brown black ground dried fresh chopped minced
    grated melted""")
_COOKING = re.compile(r"(?i)\b(?:stir|whisk|sprinkle|season|recipe|cups?|tsp|tbsp|pinch)\b")


def kitchen_measure(prose: Tape, start: int, index: int) -> Measure | None:
    """The measure whose letter is at `index`, after a small number that begins at `start`."""
    end = index + 1 + (prose.at(index + 1) == ".")
    if prose.at(end) != " ":
        return None
    word, cooking = word_at(prose, end + 1), _COOKING.search(prose.before(start))
    if word == "of" and (cooking or re.search(r"(?i)\b(?:add|mix|use) $", prose.before(start, 6))):
        word = word_at(prose, prose.after_space(end + 3))
    is_food = word in _INGREDIENTS or (cooking and word.islower() and word not in COMMON)
    return MEASURES[prose.text[index]] if is_food else None
