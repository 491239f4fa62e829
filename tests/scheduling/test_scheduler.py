import asyncio
import threading

import pytest

from legato.scheduling.order import DeadlineOrder
from legato.scheduling.scheduler import Scheduler
from tests.support.speech import virtual


def drain(order, now):
    return [order.pop(now) for _ in range(len(order))]


def test_newcomers_go_after_listeners_running_dry_and_before_all_others():
    order = DeadlineOrder()
    order.add("book", 500)
    order.add("second newcomer", 9.9, starting=True)
    order.add("comfortable", 11)
    order.add("first newcomer", 2, starting=True)
    order.add("nearly dry", 10.05)
    assert drain(order, now=10) == ["nearly dry", "first newcomer", "second newcomer", "comfortable", "book"]


@pytest.mark.parametrize(
    ("reserves", "turn", "first"),
    [([0.2], 0.005, "newcomer"), ([0.2], 0.02, 0.2), ([0.3], 0.02, "newcomer"), ([0.3] * 8, 0.02, 0.3)],
)
def test_slow_steps_and_a_long_queue_make_a_newcomer_wait_for_more_reserve(reserves, turn, first):
    order = DeadlineOrder()
    order.add("newcomer", 0, starting=True)
    for reserve in reserves:
        order.add(reserve, reserve)
    assert order.pop(0, turn) == first


@virtual
async def test_steps_run_off_the_loop_in_deadline_order_and_a_cancelled_one_never_runs():
    scheduler, ran = Scheduler(1), []

    def step(name):
        return lambda: ran.append((name, threading.current_thread() is threading.main_thread()))

    tasks = {due: asyncio.create_task(scheduler.run(step(due), due)) for due in (5, 9, 3, 4, 7)}
    await asyncio.sleep(0)
    tasks[4].cancel()
    await asyncio.wait(tasks.values())
    await scheduler.aclose()
    assert ran == [(5, False), (3, False), (7, False), (9, False)]


@virtual
async def test_an_error_reaches_the_owner_of_its_step_alone():
    scheduler = Scheduler(1)
    with pytest.raises(ZeroDivisionError):
        await scheduler.run(lambda: 1 / 0, 0)
    assert await scheduler.run(lambda: 2, 0) == 2
    await scheduler.aclose()


async def test_a_long_step_does_not_block_the_others():
    scheduler, other_ran = Scheduler(1), threading.Event()
    results = await asyncio.gather(
        scheduler.run(lambda: other_ran.wait(30), 0), scheduler.run(other_ran.set, 1)
    )
    await scheduler.aclose()
    assert results[0] is True


def test_a_step_that_gets_no_thread_fails_and_does_not_wait_for_ever():
    async def run_after_closing():
        scheduler = Scheduler(1)
        await scheduler.aclose()
        async with asyncio.timeout(30):
            return await asyncio.gather(*(scheduler.run(int, 0) for _ in range(3)), return_exceptions=True)

    assert [type(result) for result in asyncio.run(run_after_closing())] == [RuntimeError] * 3
