import pytest

from legato.audio.formats import check_format, format_of, media_type
from legato.errors import InvalidRequest


@pytest.mark.parametrize(
    ("format", "rate", "param", "fix"),
    [
        ("ogg", 24000, "format", "pcm, wav, mp3, opus, webm, aac, flac, mulaw"),
        (["mp3"], 24000, "format", "pcm, wav"),
        ("pcm", 7999, "sample_rate", "8000 to 48000"),
        ("flac", 48001, "sample_rate", "8000 to 48000"),
        ("wav", 24000.0, "sample_rate", "whole number"),
        ("mp3", 20000, "sample_rate", "16000, 22050, 24000"),
        ("webm", 44100, "sample_rate", "8000, 12000, 16000, 24000, 48000"),
    ],
)
def test_a_refusal_names_the_field_and_what_is_allowed(format, rate, param, fix):
    with pytest.raises(InvalidRequest, match=fix) as refusal:
        check_format(format, rate)
    assert refusal.value.param == param


def test_a_suffix_names_the_format():
    assert [format_of(name) for name in ("a.b/c.MP3", "c.ogg", "c.ulaw")] == ["mp3", "opus", "mulaw"]
    with pytest.raises(InvalidRequest, match=r"'notes\.txt'.*\.wav, \.mp3"):
        format_of("notes.txt")


def test_raw_formats_name_an_unusual_rate():
    assert media_type("pcm", 24000) == "audio/pcm"
    assert media_type("pcm", 16000) == "audio/pcm;rate=16000"
    assert media_type("mulaw", 8000) == "audio/basic"
    assert media_type("mulaw", 16000) == "audio/PCMU;rate=16000"
