"""Files as people save them."""

import codecs
import random
from contextlib import suppress

import pytest

import legato
from legato.charsets import decode_chunks

WESTERN = "The café charged “€24.99” — she didn’t mind.\r\nGröße: 5°C, à São João.\r\n"
CHINESE = "Note: 今天我们坐高铁去了上海，花了1,280元。\n這裡有兩個蘋果。\n"


def decoded(data, size=4096, encoding=None):
    return "".join(decode_chunks((data[n : n + size] for n in range(0, len(data), size)), encoding))


def before_the_next_read(data):
    def pipe():
        yield data
        raise BlockingIOError

    text = ""
    with suppress(BlockingIOError):
        for piece in decode_chunks(pipe()):
            text += piece
    return text


@pytest.mark.parametrize("size", [4, 7, 4096])
@pytest.mark.parametrize("text", [WESTERN, CHINESE])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_with_and_without_a_byte_order_mark(encoding, text, size):
    assert decoded(text.encode(encoding), size) == text
    assert decoded(("\ufeff" + text).encode(encoding), size) == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((text, "cp1252") for text in (WESTERN, "café", "It’s", "£5", "élève", "a" * 5000 + " naïve")),
        *(
            (text, "gb18030")
            for text in ("你好", "联通", "用Python写", "A股", "Go没有", WESTERN, CHINESE * 50)
        ),
        *((text, "utf-8") for text in ("", "A", "é", "Привет", "こんにちは", "😀", "Use é or α", "и это")),
        *((text, "utf-8") for text in ("BMW’s new car", "\x1b[1mHi\x1b[0m", "a" * 300_000 + " naïve")),
        (WESTERN, "utf-32"),
        ("這裡有兩個蘋果，今天天氣很好", "big5"),
        ("こんにちは、いい天気ですね", "shift_jis"),
    ],
    ids=lambda value: ascii(value[:12]),
)
def test_short_and_doubtful_texts(text, encoding):
    assert decoded(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-8", "gb18030", "utf-16"])
def test_a_pipe_may_be_cut_inside_any_character(encoding):
    text = "今天我们坐高铁去了上海，" * 30
    for size in (1, 2, 3, 255, 256, 257, 301):
        assert decoded(text.encode(encoding), size) == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("今天天气很好。\n", "gb18030"), ("We met at the café.\n", "cp1252"), ("Hello there. ", "utf-16")],
)
def test_a_pipe_in_another_encoding_flows_too(text, encoding):
    assert before_the_next_read(text.encode(encoding)) == text


@pytest.mark.parametrize(
    "text",
    [
        "Hello there",
        "First one. Then a café opens. And so ",
        "你好",
        "It’s",
        "Hi ",
        "A café ",
        "Set λ ",
        "Привет ",
    ],
)
def test_a_pipe_of_ascii_or_utf8_is_not_waited_for(text):
    assert before_the_next_read(text.encode()) == text


@pytest.mark.parametrize(
    "data",
    [
        random.Random(0).randbytes(500),
        b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)),
        b"Hi \x81 \x8d \x90.",
    ],
    ids=["random", "png", "none"],
)
def test_what_cannot_be_told_is_refused(data):
    with pytest.raises(legato.InvalidRequest, match="--encoding"):
        decoded(data)


@pytest.mark.parametrize("ending", [b"caf\xe9 au lait", "好".encode()[:2]])
def test_a_broken_character_names_its_line(ending):
    with pytest.raises(legato.InvalidRequest, match=r"Line 3 is not valid utf-8.*--encoding"):
        decoded("你好\n世界\n".encode() + ending, size=4)


def test_a_named_encoding_overrides():
    assert decoded("Привет".encode("cp1251"), encoding="windows-1251") == "Привет"
    assert decoded(codecs.BOM_UTF8 + b"Hi", encoding="UTF8") == "Hi"
    assert decoded("\ufeffHi".encode("utf-16-be"), encoding="utf-16") == "Hi"
    with pytest.raises(legato.InvalidRequest, match="not valid ascii"):
        decoded("é".encode(), encoding="ascii")


@pytest.mark.parametrize("name", ["klingon", "", "base64", "rot13", "a\0"])
def test_a_bad_encoding_name_is_refused_before_anything_is_read(name):
    with pytest.raises(legato.InvalidRequest, match="--encoding") as error:
        decode_chunks([], name)
    assert error.value.param == "encoding"
