"""Which voice says which words of a text in two languages, and how long a stream waits for one."""

import asyncio
import threading

import numpy as np
import pytest

import legato
from legato.engines.live import LiveEngine
from legato.protocol import messages
from legato.speech.options import Options
from legato.speech.stream.delivery import Sink, deliver
from legato.speech.voices.loading import Loading
from tests.support.speech import Heard, listen, speech_service, virtual
from tests.support.tone import ToneEngine


class Speaks(ToneEngine):
    """The voice `far` is not on disk, and its download lasts until `arrived` is set."""

    def __init__(self, *languages):
        super().__init__()
        self.languages, self.loads = languages, []
        self.arrived, self.failure = threading.Event(), None

    def can_say(self, voice, language):
        return language in self.languages

    def installed(self, voice):
        return voice != "far"

    def load(self, voice):
        self.loads.append(voice)
        assert voice != "far" or self.arrived.wait(60)
        if self.failure:
            raise self.failure

    @property
    def texts(self):
        return [phrase.text for phrase in self.phrases]


class SpeaksLive(Speaks, LiveEngine):
    async def speak(self, feed):
        while not feed.closed:
            await feed.changed()
        self.phrases.append(feed.phrase)
        yield np.full(4800, 0.1, np.float32)


def two_voices(name="a", kind=Speaks, **settings):
    english, chinese = kind("en"), kind("zh", "en")
    service = speech_service({"en": english, "zh": chinese}, languages={"zh": [f"zh:{name}"]}, **settings)
    return english, chinese, service


@pytest.mark.parametrize(
    ("text", "in_english", "in_chinese"),
    [
        ("请打开 Bluetooth 再试一次。", "", "请打开Bluetooth再试一次。"),
        ("我用的手机是这个，iPhone Pro Max。", "", "我用的手机是这个，iPhoneProMax。"),
        ("Visual Studio Code 很好。", "", "VisualStudioCode很好。"),
        ("我已经都准备好了，我们现在就可以开始。OK。", "", "我已经都准备好了，我们现在就可以开始。OK。"),
        ("The word for tea is 茶 in Chinese.", "ThewordforteaisinChinese.", "茶"),
        ("今天的天气真的非常好。That is all for now.", "Thatisallfornow.", "今天的天气真的非常好。"),
    ],
)
@virtual
async def test_a_sentence_has_one_voice_but_for_foreign_words_in_english(text, in_english, in_chinese):
    english, chinese, running = two_voices()
    async with running as service:
        await listen(service, text)
    assert ["".join(engine.texts).replace(" ", "") for engine in (english, chinese)] == [
        in_english,
        in_chinese,
    ]


@pytest.mark.parametrize(("before", "language"), [("好的。", None), ("", "zh")])
@virtual
async def test_live_chinese_that_opens_with_an_english_name_keeps_its_voice(before, language):
    english, chinese, running = two_voices()
    async with running as service:
        await listen(
            service, [*f"{before}Apple Watch 很好用，Pixel Watch，也不错。"], gap=0.1, language=language
        )
    assert english.texts == [] and "Apple Watch" in "".join(chinese.texts)


@pytest.mark.parametrize(
    ("text", "by_the_chinese_voice"),
    [("Tea is called 茶 in most places.", "茶"), ("Pixel 比很多 Android 手机快。", "比很多Android手机快")],
)
@virtual
async def test_a_live_voice_takes_the_english_words_only_of_a_chinese_sentence(text, by_the_chinese_voice):
    english, chinese, running = two_voices(kind=SpeaksLive)
    async with running as service:
        await listen(service, [*text], gap=0.1)
    assert "".join(chinese.texts).replace(" ", "").rstrip("。") == by_the_chinese_voice
    assert len(chinese.texts) == 1 and english.texts


