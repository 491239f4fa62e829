"""What a voice is made from, whichever way it is decoded."""

from dataclasses import dataclass

from legato.engines.base import Phrase
from legato.engines.espeak import within
from legato.engines.kokoro.chinese import ChineseReader
from legato.engines.kokoro.phonemes import PhonemeToken, read_english
from legato.engines.streaming.model import Floats


@dataclass(frozen=True, slots=True, eq=False)
class VoiceSource:
    name: str
    #: One row for each length of phrase.
    styles: Floats
    chinese: ChineseReader | None

    @property
    def language(self) -> str:
        return "zh" if self.chinese else "en"

    def read(self, phrase: Phrase, start: int = 0, end: int | None = None) -> list[PhonemeToken]:
        """The tokens of this part of the phrase, whose spans count from its start."""
        text = phrase.text[start:end]
        if self.chinese:
            pinyin = [(place - start, syllable) for place, syllable in phrase.pinyin]
            return self.chinese.read(text, phrase.language.partition("-")[0], pinyin)
        ipa = within(phrase.ipa, (start, start + len(text)))
        return read_english(text, british=self.name.startswith(("bf_", "bm_")), ipa=ipa)
