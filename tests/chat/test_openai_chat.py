import asyncio
from contextlib import aclosing, asynccontextmanager

import openai
import pytest

from legato import EngineFailed, InvalidRequest, Settings
from legato.chat.base import ChatMessage
from legato.chat.catalog import create_chat
from legato.net.http import HttpClient
from tests.support.chat_server import Answer, ChatServer

TEXT = "Paris is the capital of France, and its largest city."
QUESTION = [ChatMessage("system", "Be brief."), ChatMessage("user", "What is the capital?")]


@pytest.fixture
def server():
    with ChatServer(TEXT) as server:
        yield server


@asynccontextmanager
async def chat_on(server, **settings):
    async with aclosing(create_chat(Settings(chat=server.settings(**settings)))) as chat:
        await chat.start()
        yield chat


async def whole(chat, messages=QUESTION):
    return "".join([piece async for piece in chat.reply(messages)])


async def serving(server, requests):
    async with asyncio.timeout(10):
        while server.active != requests:  # noqa: ASYNC110
            await asyncio.sleep(0.01)


def test_the_stand_in_satisfies_the_sdks_own_parser(server):
    with openai.OpenAI(base_url=server.base_url, api_key=server.key) as client:
        chunks = client.chat.completions.create(model="m", messages=[{"role": "user"}], stream=True)
        assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices) == TEXT


async def test_replies_stream_over_one_connection_with_the_settings_asked_for(server):
    async with chat_on(server, max_tokens=50, temperature=0, extra_body={"enable_thinking": False}) as chat:
        assert len([piece async for piece in chat.reply(QUESTION)]) > 10
        assert await whole(chat) == TEXT
        assert not chat.demo
    assert server.connections == 1
    assert server.requests[0].body == {
        "model": "stand-in",
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": QUESTION[1].content},
        ],
        "stream": True,
        "max_tokens": 50,
        "temperature": 0,
        "enable_thinking": False,
    }


@pytest.mark.parametrize(
    "answer",
    [
        Answer([{"reasoning_content": "Hmm"}, {"content": None, "reasoning": "so"}, "Paris."]),
        Answer(["<th", "ink>Hmm, <b> so</thi", "nk>\n\nPar", "is."]),
        Answer([{"content": [{"type": "thinking", "thinking": "Hmm"}, {"type": "text", "text": "Paris."}]}]),
        Answer("Paris.", ending=("done",)),
        Answer("Paris.", ending=("finish_reason",)),
        Answer("<think>Hmm</think>Paris.", streamed=False),
    ],
)
async def test_only_the_answer_is_spoken_in_every_dialect(server, answer):
    server.script(answer)
    async with chat_on(server) as chat:
        assert await whole(chat) == "Paris."


@pytest.mark.parametrize("fault", ["drop", "broken", "limited"])
async def test_a_passing_failure_before_any_text_is_tried_again(server, fault):
    server.script(Answer(fault=fault))
    async with chat_on(server) as chat:
        assert await whole(chat) == TEXT


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("cut", "cut short"),
        ("short", "ended before"),
        ("error", "out of memory"),
        ("error_field", "the context is full"),
        ("stall", "chat.timeout"),
    ],
)
async def test_a_failure_half_way_is_an_error_and_repeats_nothing(server, fault, reason):
    server.script(Answer(fault=fault))
    heard = ""
    async with chat_on(server, timeout=1) as chat:
        with pytest.raises(EngineFailed, match=reason):
            async for piece in chat.reply(QUESTION):
                heard += piece
        assert heard and TEXT.startswith(heard)
        assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (Answer([]), "was empty"),
        (Answer([" \n"]), "was empty"),
        (Answer([{"reasoning_content": "Hmm"}], finish_reason="length"), "chat.max_tokens"),
        (Answer(["<think>Hmm"], finish_reason="length"), "chat.max_tokens"),
    ],
)
async def test_a_reply_without_words_is_a_failure(server, answer, reason):
    server.script(answer, Answer("Paris is", finish_reason="length"))
    async with chat_on(server) as chat:
        with pytest.raises(EngineFailed, match=reason):
            await whole(chat)
        assert await whole(chat) == "Paris is"


@pytest.mark.parametrize("system", [[], QUESTION[:1]])
async def test_the_user_speaks_first_and_the_model_still_knows_its_greeting(server, system):
    async with chat_on(server) as chat:
        await whole(chat, [*system, ChatMessage("assistant", "Welcome!"), QUESTION[1]])
    prompt, question = server.requests[0].messages
    assert (prompt["role"], question["role"]) == ("system", "user")
    assert prompt["content"].endswith("Welcome!") and prompt["content"].startswith("Be brief.") == bool(
        system
    )


