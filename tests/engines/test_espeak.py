import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from piper.phonemize_espeak import EspeakPhonemizer

from bench.replies import REPLIES
from legato import EngineFailed
from legato.engines.espeak import PUNCTUATION, phonemize_words


def read(text, voice="en", **options):
    return [(text[slice(*span)], "".join(sounds)) for span, sounds in phonemize_words(text, voice, **options)]


def joined(text, voice="en"):
    return "".join(sounds for _, sounds in read(text, voice))


@pytest.mark.parametrize(
    ("voice", "text"),
    [
        ("en", "I went for the apple, and it was in the box."),
        ("en-us", "Well; is it 12.5 or not?"),
        ("de", "Das kostet 1234 Euro, oder nicht?"),
        ("cmn", "你好，我用 iPhone 打电话。"),
    ],
)
def test_the_phonemes_are_those_of_piper_tts(voice, text):
    (sentence,) = EspeakPhonemizer().phonemize(voice, text)
    assert joined(text, voice) == "".join(sentence)


def test_joined_words_each_get_their_part():
    words = dict(read("go for the apple, now"))
    assert (words["for"], words["the"]) == ("fə", "ðɪʲ ")
    assert dict(read("the box of a man")).items() >= {"of": "əv", "a": "ə "}.items()
    assert words["apple,"] == "ˈapəl, "


@pytest.mark.parametrize("voice", ["en", "en-us"])
def test_no_word_of_ordinary_text_is_left_without_a_vowel_or_given_two_groups(voice):
    for reply in REPLIES:
        for word, sounds in read(reply, voice):
            assert set(sounds) & set("aeiouæɐɑɒɔəɚɛɜɪʊʌᵻ"), (word, sounds)
            assert " " not in sounds.strip(), (word, sounds)


def test_a_capital_a_is_a_letter_unless_it_starts_the_sentence():
    first, _, _, second, *_ = (sounds.strip(" ˈˌ") for _, sounds in read("A good plan A is here."))
    assert (first, second) == ("ɐ", "eɪ")


def test_a_number_keeps_all_its_groups():
    assert [sounds.count(" ") for _, sounds in read("pay 1234 now")] == [1, 5, 0]


def test_each_han_character_is_a_word():
    words = read("银行行长好！", "cmn")
    assert [word for word, _ in words] == ["银", "行", "行", "长", "好！"]
    assert [sounds[0] for _, sounds in words] == ["j", "χ", "χ", "t", "χ"]


def test_a_word_that_grew_is_cut_at_the_boundary_but_keeps_its_mark():
    assert [word for word, _ in read("a well-known fact", boundary=6)] == ["a", "well-", "known", "fact"]
    assert [word for word, _ in read("a well, fact", boundary=6)] == ["a", "well,", "fact"]


def test_text_is_never_taken_for_phonemes_or_commands():
    assert "həlˈəʊ" not in joined("say [[h@l'oU]] now")
    assert joined("one \x0150S two\x00 three \ud800") == joined("one 50S two three")


@pytest.mark.parametrize("text", ["", "  ", "...", "-"])
def test_text_with_nothing_to_say_has_no_sound(text):
    assert set(joined(text)) <= PUNCTUATION


def test_eight_threads_get_what_one_does():
    jobs = [(reply, voice) for reply in REPLIES[:8] for voice in ("en", "de", "en-us", "cmn")]
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda job: read(*job), jobs))
    assert together == [read(*job) for job in jobs]


def test_a_change_of_voice_by_other_code_is_noticed():
    before = joined("a glass of water")
    EspeakPhonemizer().phonemize("en-us", "hello")
    assert joined("a glass of water") == before


def test_an_unknown_language_is_an_error_and_spoils_nothing():
    before = joined("hello")
    with pytest.raises(EngineFailed, match="no language 'nope'"):
        read("hello", "nope")
    assert joined("hello") == before


def test_a_users_own_use_of_piper_tts_does_not_garble_later_phonemes():
    code = """
import concurrent.futures, piper
from legato.engines.espeak import phonemize_words
config = piper.PiperConfig(1, 1, 22050, "en", {}, piper.PhonemeType.ESPEAK)
before = concurrent.futures.ThreadPoolExecutor().submit(phonemize_words, "The way of a man.", "en").result()
piper.PiperVoice(None, config).phonemize("Hello.")
assert phonemize_words("The way of a man.", "en") == before
"""
    # glibc then overwrites freed memory, so that any use of it shows.
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"MALLOC_PERTURB_": "165"}, check=True)
