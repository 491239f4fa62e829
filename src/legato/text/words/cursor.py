"""The reading position in the prose. Rules call it to release a word or a break, and to move on."""

from legato.text.context import OTHER, LanguageContext
from legato.text.readings.base import Reading
from legato.text.tape import Prose
from legato.text.units import Strength
from legato.text.words.collector import UnitCollector


class Cursor:
    """None of its methods looks ahead, so a rule may call them once it has decided."""

    def __init__(self, prose: Prose, language: str | None) -> None:
        self.prose = prose
        self.context = LanguageContext(language)
        self.output = UnitCollector(self.context)
        # Where the last word and the last number ended, counted from the start of the prose.
        self._word_end = self._number_end = -2

    def say(self, reading: Reading, language: str) -> None:
        """Release the reading that starts here, and go past it."""
        prose = self.prose
        start, end = prose.position, reading.end
        if reading.spoken:
            span = (prose.starts[start], prose.ends[end - 1 - (prose.text[end - 1] == " ")])
            # A language whose numbers are left as written keeps its spacing too: "20%", "3D".
            joined = self._word_end == prose.dropped + start and not self.context.has_readings
            language = self.context.latin if language == OTHER else language
            self.output.word(prose.source(span), span, reading, language, joined)
            self._word_end = prose.dropped + end
        prose.position = end

    def say_number(self, reading: Reading, language: str) -> None:
        self.say(reading, language)
        self._number_end = self.prose.dropped + reading.end

    def pause(self, end: int, strength: Strength, mark: str) -> None:
        """Make a break whose source runs to `end`, and go there."""
        self.output.pause(strength, mark, self.prose.ends[end - 1])
        self.prose.position = end

    def comma(self, end: int) -> None:
        """Make a pause where the source has a dash, a bracket or the like, and go to `end`."""
        self.output.pause(Strength.CLAUSE, "，" if self.context.language in ("zh", "ja") else ",")
        self.prose.position = end

    @property
    def after_number(self) -> bool:
        prose = self.prose
        gap = prose.dropped + prose.position - self._number_end
        return gap == 0 or (gap == 1 and prose.text[prose.position - 1] == " ")

    @property
    def would_run_on(self) -> bool:
        """Whether something silent is all that parts this place from a number."""
        apart = self.prose.dropped + self.prose.position > self._number_end
        return (
            apart and self._word_end == self._number_end and self.prose.before(self.prose.position, 1) != "·"
        )
