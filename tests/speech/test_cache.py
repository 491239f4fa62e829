import asyncio
import multiprocessing

import numpy as np
import pytest

import legato
from legato.config.speech import CacheSettings
from legato.speech.cache import CachedPhrase, PhraseCache
from legato.speech.options import Options
from tests.support.speech import listen, speech_service, virtual
from tests.support.tone import RemoteToneEngine

GREETING = "Hello there, how can I help you today?"
OTHER = "My card number is a secret."


class Keyed(RemoteToneEngine):
    fingerprint = "model one"

    def pieces(self, phrase):
        return [[legato.WordTime((0, 5), 0.0, 0.25, (("m", 0.0, 0.25),))], *super().pieces(phrase)]


def recording(value, samples=100_000):
    return CachedPhrase(np.full(samples, value, np.int16), 24000, [])


@virtual
async def test_a_repeat_is_the_same_sound_and_timing_with_no_request():
    engine = Keyed(latency=0.2)
    async with speech_service({"tone": engine}) as service:
        first, again = [await listen(service, OTHER) for _ in range(2)]
    assert len(engine.phrases) == 1 and again.arrivals[0][0] == 0
    assert np.array_equal(first.pcm, again.pcm)
    assert [(w.text, round(w.end, 1)) for w in first.words] == [
        (w.text, round(w.end, 1)) for w in again.words
    ]


@pytest.mark.parametrize(
    "option",
    [{"voice": "tone:b"}, {"speed": 1.1}, {"seed": 1}, {"instructions": "Whisper."}, {"language": "de"}],
)
@virtual
async def test_whatever_changes_the_sound_changes_the_key(option):
    engine = Keyed()
    async with speech_service({"tone": engine}) as service:
        await listen(service, OTHER)
        await listen(service, OTHER, format="mp3", sample_rate=16000)
        assert len(engine.phrases) == 1
        await listen(service, OTHER, **option)
        engine.fingerprint = "model two"
        await listen(service, OTHER)
    assert len(engine.phrases) == 3


@virtual
async def test_cancelled_audio_is_not_kept_and_the_cache_can_be_off():
    engine = Keyed(interval=0.1)
    async with speech_service({"tone": engine}) as service:
        async with await service.open(Options(), OTHER):
            await asyncio.sleep(0.5)
        await listen(service, OTHER)
    async with speech_service({"tone": engine}, cache={"enabled": False, "phrases": [OTHER]}) as service:
        await listen(service, OTHER)
        await listen(service, OTHER)
    assert len(engine.phrases) == 4


@pytest.mark.parametrize("store_all", [False, True])
@virtual
async def test_only_the_listed_phrases_reach_the_disk_unless_all_should(tmp_path, store_all):
    settings = {"data_dir": tmp_path, "cache": {"phrases": [GREETING], "store_all": store_all}}
    asked = []
    for _ in range(2):
        engine = Keyed()
        async with speech_service({"tone": engine}, **settings) as service:
            assert (await listen(service, GREETING)).visemes[0].name == "PP"
            await listen(service, OTHER)
        asked.append([phrase.text for phrase in engine.phrases])
    assert asked == [[GREETING, OTHER], [] if store_all else [OTHER]]


@virtual
async def test_a_damaged_file_is_a_miss(tmp_path):
    settings = CacheSettings(store_all=True, memory_mb=0)
    cache = PhraseCache(settings, tmp_path)
    cache.put("key", recording(7))
    await cache.settle()
    [path] = tmp_path.iterdir()
    whole = path.read_bytes()
    assert (await cache.get(["key"])).pcm[-1] == 7
    for damaged in (b"", whole[:-2], whole[:500] + b"\xff" + whole[501:]):
        path.write_bytes(damaged)
        assert await cache.get(["key"]) is None


@virtual
async def test_memory_and_disk_are_bounded(tmp_path):
    in_memory = PhraseCache(CacheSettings(memory_mb=1), tmp_path / "unused")
    on_disk = PhraseCache(CacheSettings(store_all=True, memory_mb=0, disk_mb=1), tmp_path / "disk")
    for index in range(12):
        in_memory.put(str(index), recording(index))
        await in_memory.get(["0"])
        on_disk.put(str(index), recording(index))
        await on_disk.settle()
    assert [index for index in range(12) if str(index) in in_memory] == [0, 8, 9, 10, 11]
    assert len(list((tmp_path / "disk").iterdir())) == 5
    assert not (tmp_path / "unused").exists()


def churn(folder):
    async def run():
        cache, hits = PhraseCache(CacheSettings(store_all=True, memory_mb=0, disk_mb=0.7), folder), 0
        for index in range(150):
            cache.put(str(index % 5), recording(index % 5))
            await cache.settle()
            if found := await cache.get([str(index % 5)]):
                assert np.array_equal(found.pcm, recording(index % 5).pcm)
                hits += 1
        assert hits

    asyncio.run(run())


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_processes_can_share_a_folder(tmp_path):
    processes = [
        multiprocessing.get_context("fork").Process(target=churn, args=(tmp_path,)) for _ in range(3)
    ]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0, 0, 0]
