"""Finding conversations again, who may, and being told of their ends."""

import asyncio
import json
import sqlite3
from contextlib import closing

import httpx
import pytest
from markdown_it import MarkdownIt
from standardwebhooks import Webhook

from tests.support.providers.over_http import HttpStandIn
from tests.support.talk import ScriptedChat, memory_server, virtual

KEY, OTHER_KEY = ({"Authorization": f"Bearer {key}"} for key in ("one", "two"))
KEYS = ["one", "two"]


async def exchange(server, id, text, headers=None, hang_up=False):
    async with server.call(id, headers=headers) as caller:
        await caller.send("say", text=text)
        await caller.until("done")
        await caller.until("state", state="listening")
        if hang_up:
            await caller.send("hangup")
            await caller.until("closed")


async def token(server, **body):
    response = await server.http.post("/v1/tokens", json=body, headers=KEY)
    return {"Authorization": f"Bearer {response.json()['token']}"}


def age(folder, table, column):
    with closing(sqlite3.connect(folder / "talk.db")) as database, database:
        database.execute(f"UPDATE {table} SET {column} = '2020-01-01 00:00:00.000000'")


@virtual
async def test_the_list_is_paged_newest_first_and_only_the_keys_own(tmp_path):
    async with memory_server(tmp_path, ScriptedChat("Yes."), api_keys=KEYS) as server:
        ids = [await server.create(KEY, metadata={"n": n}) for n in range(4)]
        await server.create(OTHER_KEY)
        await exchange(server, ids[3], "Is it raining?", KEY)
        first = (await server.http.get("/v1/conversations?limit=2", headers=KEY)).json()
        await server.http.delete(f"/v1/conversations/{ids[2]}", headers=KEY)
        last = (await server.http.get(f"/v1/conversations?limit=2&after={first['next']}", headers=KEY)).json()
        listed = first["conversations"] + last["conversations"]
        assert [each["id"] for each in listed] == ids[::-1] and last["next"] is None
        assert [(each["title"], each["metadata"]) for each in listed[:2]] == [
            ("Is it raining?", {"n": 3}),
            (None, {"n": 2}),
        ]
        for query in ("limit=0", "limit=101", "limit=x", "after=1-2"):
            response = await server.http.get(f"/v1/conversations?{query}", headers=KEY)
            assert (response.status_code, response.json()["error"]["param"]) == (400, query.partition("=")[0])
        assert (await server.http.get("/v1/conversations", headers=await token(server))).status_code == 403


@virtual
async def test_without_keys_only_this_machine_may_list(tmp_path):
    open_to = {"allowed_hosts": ["talk.example"], "allowed_origins": ["*"]}
    async with memory_server(tmp_path, ScriptedChat(""), server=open_to) as server:
        assert (await server.http.get("/v1/conversations")).status_code == 200
        for headers in ({"Host": "talk.example"}, {"Origin": "https://a.example"}, {"X-Real-IP": "a"}):
            assert (await server.http.get("/v1/conversations", headers=headers)).status_code == 403
    async with memory_server(tmp_path, ScriptedChat(""), server={"allow_keyless": True}) as server:
        assert (await server.http.get("/v1/conversations")).status_code == 403


@virtual
async def test_a_bound_token_reaches_its_conversation_and_nothing_else(tmp_path):
    async with memory_server(tmp_path, ScriptedChat("Yes."), api_keys=KEYS) as server:
        own, other, foreign = [await server.create(key) for key in (KEY, KEY, OTHER_KEY)]
        bound = await token(server, conversation=own)
        await exchange(server, own, "Hello", bound)
        assert len((await server.read(own, bound))["messages"]) == 2
        for method, path in (
            ("GET", f"/v1/conversations/{other}"),
            ("DELETE", f"/v1/conversations/{other}"),
            ("GET", f"/v1/conversations/{other}/transcript"),
            ("POST", "/v1/conversations"),
            ("POST", "/v1/audio/speech"),
            ("POST", "/v1/tokens"),
        ):
            assert (await server.http.request(method, path, headers=bound)).status_code == 403
        async with server.call(other, headers=bound) as caller:
            assert (await caller.until("closed"))["code"] == 1008
        for edited in (bound["Authorization"].replace(own, other), bound["Authorization"][:-33]):
            assert (await server.read(other, {"Authorization": edited}))["error"]["code"] == "unauthorized"
        for id, status in ((foreign, 404), ("", 404), (5, 400)):
            response = await server.http.post("/v1/tokens", json={"conversation": id}, headers=KEY)
            assert response.status_code == status
        refused = await server.http.post(
            "/v1/conversations", json={"metadata": {}}, headers=await token(server)
        )
        assert (refused.status_code, refused.json()["error"]["param"]) == (403, "metadata")


