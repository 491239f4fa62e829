"""What Kokoro's benchmarks share: the stock ONNX graph as a peer, and replies in both languages."""

import re

import numpy as np
import onnxruntime

import legato
from bench.replies import CHINESE_REPLIES, REPLIES
from legato.audio.pcm import to_pcm
from legato.engines.kokoro.chinese import ChineseReader
from legato.engines.kokoro.files import KokoroFiles
from legato.engines.kokoro.phonemes import IDS
from legato.engines.kokoro.source import VoiceSource
from tests.support.kokoro import settings

RATE = 24000
VOICES = {"en": "af_heart", "zh": "zf_xiaoxiao"}
REPLIES_IN = {"en": REPLIES, "zh": CHINESE_REPLIES}


def sentences_of(reply):
    return [sentence.strip() for sentence in re.findall(r".+?[.?!。？！]", reply)]


def language_of(voice):
    return "zh" if voice.startswith("z") else "en"


class StockKokoro:
    """The graph as it is published, with onnxruntime's defaults. It is given Legato's phonemes."""

    def __init__(self, threads):
        self._files = KokoroFiles(settings().engines["kokoro"])
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        self._session = onnxruntime.InferenceSession(self._files.model()[0], options)
        self._chinese = ChineseReader()
        self.say("Hi.", VOICES["en"])

    def say(self, text, voice):
        language = language_of(voice)
        source = VoiceSource(voice, self._files.styles(voice), self._chinese if language == "zh" else None)
        symbols = "".join(token.symbol for token in source.read(legato.Phrase(text, voice, language))).strip()
        inputs = {
            "input_ids": np.array([[0, *(IDS[symbol] for symbol in symbols), 0]]),
            "style": source.styles[[len(symbols) - 1]],
            "speed": np.ones(1, np.float32),
        }
        return to_pcm(self._session.run(None, inputs)[0][0])
