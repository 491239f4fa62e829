"""How a stream's text is read, given its voice, its options and the settings."""

from legato.config import Settings
from legato.speech.options import Options
from legato.speech.voices.registry import Voice
from legato.text.directions.ssml import DirectionLimits
from legato.text.reader import TextReader
from legato.text.words.pronunciations import lay_over


def reader_for(settings: Settings, voice: Voice, options: Options) -> TextReader:
    # English and Chinese are told apart by their script; other languages are not.
    own = voice.engine.language_of(voice.id.name)
    return TextReader(
        options.language or (None if own in ("en", "zh") else own),
        options.markup,
        lay_over(settings.pronunciations, options.pronunciations),
        ssml=options.ssml,
        skip=options.skip,
        limits=DirectionLimits(settings.limits.break_seconds, settings.limits.voices_per_text),
    )
