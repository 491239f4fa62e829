import pytest

import legato
from legato.speech.options import Options
from legato.speech.voices.names import resolve
from tests.support.speech import listen, speech_service, virtual
from tests.support.tone import ToneEngine


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        (None, "kokoro:af_heart"),
        ("alloy", "kokoro:af_heart"),
        ("Host", "openai:nova"),
        ("nova", "piper:en_GB-cori-high"),
        ("en_US-john-medium", "piper:en_US-john-medium"),
        ("loop", "piper:loop"),
        (r"C:\voices\mine.onnx", r"piper:C:\voices\mine.onnx"),
    ],
)
def test_names(name, meant):
    aliases = {"host": "openai:nova", "nova": "en_GB-cori-high", "loop": "loop"}
    settings = legato.Settings(voice="kokoro:af_heart", aliases=aliases)
    assert str(resolve(name, settings, ["piper", "kokoro", "openai"])) == meant


def test_a_mistyped_engine_gets_the_nearest_name():
    with pytest.raises(legato.UnknownVoice, match="Did you mean kokoro"):
        resolve("kokorro:a", legato.Settings(), ["piper", "kokoro"])


class Shelf(ToneEngine):
    def __init__(self):
        super().__init__()
        self.loaded = []

    def installed(self, voice):
        return voice != "far"

    def load(self, voice):
        self.loaded.append(voice)

    def unload(self, voice):
        self.loaded.remove(voice)


@pytest.mark.parametrize(
    "voice", ["shelf:far", "shelf:../a", "shelf:/a/b", "/a/b.onnx", "cosyvoice-server:a"]
)
@virtual
async def test_a_request_names_no_path_and_starts_no_download(voice):
    engine = Shelf()
    async with speech_service({"shelf": engine}, serving=True) as service:
        with pytest.raises(legato.UnknownVoice):
            await service.open(Options(voice=voice))
    assert engine.loaded == ["a"]


@virtual
async def test_a_voice_in_the_settings_may_be_downloaded():
    async with speech_service({"shelf": Shelf()}, serving=True, aliases={"guest": "shelf:far"}) as service:
        assert (await listen(service, "Hello.", voice="guest")).duration


@virtual
async def test_the_longest_unused_voice_is_unloaded_but_never_one_in_use():
    engine = Shelf()
    async with speech_service({"shelf": engine}, serving=True, limits={"loaded_voices": 3}) as service:
        for name in "bcbd":
            await listen(service, "Hello.", voice=f"shelf:{name}")
        assert engine.loaded == ["a", "b", "d"]
        for name in "bd":
            await service.open(Options(voice=f"shelf:{name}"))
        with pytest.raises(legato.Overloaded, match="loaded_voices"):
            await service.open(Options(voice="shelf:e"))


@virtual
async def test_voices_over_the_limit_go_once_they_are_idle_and_the_fallback_goes_last():
    engine = Shelf()
    settings = {"fallback": ["shelf:spare"], "limits": {"loaded_voices": 3}}
    async with speech_service({"shelf": engine}, **settings) as service:
        for name in "bc":
            await listen(service, "Hello.", voice=f"shelf:{name}")
        assert engine.loaded == ["a", "spare", "c"]
        for utterance in [await service.open(Options(voice=f"shelf:{name}")) for name in "defg"]:
            await utterance.aclose()
        await listen(service, "Hello.", voice="shelf:h")
        assert engine.loaded == ["a", "g", "h"]