@pytest.mark.parametrize("host", ["api.openai.com", "eu.api.openai.com", "mine.openai.azure.com"])
async def test_openai_and_azure_get_the_newer_name_of_the_token_limit(server, host, monkeypatch):
    monkeypatch.setattr(
        "legato.chat.openai.HttpClient", lambda provider, url, headers: HttpClient(provider, server.base_url)
    )
    async with chat_on(server, base_url=f"https://{host}/v1", max_tokens=50) as chat:
        await whole(chat)
    assert server.requests[0].body["max_completion_tokens"] == 50
    assert "max_tokens" not in server.requests[0].body


async def test_ollama_is_asked_to_load_its_model_by_a_request_that_outlasts_the_timeout(server, monkeypatch):
    monkeypatch.setattr("legato.chat.openai._OLLAMA_PORT", server.port)
    server.script(Answer(fault="hang"), Answer(fault="hang"))
    async with chat_on(server, timeout=0.2) as chat:
        await serving(server, 1)
        with pytest.raises(EngineFailed, match=r"chat\.timeout"):
            await whole(chat)
        await serving(server, 1)
        assert server.requests[0].body["max_tokens"] == 1
    await serving(server, 0)


async def test_a_refusal_is_one_line_without_the_key(server):
    server.script(Answer(fault="refuse"))
    async with chat_on(server) as chat:
        with pytest.raises(EngineFailed, match=r"^chat: HTTP 400: Not for the account of \[key\]$"):
            await whole(chat)


@pytest.mark.parametrize("how", ["close", "cancel"])
async def test_leaving_a_reply_stops_the_request(server, how):
    server.script(Answer(fault="stall"))
    async with chat_on(server) as chat:
        reply = chat.reply(QUESTION)
        await anext(reply)
        assert server.active == 1
        if how == "close":
            await reply.aclose()
        else:
            with pytest.raises(TimeoutError):
                async with asyncio.timeout(0.1):
                    [piece async for piece in reply]
        await serving(server, 0)


@pytest.mark.parametrize("abruptly", [False, True])
async def test_a_connection_closed_between_turns_is_replaced(server, abruptly):
    async with chat_on(server) as chat:
        await whole(chat)
        server.close_idle(abruptly=abruptly)
        assert await whole(chat) == TEXT


async def test_a_server_that_is_down_fails_the_turn_and_not_the_start():
    with ChatServer() as server:
        pass
    async with chat_on(server, model=None) as chat:
        with pytest.raises(EngineFailed, match=f"cannot connect to 127.0.0.1:{server.port}"):
            await whole(chat)


@pytest.mark.parametrize(("models", "chosen"), [(("only",), "only"), (None, "default")])
async def test_a_server_with_one_model_needs_only_its_address(server, models, chosen, monkeypatch):
    for variable in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(variable, "meant-for-openai")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Secret: meant-for-openai")
    server.models, server.key = models, None
    async with chat_on(server, model=None, base_url=server.base_url.removesuffix("/v1")) as chat:
        assert await whole(chat) == TEXT
    assert server.requests[0].body["model"] == chosen
    assert "meant-for" not in str(server.requests[0].headers)


async def test_openai_itself_is_told_which_account_to_bill(monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "org-1")
    monkeypatch.delenv("OPENAI_PROJECT_ID", raising=False)
    sent = []
    monkeypatch.setattr("legato.chat.openai.HttpClient", lambda provider, url, headers: sent.append(headers))
    create_chat(Settings(chat={"model": "some-model", "api_key": "sk-test"}))
    assert sent == [{"OpenAI-Organization": "org-1"}]


async def test_a_choice_of_models_is_named_at_start(server):
    server.models = ("llama", "qwen")
    with pytest.raises(InvalidRequest, match=r"Set chat\.model.*llama, qwen"):
        async with chat_on(server, model=None):
            pass


def test_a_missing_key_names_its_variable():
    with pytest.raises(InvalidRequest, match=r"chat\.api_key or OPENAI_API_KEY"):
        create_chat(Settings(chat={"model": "some-model"}))


async def test_a_long_history_is_bounded(server):
    history = [ChatMessage("user" if n % 2 else "assistant", f"Turn {n}. " * 20) for n in range(200)]
    async with chat_on(server, context_tokens=1024) as chat:
        await whole(chat, [QUESTION[0], *history])
    sent = server.requests[0].messages
    assert (sent[0]["content"], sent[-1]["content"]) == ("Be brief.", history[-1].content)
    assert 3 < len(sent) < 12
