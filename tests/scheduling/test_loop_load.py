import asyncio
import contextlib
import functools

import pytest

import legato
from legato.scheduling.loop_load import TURNS_PER_START, LoopLoad, StreamCounts
from legato.speech import service as service_module
from legato.speech.options import Options
from tests.support.speech import now, speech_service, virtual
from tests.support.tone import RemoteToneEngine


async def load_after_a_second(census, cpu):
    load = LoopLoad(lambda: census, lambda: cpu * now())
    await asyncio.sleep(1)
    return load


@pytest.mark.parametrize(
    ("census", "cpu", "share"),
    [
        pytest.param(StreamCounts(300, 300, 300), 0.6, 0.6, id="in real time"),
        pytest.param(StreamCounts(300, 300, 400), 1.0, 0.75, id="new streams fill their lead"),
        pytest.param(StreamCounts(900, 40, 40), 0.1, 0.1, id="most wait for text"),
        pytest.param(StreamCounts(3, 3, 0), 1.0, 0.0, id="busy with something else"),
        pytest.param(StreamCounts(200, 1, 90), 1.0, 0.0, id="one download takes all that is spare"),
        pytest.param(StreamCounts(200, 50, 125), 1.0, 0.4, id="a download beside listeners"),
    ],
)
@virtual
async def test_the_share_is_what_real_time_needs(census, cpu, share):
    load = await load_after_a_second(census, cpu)
    assert load.share(census.open) == pytest.approx(share)
    load.check(census.open)


@virtual
async def test_a_burst_is_judged_by_the_cost_of_those_before_it():
    load = await load_after_a_second(StreamCounts(100, 100, 100), 0.25)
    load.check(370)
    with pytest.raises(legato.Overloaded):
        load.check(380)


@virtual
async def test_one_busy_window_refuses_nobody_but_two_do():
    cpu = iter([0.0, 0.25, 1.25, 2.25])
    load = LoopLoad(lambda: StreamCounts(100, 100, 100), lambda: next(cpu))
    shares = []
    for _ in range(3):
        await asyncio.sleep(1)
        shares.append(load.share(100))
    assert shares == pytest.approx([0.25, 0.25, 1.0])


@virtual
async def test_a_full_loop_refuses_remote_streams_until_some_leave(monkeypatch):
    monkeypatch.setattr(service_module, "LoopLoad", functools.partial(LoopLoad, cpu_time=now))
    async with (
        speech_service({"far": RemoteToneEngine()}, serving=True) as service,
        contextlib.AsyncExitStack() as streams,
    ):
        crowd = [await streams.enter_async_context(await service.open(Options(), "Hi.")) for _ in range(40)]
        for stream in crowd:
            while not stream.duration:
                await anext(stream)
        await asyncio.sleep(1)
        with pytest.raises(legato.Overloaded) as refusal:
            await service.open(Options())
        assert refusal.value.retry_after > 0
        await streams.enter_async_context(await service.open(Options(), admitted=True))
        for stream in crowd[:5]:
            stream.cancel()
        await streams.enter_async_context(await service.open(Options()))
        assert service.active == 37


@virtual
async def test_a_lone_newcomer_starts_at_once_and_the_next_ones_some_turns_apart():
    load, turn, started = LoopLoad(lambda: StreamCounts(100, 0, 0)), 0, []

    async def arrive():
        await load.wait_for_turn()
        started.append(turn)

    newcomers = asyncio.gather(*(arrive() for _ in range(3)))
    while not newcomers.done():
        await asyncio.sleep(0)
        turn += 1
    assert started[0] <= 2
    assert [started[1] - started[0], started[2] - started[1]] == [TURNS_PER_START] * 2


@virtual
async def test_overdue_newcomers_start_one_in_each_turn_and_none_waits_long():
    loop, load, started = asyncio.get_running_loop(), LoopLoad(lambda: StreamCounts(100, 0, 0)), []

    async def arrive(number):
        with contextlib.suppress(legato.Overloaded):
            await load.wait_for_turn()
            started.append(number)

    newcomers = [asyncio.create_task(arrive(number)) for number in range(50)]
    await asyncio.sleep(0)
    newcomers[2].cancel()
    while not all(task.done() for task in newcomers):
        loop.now += 0.14  # What each turn of a busy loop takes.
        await asyncio.sleep(0)
    assert started == [0, 1, 3, 4, 5]
    assert now() < 1.5
    await arrive("later")
    assert started[-1] == "later"
