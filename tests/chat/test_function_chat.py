import asyncio
import threading

import pytest

from legato import EngineFailed, InvalidRequest, Settings
from legato.chat.base import ChatMessage
from legato.chat.catalog import create_chat
from tests.support.clock import run_virtual


def reply_of(function, **settings):
    return create_chat(Settings(chat=settings), function).reply([ChatMessage("user", "you")])


async def whole(function, **settings):
    return "".join([piece async for piece in reply_of(function, **settings)])


def returns(messages):
    return f"Hello {messages[-1]['content']}"


def yields(messages):
    yield from ["<think>Who?</think>", "Hello ", None, messages[-1]["content"]]


async def returns_later(messages):
    return returns(messages)


async def returns_an_iterator_later(messages):
    return yields(messages)


async def yields_later(messages):
    for piece in yields(messages):
        yield piece


class Agent:
    async def __call__(self, messages):
        return yields_later(messages)


@pytest.mark.parametrize(
    "function",
    [
        returns,
        yields,
        returns_later,
        returns_an_iterator_later,
        yields_later,
        Agent(),
        lambda m: list(yields(m)),
    ],
)
async def test_every_kind_of_function_answers(function):
    assert await whole(function) == "Hello you"


async def test_blocking_code_keeps_one_thread_of_its_own_and_is_closed_there_on_cancel():
    blocked, release, closed = threading.Event(), threading.Event(), threading.Event()
    threads, went_on = set(), []

    def function(messages):
        try:
            threads.add(threading.current_thread())
            yield "One"
            blocked.set()
            release.wait()
            yield "Two"
            went_on.append(True)
        finally:
            threads.add(threading.current_thread())
            closed.set()

    task = asyncio.create_task(whole(function))
    assert await asyncio.to_thread(blocked.wait, 10)
    task.cancel()
    await asyncio.wait([task])
    release.set()
    assert await asyncio.to_thread(closed.wait, 10)
    (thread,) = threads
    await asyncio.to_thread(thread.join, 10)
    assert not went_on and not thread.is_alive()


async def test_an_async_generator_is_closed_with_the_reply():
    closed = []

    async def function(messages):
        try:
            while True:
                yield "More "
        finally:
            closed.append(True)

    reply = reply_of(function)
    await anext(reply)
    await reply.aclose()
    assert closed


@pytest.mark.parametrize(
    "error", [ValueError("secret"), StopIteration(), SystemExit(), TimeoutError("secret")]
)
async def test_an_exception_is_logged_and_only_its_kind_reported(error, caplog):
    def function(messages):
        raise error

    with pytest.raises(EngineFailed, match=r"^The chat function raised \w+\. See the log\.$"):
        await whole(function)
    assert type(error).__name__ in caplog.text


@pytest.mark.parametrize("value", [None, 7, b"bytes", {"content": "Hi"}, [b"bytes"]])
async def test_what_is_not_text_is_named(value):
    with pytest.raises(EngineFailed, match=r"gave (NoneType|int|bytes|dict)\. Return a str"):
        await whole(lambda messages: value)


def test_what_is_not_a_function_is_refused_at_once():
    with pytest.raises(InvalidRequest, match="must be a function"):
        create_chat(Settings(), "llama3")


def test_endless_reasoning_times_out_but_a_slow_reader_does_not():
    async def ponders(messages):
        yield "<think>"
        while True:
            await asyncio.sleep(1)
            yield "hmm "

    async def scenario():
        with pytest.raises(EngineFailed, match="nothing to say for 5 s"):
            await whole(ponders, timeout=5)
        assert asyncio.get_running_loop().time() == pytest.approx(5)
        heard = ""
        async for piece in reply_of(yields_later, timeout=5):
            await asyncio.sleep(60)
            heard += piece
        assert heard == "Hello you"

    run_virtual(scenario())
