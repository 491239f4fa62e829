import sys

import numpy as np
import pytest

import legato
from legato.engines.catalog import create_engine
from legato.engines.kokoro.files import KokoroFiles
from legato.inference import models
from tests.support.kokoro import voices_dir
from tests.support.supertonic import write_model


def settings_with(tmp_path, **table):
    return legato.Settings(data_dir=tmp_path / "data", engines={"kokoro": table})


def engine_with(tmp_path, **table):
    return create_engine("kokoro", settings_with(tmp_path, **table))


def test_the_hubs_voices_are_the_english_and_chinese_ones_of_the_release(tmp_path):
    listed, present = (
        engine_with(tmp_path, **table).voices() for table in ({}, {"voices_dir": voices_dir()})
    )
    assert {(voice.name, voice.languages) for voice in listed} == {(v.name, v.languages) for v in present}
    assert {voice.name[0]: voice.languages for voice in listed} == {
        "a": ("en",),
        "b": ("en",),
        "z": ("zh", "en"),
    }


def test_only_chinese_voices_say_chinese(tmp_path):
    engine = engine_with(tmp_path)
    said = [[engine.can_say(voice, code) for code in ("en", "zh", "ja")] for voice in ("af_sky", "zm_yunxi")]
    assert said == [[True, False, False], [True, True, False]]


@pytest.mark.parametrize(
    ("voice", "hint"),
    [("af_hart", "Did you mean af_heart"), ("xiaoxiao", "zf_xiaoxiao"), ("../x", "Use one of")],
)
def test_an_unknown_voice_gives_the_nearest_names(tmp_path, voice, hint):
    assert not engine_with(tmp_path).installed(voice)
    with pytest.raises(legato.UnknownVoice, match=hint):
        engine_with(tmp_path).load(voice)


def test_voices_come_from_the_hub_unless_a_folder_is_named(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(models, "fetch", lambda *name: asked.append(name) or voices_dir() / "af_sky.bin")
    assert KokoroFiles(settings_with(tmp_path).engines["kokoro"]).styles("af_sky").shape == (510, 256)
    KokoroFiles(settings_with(tmp_path, voices_dir=voices_dir()).engines["kokoro"]).styles("af_sky")
    assert asked == [("onnx-community/Kokoro-82M-v1.0-ONNX", "voices/af_sky.bin")]


@pytest.mark.parametrize("data", [b"", b"<html>", np.full(256, np.nan, "<f4").tobytes()], ids=len)
def test_a_damaged_voice_file_is_named(tmp_path, data):
    (tmp_path / "mine.bin").write_bytes(data)
    with pytest.raises(legato.EngineFailed, match=r"mine\.bin is not a Kokoro voice"):
        engine_with(tmp_path, voices_dir=tmp_path).load("mine")


def test_an_empty_voices_dir_is_named(tmp_path):
    with pytest.raises(legato.EngineFailed, match="no voice files"):
        engine_with(tmp_path, voices_dir=tmp_path / "missing").load("af_heart")


def test_a_missing_damaged_or_different_model_is_named(tmp_path):
    engine = engine_with(tmp_path, model_dir=tmp_path, voices_dir=voices_dir())
    assert not engine.installed("af_heart")
    with pytest.raises(legato.EngineFailed, match=r"no model\.onnx in"):
        engine.load("af_heart")
    other = (write_model(tmp_path / "other") / "onnx" / "vocoder.onnx").read_bytes()
    for data, cause in ((b"<html>", "not a usable ONNX model"), (other, "not the export of Kokoro")):
        (tmp_path / "model.onnx").write_bytes(data)
        assert engine.installed("af_heart")
        with pytest.raises(legato.EngineFailed, match=cause):
            engine.load("af_heart")


def test_without_the_extra_chinese_gives_the_line_that_installs_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "rjieba", None)
    (tmp_path / "model.onnx").touch()
    engine = engine_with(tmp_path, model_dir=tmp_path, voices_dir=voices_dir())
    assert [engine.installed(voice) for voice in ("af_heart", "zf_xiaoxiao")] == [True, False]
    with pytest.raises(legato.EngineFailed, match="uv sync --extra kokoro"):
        engine.load("zf_xiaoxiao")