@virtual
async def test_what_a_key_makes_is_checked_and_limited(tmp_path):
    limits = {"conversations_per_day": 2}
    async with memory_server(tmp_path, ScriptedChat(""), api_keys=KEYS, limits=limits) as server:
        for body, status in (
            ('{"metadata": []}', 400),
            ('{"metadata": {"n": 1e999}}', 400),
            (json.dumps({"metadata": {"cv": "x" * 20_000}}), 413),
            ('{"tools": ["book"]}', 400),
            ('{"tools": [{"name": "two words"}]}', 400),
            ('{"tools": [{"name": "a"}, {"name": "a"}]}', 400),
        ):
            response = await server.http.post("/v1/conversations", content=body, headers=KEY)
            assert (response.status_code, response.json()["error"]["param"]) == (status, *json.loads(body))
        burst = await asyncio.gather(*(server.http.post("/v1/conversations", headers=KEY) for _ in range(4)))
        assert sorted(response.status_code for response in burst) == [200, 200, 429, 429]
        await server.create(OTHER_KEY)


@virtual
async def test_the_transcript_renders_what_was_said_as_text(tmp_path):
    said = "<b>2*3*4</b> [a](b) &amp; `x`\n# 标题\n12. twelve\n\n    **Assistant** (00:00:00)\n---"
    async with memory_server(tmp_path, ScriptedChat("Yes.")) as server:
        await exchange(server, id := await server.create(), said)
        response = await server.http.get(f"/v1/conversations/{id}/transcript")
    assert response.headers["content-type"] == "text/markdown; charset=utf-8" and id not in response.text
    blocks = [each.children for each in MarkdownIt().parse(response.text) if each.type == "inline"]
    assert len(blocks) == 5 and {each.type for each in blocks[2]} == {"text", "hardbreak"}
    assert " ".join(each.content for each in blocks[2]).split() == said.split()


@pytest.mark.parametrize(("rules", "status"), [({}, 200), ({"keep_days": 30}, 404)])
@virtual
async def test_old_conversations_go_only_with_keep_days(tmp_path, rules, status):
    async with memory_server(tmp_path, ScriptedChat(""), conversation=rules) as server:
        old = await server.create()
        age(tmp_path, "legato_conversations", "updated_at")
        new = await server.create()
        await asyncio.sleep(61)
        answers = [await server.http.get(f"/v1/conversations/{id}") for id in (old, new)]
        assert [answer.status_code for answer in answers] == [status, 200]


@virtual
async def test_on_end_gets_a_conversation_once_when_it_is_hung_up_or_abandoned(tmp_path, caplog):
    ended = []

    def save(conversation):
        ended.append(conversation)
        raise ValueError("a fault of the application's")

    async with memory_server(tmp_path, ScriptedChat("Yes."), functions={"on_end": save}) as server:
        hung_up, left = await server.create(metadata={"caller": "+1"}), await server.create()
        await exchange(server, left, "Hello")
        await exchange(server, hung_up, "Hello", hang_up=True)
        await asyncio.sleep(15)
        assert ended == [await server.read(hung_up)] and ended[0]["status"] == "ended"
        age(tmp_path, "legato_conversations", "updated_at")
        await asyncio.sleep(25)
        assert ended[1:] == [await server.read(left)] and "on_end failed" in caplog.text


class Receiver(HttpStandIn):
    root = "/hooks/legato/?team=1"
    status = 500

    async def answer(self, exchange):
        self.requests.append(exchange)
        await exchange.json(self.status, {})

    async def received(self, count):
        async with asyncio.timeout(60):
            while len(self.requests) < count:  # noqa: ASYNC110
                await asyncio.sleep(0.02)
        return self.requests[count - 1]


async def test_the_webhook_is_signed_and_tried_again_after_a_restart(tmp_path):
    with Receiver() as receiver:
        settings = {"data_dir": tmp_path, "conversation": {"webhook_url": receiver.base_url}}
        async with memory_server(tmp_path, ScriptedChat(""), **settings) as server:
            id = await server.create(metadata={"名": 1}, webhook_url=f"{receiver.base_url}&from=request")
            async with server.call(id) as caller:
                await caller.send("hangup")
                await caller.until("closed")
            first = await receiver.received(1)
        receiver.status, failures = httpx.codes.OK.value, len(receiver.requests)
        async with memory_server(tmp_path, ScriptedChat(""), **settings) as server:
            last, conversation = await receiver.received(failures + 1), await server.read(id)
    verifier = Webhook((tmp_path / "webhook_secret").read_text())
    event = verifier.verify(last.body, last.headers)
    assert (event["type"], event["data"]) == ("conversation.ended", conversation)
    assert (last.path, last.headers["webhook-id"]) == (Receiver.root, first.headers["webhook-id"])
    with closing(sqlite3.connect(tmp_path / "talk.db")) as database:
        assert database.execute("SELECT * FROM legato_outbox").fetchall() == []
