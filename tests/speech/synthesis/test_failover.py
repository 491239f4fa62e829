import asyncio
import itertools
import re

import pytest

import legato
from legato.speech.options import Options
from tests.support.speech import listen, speech_service, virtual
from tests.support.tone import RemoteToneEngine, ToneEngine

A, B, C = (f"This is the {word} sentence of a few." for word in ("first", "second", "third"))
TEXT = f"{A} {B} {C}"


class Flaky(RemoteToneEngine):
    """`fault(text)` gives None, "hang", "refuse", "empty", or the pieces after which the sound breaks off."""

    def __init__(self, fault, timed=False, **options):
        super().__init__(**options)
        self.fault, self.timed = fault, timed

    async def synthesize(self, phrase):
        self.phrases.append(phrase)
        fault = self.fault(phrase.text)
        await asyncio.sleep(3600 if fault == "hang" else self.latency)
        if fault == "refuse":
            raise legato.EngineFailed("The provider says: no balance.")
        if self.timed:
            words = re.finditer(r"\w+", phrase.text)
            yield [legato.WordTime(word.span(), word.start() * 0.05, word.end() * 0.05) for word in words]
        for index, piece in enumerate([] if fault == "empty" else self.pieces(phrase)):
            if index == fault:
                raise ConnectionResetError("cut")
            yield piece
            await asyncio.sleep(self.interval)


def texts(engine):
    return [phrase.text for phrase in engine.phrases]


def with_fallback(main, **settings):
    spare = RemoteToneEngine(0.1, sample_rate=16000, frequency=600)
    return spare, speech_service({"main": main, "spare": spare}, fallback=["spare:a"], **settings)


@pytest.mark.parametrize(("fault", "delay"), [("hang", 1.6), ("refuse", 0.1), ("empty", 0.1)])
@virtual
async def test_the_fallback_takes_over_and_says_each_sentence_once(fault, delay):
    _, running = with_fallback(Flaky(lambda text: fault))
    async with running as service:
        heard = await listen(service, TEXT)
    assert heard.arrivals[0][0] == pytest.approx(delay)
    assert heard.pitches() == [600] * 3
    assert [word.text for word in heard.words] == re.findall(r"\w+", TEXT)
    assert heard.underruns == [] and not heard.of(legato.Skipped)


@pytest.mark.parametrize("fault", ["hang", "refuse"])
@virtual
async def test_a_voices_failure_is_logged_with_its_stream(fault, caplog):
    _, running = with_fallback(Flaky(lambda text: fault))
    async with running as service, await service.open(Options(), A) as utterance:
        await anext(utterance)
    assert [record.stream for record in caplog.records] == [utterance.id]


@virtual
async def test_a_fallback_that_wins_keeps_the_rest_of_the_utterance_only():
    _, running = with_fallback(Flaky(lambda text: "hang" if text == B else None))
    async with running as service:
        assert (await listen(service, TEXT)).pitches() == [440, 600, 600]
        assert (await listen(service, A)).pitches() == [440]


@virtual
async def test_a_slow_first_voice_can_still_win_the_race():
    spare, running = with_fallback(RemoteToneEngine(1.55))
    async with running as service:
        heard = await listen(service, A)
    assert heard.pitches() == [440] and texts(spare) == [A]


@virtual
async def test_after_three_lost_races_streams_go_straight_to_the_fallback_until_a_probe_works():
    main = Flaky(lambda text: "hang")
    _, running = with_fallback(main)
    async with running as service:
        waits = [(await listen(service, TEXT)).arrivals[0][0] for _ in range(4)]
        assert waits == pytest.approx([1.6, 1.6, 1.6, 0.1])
        await asyncio.sleep(100)
        assert (await listen(service, A)).pitches() == [600]
        main.fault = lambda text: None
        await asyncio.sleep(35)
        assert (await listen(service, A)).pitches() == [440]


@virtual
async def test_a_break_goes_on_from_the_last_word_that_is_known():
    spare, running = with_fallback(Flaky(lambda text: 11, timed=True, interval=0.01))
    async with running as service:
        heard = await listen(service, A)
    assert texts(spare) == ["sentence of a few."]
    assert [word.text for word in heard.words] == re.findall(r"\w+", A)
    assert heard.pitches() == [440, 600]
    assert heard.largest_step < 0.06


@virtual
async def test_without_word_times_a_break_goes_on_from_the_clause_in_the_same_voice():
    second = "When all is said, and all is done, there is a good deal more to say."
    main = Flaky(lambda text: 32 if text == second else None, interval=0.1)
    async with speech_service({"main": main}, synthesis={"in_flight": 1}) as service:
        heard = await listen(service, f"{A} {second}")
    assert texts(main) == [A, second, "there is a good deal more to say."]
    assert [word.text for word in heard.words] == re.findall(r"\w+", f"{A} {second}")


