import asyncio
from contextlib import closing

import pytest

from legato.aio import Alarm, ReusableTimeout
from tests.support.speech import now, virtual


@pytest.mark.parametrize(
    ("times", "rings"), [([1, 3], [3]), ([3, 1], [1]), ([1, None], []), ([1, None, 2], [2]), ([2, 2], [2])]
)
@virtual
async def test_an_alarm_rings_once_at_the_time_set_last(times, rings):
    heard = []
    with closing(Alarm(lambda: heard.append(now()))) as alarm:
        for time in times:
            alarm.set(time)
        await asyncio.sleep(5)
        alarm.set(6)
    await asyncio.sleep(5)
    assert heard == rings


@virtual
async def test_patience_counts_only_the_wait_that_it_guards():
    with closing(ReusableTimeout()) as timeout:
        for _ in range(3):
            with timeout.until(now() + 1):
                await asyncio.sleep(0.9)
            await asyncio.sleep(5)
        began = now()
        with pytest.raises(TimeoutError), timeout.until(began + 1):
            await asyncio.sleep(2)
    assert now() - began == pytest.approx(1)
    assert not asyncio.current_task().cancelling()


@virtual
async def test_a_cancel_that_meets_the_end_of_patience_stays_a_cancel():
    async def wait():
        with closing(ReusableTimeout()) as timeout, timeout.until(1):
            try:
                await asyncio.sleep(2)
            finally:
                task.cancel()

    task = asyncio.create_task(wait())
    await asyncio.wait([task])
    assert task.cancelled()
