"""A voice whose graph could not be taken apart. It speaks a sentence at a time."""

from collections.abc import AsyncGenerator, Iterator
from pathlib import Path

import numpy as np
from piper import PiperConfig

from legato.engines.base import EngineOutput, Phrase, Sound
from legato.engines.live import Feed, Rest
from legato.engines.piper.phonemes import Phonemizer
from legato.errors import EngineFailed
from legato.inference import models, sessions

_PEAK = 0.9


class WholeVoice:
    def __init__(self, model: Path, config: PiperConfig, phonemizer: Phonemizer, device: str) -> None:
        self.config = config
        self.runs_on = f"onnxruntime {device}"
        self._model = model
        self._phonemizer = phonemizer
        self._session = sessions.onnx_session(model, device=device, arena=True)

    def warm(self, speaker: int) -> None:
        list(self.synthesize(Phrase("1.", ""), speaker))

    def synthesize(self, phrase: Phrase, speaker: int) -> Iterator[EngineOutput]:
        phonemes = self._phonemizer.ids_for(phrase.text, ipa=phrase.ipa)
        if not any(word.has_sound for word in phonemes.words):
            yield Sound(np.zeros(1, np.float32), self.config.sample_rate)
            return
        config = self.config
        scales = [config.noise_scale, config.length_scale / phrase.speed, config.noise_w_scale]
        inputs = {
            "input": phonemes.ids[None],
            "input_lengths": np.array([len(phonemes.ids)], np.int64),
            "scales": np.array(scales, np.float32),
        }
        if config.num_speakers > 1:
            inputs["sid"] = np.array([speaker], np.int64)
        try:
            samples = self._session.run(None, inputs)[0].reshape(-1).astype(np.float32)
        except Exception as error:  # onnxruntime's errors share no base class.
            raise EngineFailed(
                f"{self._model} does not run as a Piper voice ({models.first_line(error)}). "
                "Use another model."
            ) from error
        # The whole sentence is here, so its peak can set its level. Near silence stays quiet.
        yield Sound(samples * np.float32(_PEAK / np.abs(samples).max(initial=0.05)), config.sample_rate)

    async def speak(self, feed: Feed, speaker: int) -> AsyncGenerator[EngineOutput | Rest, None]:
        while not feed.closed:
            await feed.changed()
        phrase = feed.phrase
        for output in await feed.run(lambda: list(self.synthesize(phrase, speaker))):
            yield output