@virtual
async def test_a_sentence_that_broke_before_it_was_heard_is_made_again_whole():
    faults = [5]
    main = Flaky(lambda text: faults.pop() if text == B and faults else None, interval=0.05)
    async with speech_service({"main": main}) as service:
        heard = await listen(service, TEXT)
    assert heard.lengths("speech") == pytest.approx([len(text) * 0.05 for text in (A, B, C)], abs=0.001)


@pytest.mark.parametrize("bad", [A, B, C])
@pytest.mark.parametrize(
    ("fault", "reason"), [("refuse", "no balance"), ("hang", "8 s"), ("empty", "no audio")]
)
@virtual
async def test_a_sentence_that_no_voice_can_say_is_skipped_and_the_rest_goes_on(bad, fault, reason):
    async with speech_service({"main": Flaky(lambda text: fault if text == bad else None)}) as service:
        heard = await listen(service, TEXT)
    [skipped] = heard.of(legato.Skipped)
    assert skipped.text == bad == TEXT[slice(*skipped.span)] and reason in skipped.reason
    assert len(heard.runs("speech")) == 2 and heard.error is None


@virtual
async def test_a_provider_that_trickles_for_ever_is_given_up():
    async with speech_service({"main": RemoteToneEngine(interval=7)}) as service:
        heard = await listen(service, A)
    assert "timeouts.sentence" in heard.of(legato.Skipped)[0].reason


@virtual
async def test_when_every_sentence_fails_the_whole_text_is_tried_once():
    main = Flaky(lambda text: None if text == TEXT else "refuse")
    async with speech_service({"main": main}) as service:
        heard = await listen(service, TEXT)
        assert texts(main) == [A, B, C, TEXT] and not heard.of(legato.Skipped) and heard.error is None
        main.fault = lambda text: "refuse"
        heard = await listen(service, TEXT)
    assert [skipped.text for skipped in heard.of(legato.Skipped)] == [A, B, C]
    assert heard.error.code == "engine_failed" and "no balance" in heard.error.message


@virtual
async def test_a_book_is_not_sent_to_a_provider_that_refuses_everything():
    main = Flaky(lambda text: "refuse")
    async with speech_service({"main": main}) as service:
        heard = await listen(service, f"{A} " * 10_000)
    assert heard.error and len(main.phrases) < 150


@pytest.mark.parametrize("output", [b"\0\0", "text", 3])
@virtual
async def test_an_engine_that_yields_the_wrong_thing_is_told_so(output):
    class Wrong(legato.Engine):
        def synthesize(self, phrase):
            yield output

    async with speech_service({"wrong": Wrong()}) as service:
        assert "must yield" in (await listen(service, A)).error.message


class Speaks(ToneEngine):
    def __init__(self, *languages, **options):
        super().__init__(**options)
        self.languages, self.loads = languages, []

    def load(self, voice):
        self.loads.append(voice)
        if voice == "missing":
            raise legato.EngineFailed("Install the extra.")

    def can_say(self, voice, language):
        return language in self.languages


@virtual
async def test_chinese_goes_to_the_first_voice_for_it_that_loads():
    english, chinese = Speaks("en"), Speaks("zh", "en", sample_rate=22050, frequency=600)
    languages = {"zh": ["zh:missing", "zh:b"]}
    async with speech_service({"en": english, "zh": chinese}, languages=languages) as service:
        for _ in range(2):
            heard = await listen(service, f"{A} Bluetooth 已经打开了。{B}")
            assert heard.pitches() == [440, 600, 440]
    assert chinese.loads == ["missing", "b"]
    assert (chinese.phrases[0].text, chinese.phrases[0].language) == ("Bluetooth 已经打开了。", "zh")


@virtual
async def test_text_that_no_voice_can_say_is_skipped_with_the_fix():
    english = Speaks("en")
    async with speech_service({"en": english}, languages={"zh": ["en:missing"]}) as service:
        heard = await listen(
            service, "The word 谢谢 means thank you. 请先打开 Bluetooth 再连接你的耳机。Done."
        )
        alone = await listen(service, "你好。")
    assert texts(english) == ["The word", "means thank you.", "Done."]
    skipped = heard.of(legato.Skipped)
    assert [event.text for event in skipped] == ["谢谢", "请先打开 Bluetooth 再连接你的耳机。"]
    assert "languages.zh" in skipped[0].reason and "Install the extra" in skipped[0].reason
    assert alone.of(legato.Skipped) and alone.error.code == "engine_failed"


@virtual
async def test_a_false_start_leaves_each_word_once_in_the_timeline():
    faults = iter([6])
    async with speech_service({"main": Flaky(lambda text: next(faults, None), interval=0.1)}) as service:
        heard = await listen(service, A)
    assert [word.text for word in heard.words] == re.findall(r"\w+", A)
    assert all(one.end <= other.start + 1e-6 for one, other in itertools.pairwise(heard.words))


