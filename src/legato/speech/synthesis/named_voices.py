"""The voices that a text names with `<voice>`."""

from collections import deque

from legato.errors import Error
from legato.events import Skipped
from legato.speech.synthesis.context import SynthesisContext
from legato.speech.voices.registry import Voice
from legato.text.units import Direction, VoiceTag


class NamedVoices:
    def __init__(self, context: SynthesisContext, directions: deque[Direction]) -> None:
        self._context = context
        self._directions = directions
        #: Each voice that was asked for, or why it cannot be had.
        self._found: dict[str, Voice | str] = {}
        self._reported: VoiceTag | None = None

    def is_loaded(self, tag: VoiceTag) -> bool:
        return tag.name in self._found

    async def load(self, tag: VoiceTag) -> None:
        """By the same way as a request's own voice, so that a text can reach no other."""
        try:
            voice = await self._context.resources.voices.get_for_stream(
                tag.name, self._context.report_loading
            )
        except Error as error:
            self._found[tag.name] = error.message
        else:
            self._found[tag.name] = self._context.keep_loaded(voice)

    def voice_for(self, tag: VoiceTag, language: str) -> Voice | None:
        """None if the stream's own voices must say these words, which is reported once for each tag."""
        voice = self._found[tag.name]
        if isinstance(voice, str):
            reason = voice
        elif self._context.resources.health.is_down(voice):
            reason = f"{voice.id} is failing."
        elif not voice.can_say(language):
            reason = f"{voice.id} cannot say text in the language {language!r}."
        else:
            return voice
        if self._reported is not tag:
            self._reported = tag
            report = Skipped(tag.text, tag.span, f"{reason} Another voice says these words.")
            self._directions.appendleft(Direction(0, report))
        return None