@pytest.mark.parametrize("pieces", ["東京へ行きます。", [*"東京へ行きます。"]])
@virtual
async def test_a_japanese_sentence_is_not_begun_in_chinese(pieces):
    _, chinese, running = two_voices()
    async with running as service:
        heard = await listen(service, pieces, gap=0.05)
    assert chinese.texts == [] and [event.text for event in heard.of(legato.Skipped)] == ["東京へ行きます。"]

    engines = {"en": Speaks("en"), "ja": Speaks("ja")}
    async with speech_service(engines, languages={"ja": ["ja:a"]}) as service:
        await listen(service, pieces, gap=0.05)
    assert [(phrase.text, phrase.language) for phrase in engines["ja"].phrases] == [
        ("東京へ行きます。", "ja")
    ]


@pytest.mark.parametrize("chinese_part", ["日语里说", "日本人叫他"])
@virtual
async def test_chinese_that_quotes_kana_is_still_said(chinese_part):
    _, chinese, running = two_voices()
    async with running as service:
        heard = await listen(service, f"{chinese_part}ねこ。")
    assert chinese.texts == [chinese_part] and [event.text for event in heard.of(legato.Skipped)] == [
        "ねこ。"
    ]


class Recorder(Sink):
    transport = "test"

    def __init__(self):
        self.sounded, self.waiting, self.loads = asyncio.Event(), asyncio.Event(), []

    async def send_audio(self, audio):
        self.sounded.set()

    async def send_loading(self, loading):
        self.loads.append(loading)
        self.waiting.set()


async def test_the_english_is_heard_while_the_voice_for_one_character_downloads():
    english, chinese, running = two_voices("far")
    async with running as service, await service.open(Options(), "The word for tea is 茶.") as utterance:
        delivery = asyncio.create_task(deliver(utterance, sink := Recorder()))
        await sink.sounded.wait()
        await sink.waiting.wait()
        assert (english.texts, chinese.texts) == (["The word for tea is"], [])
        chinese.arrived.set()
        assert (await delivery).reason == "complete"
    assert chinese.texts == ["茶."] and sink.loads == [Loading("zh:far", download=True), None]


async def until_loaded(service, name):
    await service._resources.voices.get(name)


async def test_a_stream_stops_waiting_and_the_download_goes_on_for_its_later_sentences():
    english, chinese, running = two_voices("far", timeouts={"voice_load": 0.01})
    async with running as service, await service.open(Options()) as utterance:
        utterance.push("你好。Hello there. Next")
        utterance.flush()
        skipped = await anext(event async for event in utterance if isinstance(event, legato.Skipped))
        chinese.arrived.set()
        await until_loaded(service, "zh:far")
        utterance.push("再见。")
        utterance.end()
        await Heard().hear(utterance)
    assert skipped.text == "你好。" and "still downloading" in skipped.reason
    assert english.texts[0].startswith("Hello") and (chinese.texts, chinese.loads) == (["再见。"], ["far"])


async def test_a_download_that_fails_after_its_streams_have_gone_is_not_started_again():
    _, chinese, running = two_voices("far", timeouts={"voice_load": 0.01})
    async with running as service:
        await listen(service, "你好。")
        chinese.failure = legato.EngineFailed("The hub refused.")
        chinese.arrived.set()
        with pytest.raises(legato.EngineFailed):
            await until_loaded(service, "zh:far")
        heard = await listen(service, "你好。")
    assert "The hub refused" in heard.error.message and chinese.loads == ["far"]


async def test_a_request_for_a_voice_that_is_still_downloading_may_be_sent_again():
    _, chinese, running = two_voices("far", timeouts={"voice_load": 0.01})
    async with running as service:
        with pytest.raises(legato.Overloaded, match=r"timeouts\.voice_load"):
            await service.open(Options(voice="zh:far"))
        chinese.arrived.set()
        await until_loaded(service, "zh:far")
        assert (await listen(service, "你好。", voice="zh:far")).duration and chinese.loads == ["far"]


def test_the_wire_message_names_no_folder():
    assert messages.loading(1, Loading("piper:/srv/voices/a.onnx", False))["voice"] == "a.onnx"
    assert messages.loading(1, None) == {"type": "loading", "id": 1, "voice": None, "download": False}