@virtual
async def test_a_late_blank_line_lengthens_the_pause_after_the_sentence_not_the_break_in_it():
    faults = iter([6])
    engine = Flaky(lambda text: next(faults, None), timed=True, interval=0.1)
    async with speech_service({"main": engine}, pauses={"paragraph": 5}) as service:
        heard = await listen(service, [A, 1.0, "\n\n", B])
    *inside, between = heard.lengths("pause")
    assert between == pytest.approx(5, abs=0.01) and max(inside) < 0.5


@virtual
async def test_a_later_sentence_that_broke_off_is_not_made_twice_when_an_earlier_one_changes_voice():
    main = Flaky(lambda text: {A: 8, B: 1}.get(text), interval=0.1)
    spare, running = with_fallback(main)
    async with running as service:
        heard = await listen(service, TEXT)
    assert [word.text for word in heard.words] == re.findall(r"\w+", TEXT)
    assert texts(spare).count(B) == 1


class Speaking(Flaky):
    def __init__(self, languages, fault=lambda text: None, **options):
        super().__init__(fault, **options)
        self.languages = languages

    def can_say(self, voice, language):
        return language in self.languages


@virtual
async def test_after_failing_at_chinese_the_english_goes_to_the_fallback_not_to_the_chinese_voice():
    engines = {
        "main": Speaking(["en", "zh"], lambda text: "refuse", latency=0.1),
        "spare": Speaking(["en"], frequency=600, latency=0.5),
        "han": Speaking(["en", "zh"], frequency=800),
    }
    async with speech_service(engines, fallback=["spare:a"], languages={"zh": ["han:a"]}) as service:
        heard = await listen(service, f"今天的天气真的非常好。{TEXT}")
    assert heard.pitches() == [800, 600, 600, 600]


@virtual
async def test_the_last_try_does_not_give_chinese_to_an_english_voice():
    engines = {"main": Speaking(["en"]), "han": Speaking(["zh"], lambda text: "refuse")}
    async with speech_service(engines, languages={"zh": ["han:a"]}) as service:
        heard = await listen(service, "今天的天气真的非常好。")
    assert texts(engines["main"]) == [] and "no balance" in heard.error.message


@pytest.mark.parametrize(
    ("text", "skipped"),
    [
        ("Internationalization considerations 你好吗.", "你好吗."),
        ("The word for it is 你好世界朋友 you know.", "你好世界朋友"),
    ],
)
@virtual
async def test_words_beside_a_few_foreign_ones_are_still_said(text, skipped):
    async with speech_service({"main": Speaking(["en"])}, languages={"zh": []}) as service:
        heard = await listen(service, text)
    assert [event.text for event in heard.of(legato.Skipped)] == [skipped]
    assert [word.text for word in heard.words] == re.findall("[A-Za-z]+", text)


@virtual
async def test_what_is_skipped_after_the_last_try_is_the_source_as_written():
    text = f"{A}\n\n**Bold** words\tfollow here."
    faults = iter(["refuse", "refuse", 10])
    engine = Flaky(lambda _: next(faults), timed=True, interval=0.01)
    async with speech_service({"main": engine}) as service:
        heard = await listen(service, text)
    assert heard.duration and heard.of(legato.Skipped)
    assert all(event.text == text[slice(*event.span)] for event in heard.of(legato.Skipped))


@pytest.mark.parametrize("hook", ["prepare", "fingerprint_of", "can_say"])
@virtual
async def test_an_engine_whose_hook_raises_neither_hangs_nor_leaks(hook):
    engines = {"main": Speaking(["en"]), "han": Speaking(["zh"])}
    async with speech_service(engines, serving=True, languages={"zh": ["han:a"]}) as service:
        await listen(service, "你好。")
        setattr(engines["han" if hook == "can_say" else "main"], hook, lambda *_: 1 / 0)
        async with asyncio.timeout(60):
            heard = await listen(service, f"{A} 你好。")
        assert service.active == 0
    assert heard.duration if hook == "prepare" else "ZeroDivisionError" in heard.error.message


@virtual
async def test_a_list_that_is_not_word_times_is_named_as_the_engines_fault():
    class Listing(ToneEngine):
        def synthesize(self, phrase):
            yield [0.1, 0.2]

    async with speech_service({"main": Listing()}) as service:
        assert "must yield" in (await listen(service, A)).error.message


@virtual
async def test_a_mixed_sentence_is_not_given_to_a_voice_that_would_drop_half_of_it():
    engines = {
        "main": Speaking(["en", "zh"], lambda text: "refuse"),
        "spare": Speaking(["en"]),
        "han": Speaking(["zh"]),
    }
    async with speech_service(engines, fallback=["spare:a"], languages={"zh": ["han:a"]}) as service:
        heard = await listen(service, "Please say 你好 to them.")
    assert texts(engines["han"]) == [] and heard.of(legato.Skipped)
