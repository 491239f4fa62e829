"""The Piper engine: which voices are loaded, and what each can say."""

import threading
from collections.abc import AsyncGenerator, Iterator

from legato.engines.base import Output, Phrase, VoiceInfo
from legato.engines.catalog import EngineSetup
from legato.engines.live import Feed, LiveEngine, Rest
from legato.engines.piper.library import Library, language_of, read_config, speaker_id, split_speaker
from legato.engines.piper.script import Scribe
from legato.engines.piper.whole import WholeVoice


class PiperEngine(LiveEngine):
    sample_rate = 22050
    speeds = (0.5, 1.5)

    def __init__(self, setup: EngineSetup) -> None:
        self._setup = setup
        self._library = Library(setup.settings.model_dir)
        self._loading = threading.Lock()
        self._loaded: dict[str, tuple[WholeVoice, int]] = {}

    def load(self, voice: str) -> None:
        with self._loading:
            if voice not in self._loaded:
                name, speaker = split_speaker(voice)
                files = self._library.find(name)
                config = read_config(files.config)
                scribe = Scribe(config, self._setup.data_dir)
                model = WholeVoice(files.model, config, scribe, self._setup.settings.device)
                self._loaded[voice] = model, speaker_id(config, name, speaker)

    def unload(self, voice: str) -> None:
        self._loaded.pop(voice, None)

    def installed(self, voice: str) -> bool:
        return self._library.installed(split_speaker(voice)[0])

    def voices(self) -> list[VoiceInfo]:
        return self._library.voices()

    def can_say(self, voice: str, language: str) -> bool:
        return language in ("en", language_of(self._loaded[voice][0].config))

    def synthesize(self, phrase: Phrase) -> Iterator[Output]:
        self.load(phrase.voice)
        model, speaker = self._loaded[phrase.voice]
        return model.synthesize(phrase, speaker)

    def speak(self, feed: Feed) -> AsyncGenerator[Output | Rest, None]:
        model, speaker = self._loaded[feed.phrase.voice]
        return model.speak(feed, speaker)
