"""Heteronyms and `<phoneme>`, in the phonemes that Piper and Kokoro get. The sentences are model-written."""

import threading

import pytest

import legato
from legato.engines import espeak
from legato.engines.kokoro.phonemes import IDS, read_english
from legato.engines.kokoro.source import VoiceSource
from legato.text.heteronyms.lexicon import HETERONYMS
from tests.support.speech import Heard


def sounds(text, voice="en-us", **options):
    words = espeak.phonemize_words(text, voice, **options)
    return ["".join(word.phonemes) for word in words]


@pytest.mark.parametrize(
    ("text", "part"),
    [
        ("Please [close] the door.", "oʊz"),
        ("[Close] your eyes.", "oʊz"),
        ("Are you [close]?", "oʊs"),
        ("We are [close] to the end.", "oʊs"),
        ("Please [record] a message.", "kˈɔː"),
        ("That is a world [record].", "ɹˈɛk"),
        ("It [records] your voice.", "kˈɔː"),
        ("Our [records] show a payment.", "ɹˈɛk"),
        ("Send me your [resume].", "mˌeɪ"),
        ("Let's [resume] the lesson.", "zˈuːm"),
        ("I have [read] it.", "ɛd"),
        ("Yesterday she [read] a book.", "ɛd"),
        ("Can you [read] it?", "iːd"),
        ("Where do you [live]?", "ɪv"),
        ("Talk to a [live] agent.", "aɪv"),
        ("It saved many [lives].", "aɪv"),
        ("The old [lead] pipes leak.", "ɛd"),
        ("You [lead] the team.", "iːd"),
        ("Please [wind] the clock.", "aɪnd"),
        ("The [wind] is cold.", "wˈɪnd"),
        ("A [tear] rolled down.", "ɪɹ"),
        ("[Tear] it up.", "ɛɹ"),
        ("[Excuse] me.", "uːz"),
        ("Buy fresh [produce].", "oʊd"),
        ("She is a [graduate] student.", "ət"),
        ("Delete the [duplicate].", "ət"),
        ("Please [present] your ticket.", "zˈɛnt"),
    ],
)
def test_a_heteronym_is_settled_by_the_word_after_it_at_the_latest(text, part):
    index = next(n for n, word in enumerate(text.split()) if "[" in word)
    words = text.replace("[", "").replace("]", "").split()
    assert part in sounds(" ".join(words))[index]
    assert part in sounds(" ".join(words[: index + 2]))[index]


def test_marks_and_compounds_are_kept():
    assert sounds("Your resume, please.")[1] == "ɹˈɛzəmˌeɪ, "
    assert "ɹˈaɪ" in sounds("your resume-writer")[1]


def test_british_voices_get_british_sounds():
    assert sounds("Please close the door", "en")[1] == "klˈəʊz "
    assert "klˈQz" in "".join(token.symbol for token in read_english("Please close the door", british=True))


def test_the_models_have_every_sound_of_the_lexicon():
    assert {sound for entry in HETERONYMS.values() for sound in entry.noun + entry.verb} <= IDS.keys()


@pytest.mark.parametrize(
    ("span", "ipa", "expected"),
    [
        ((4, 7), "ˈgri.nɪʧ", ["ɡɹˈinɪtʃ ", None]),
        ((4, 12), "nu ˈjɔrk", ["nu ", "jˈɔɹk, "]),
        ((4, 12), "nujɔk", ["nujɔk ", ", "]),
        ((4, 7), "ʘa", [None, None]),
    ],
)
def test_given_ipa_replaces_its_words_if_the_voice_has_its_sounds(span, ipa, expected):
    usual = sounds("See New York, now.")
    said = sounds("See New York, now.", ipa=[(span, ipa)], known=IDS)
    assert said == [usual[0], expected[0] or usual[1], expected[1] or usual[2], usual[3]]


def test_piper_obeys_a_phoneme_that_comes_late_in_live_text():
    def tokens():
        yield "That one is a very nice "
        speaking.wait(30)
        yield '<phoneme ph="bəˈbɑm">cat</phoneme>.'

    speaking, events = threading.Event(), []
    with legato.Speaker() as speaker:
        for event in speaker.stream(tokens(), ssml=True):
            events.append(event)
            speaking.set()
    heard = Heard(events)
    assert heard.words[-1].text == "cat"
    shapes = [viseme.name for viseme in heard.visemes if viseme.start >= heard.words[-1].start]
    assert shapes.count("PP") == 3 and "kk" not in shapes


def test_kokoro_obeys_a_phoneme_in_a_window_of_its_phrase():
    phrase = legato.Phrase("That is a nice cat.", "af_heart", ipa=(((15, 18), "ˈdoʊnʌt"),))
    tokens = VoiceSource(name="af_heart", styles=None, chinese=None).read(phrase, 8)
    assert "".join(token.symbol for token in tokens if token.word == (7, 10)) == "dˈOnʌt"
