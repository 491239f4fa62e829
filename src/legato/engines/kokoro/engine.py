"""The Kokoro engine: which voices are loaded, and a phrase's way from text to sound."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from legato.audio.pcm import soft_limit
from legato.engines.base import EngineOutput, Phrase, VoiceInfo
from legato.engines.catalog import EngineSetup
from legato.engines.kokoro import chinese
from legato.engines.kokoro.files import KokoroFiles
from legato.engines.kokoro.model import SAMPLE_RATE, KokoroModel
from legato.engines.kokoro.phonemes import IDS, PhonemeToken, pieces, read_english
from legato.engines.kokoro.timing import WordTimer
from legato.engines.local import SharedModelEngine
from legato.events import Samples

#: Said once when a voice loads, to warm the model and to measure the voice's level.
_WARM_UP = {"en": "Ready when you are.", "zh": "我准备好了。"}
#: -18 dBFS over the frames that hold speech, as for Piper's voices.
_SPEECH_LEVEL = 0.125


@dataclass(frozen=True, slots=True, eq=False)
class _KokoroVoice:
    model: KokoroModel
    styles: Samples
    british: bool
    chinese: chinese.ChineseReader | None
    fingerprint: str
    gain: float = 1.0

    def speak(self, phrase: Phrase) -> Iterator[EngineOutput]:
        timeline = WordTimer()
        for tokens in pieces(self._read(phrase)):
            ids = [IDS[token.symbol] for token in tokens]
            speech = yield from self.model.speak(ids, self.styles, phrase.speed)
            words, samples = timeline.add(tokens, speech)
            yield words
            yield soft_limit(samples * np.float32(self.gain))

    def _read(self, phrase: Phrase) -> list[PhonemeToken]:
        if self.chinese:
            return self.chinese.read(phrase.text, phrase.language.partition("-")[0], phrase.pinyin)
        return read_english(phrase.text, british=self.british)


class KokoroEngine(SharedModelEngine[KokoroModel, _KokoroVoice]):
    sample_rate = SAMPLE_RATE
    #: No sound is shorter than a frame, so the model falls behind any faster speed.
    speeds = (0.5, 1.5)
    max_characters = 300

    def __init__(self, setup: EngineSetup) -> None:
        super().__init__()
        self._setup = setup
        self._files = KokoroFiles(setup.settings)
        self._chinese: chinese.ChineseReader | None = None

    def installed(self, voice: str) -> bool:
        return self._files.installed(voice) and (self.language_of(voice) == "en" or chinese.is_available())

    def voices(self) -> list[VoiceInfo]:
        return [VoiceInfo(name, self._languages(name), self.installed(name)) for name in self._files.names()]

    def language_of(self, voice: str) -> str:
        return "zh" if voice.startswith(("zf_", "zm_")) else "en"

    def can_say(self, voice: str, language: str) -> bool:
        return language.partition("-")[0] in self._languages(voice)

    def fingerprint_of(self, voice: str) -> str | None:
        loaded = self._loaded.get(voice)
        return loaded.fingerprint if loaded else None

    def synthesize(self, phrase: Phrase) -> Iterator[EngineOutput]:
        yield from self._voice(phrase.voice).speak(phrase)

    async def aclose(self) -> None:
        await super().aclose()
        self._chinese = None

    def _languages(self, voice: str) -> tuple[str, ...]:
        return ("zh", "en") if self.language_of(voice) == "zh" else ("en",)

    def _load(self, name: str) -> _KokoroVoice:
        """What is cheap to check comes before the large download."""
        self._files.check(name)
        setup, language = self._setup, self.language_of(name)
        reader = None
        if language == "zh":
            reader = self._chinese = self._chinese or chinese.ChineseReader()
        styles = self._files.styles(name)
        model = self._model
        if model is None:
            source, digest = self._files.model()
            model = self._model = KokoroModel(source, digest, setup.data_dir, setup.settings.device)
        fingerprint = f"{model.digest} {hashlib.sha256(styles.tobytes()).hexdigest()}"
        voice = _KokoroVoice(model, styles, name.startswith(("bf_", "bm_")), reader, fingerprint)
        *_, sound = voice.speak(Phrase(_WARM_UP[language], name, language))
        return replace(voice, gain=_gain_for(np.asarray(sound)))


def _gain_for(samples: Samples) -> float:
    """One gain for all that a voice says, so that its own stress and emphasis are kept."""
    frame = SAMPLE_RATE // 50
    power = np.square(samples[: len(samples) // frame * frame]).reshape(-1, frame).mean(axis=1)
    level = np.sqrt(power[power >= power.max() / 1000].mean())
    return float(np.clip(_SPEECH_LEVEL / (level + 1e-9), 0.25, 4))
