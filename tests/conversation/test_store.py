"""The same tests on SQLite and on PostgreSQL."""

import asyncio
import contextlib
import shutil
import sqlite3
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil
import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from legato import EngineFailed, InvalidRequest, metrics
from legato.chat.base import ToolSchema
from legato.config.conversation import Persona
from legato.conversation.records import CannotResume, StoredMessage, UnknownConversation, storable
from legato.conversation.storage.database import database_url, open_database
from legato.conversation.storage.schema import VERSION_TABLE, conversations, messages, metadata
from legato.conversation.storage.store import Store
from tests.support.postgres import running_postgres
from tests.support.server import free_port

FIXTURES = Path(__file__).with_name("fixtures")
PERSONA = Persona(system="Be brief.", greeting="你好", voice="piper:x", language="zh")


@pytest.fixture(scope="module")
def postgres():
    with running_postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/new folder/talk.db"
    return request.getfixturevalue("postgres").new_database()


@contextlib.asynccontextmanager
async def opened(url, folder=Path(), **options):
    async with contextlib.aclosing(await Store.open(url, folder, **options)) as store:
        yield store


@contextlib.contextmanager
def connected(url):
    engine = open_database(database_url(url, Path()))
    with engine.begin() as connection:
        yield connection
    engine.dispose()


async def begin(store, owner="me"):
    return await store.claim((await store.create(owner, "tutor", PERSONA)).id, owner)


async def test_turns_come_back_in_order_and_as_text_from_another_store(url):
    texts = [
        "'); DROP TABLE legato_messages; --",
        "100% :name ? \\ 😀 你好",
        storable("a\0b \ud83d \ud83d\ude00"),
    ]
    entries = [
        StoredMessage("user", texts[0]),
        StoredMessage("assistant", texts[1], True),
        StoredMessage("user", texts[2]),
    ]
    async with opened(url) as store:
        made = await store.create("me", "tutor", PERSONA)
        assert await store.find(made.id, "me") == made
        claim = await store.claim(made.id, "me")
        for entry in entries:
            assert await store.append(claim, entry)
        await store.mark_greeted(claim)
        async with opened(url) as other:
            assert await other.entries(made.id) == entries
            assert await other.entries(made.id, last=2) == entries[1:]
            record = await other.find(made.id, "me")
    assert texts[2] == "a b \ufffd 😀"
    assert (record.status, record.greeted, record.message_count, record.persona) == (
        "active",
        True,
        3,
        PERSONA,
    )


async def test_a_conversation_belongs_to_its_owner(url):
    async with opened(url) as store:
        claim = await begin(store)
        for call in (store.find, store.claim, store.delete):
            for id, owner in (
                (claim.record.id, "you"),
                (claim.record.id, ""),
                ("0" * 32, "me"),
                ("\0", "me"),
            ):
                with pytest.raises(UnknownConversation):
                    await call(id, owner)
        assert await store.holders([claim.record.id]) == {claim.record.id: claim.holder}


async def test_after_a_takeover_the_old_connection_may_only_add_what_was_heard(url):
    async with opened(url) as store:
        old = await begin(store)
        id = old.record.id
        await store.append(old, StoredMessage("user", "One"))
        new = await store.claim(id, "me")
        assert not await store.append(old, StoredMessage("user", "Lost"))
        assert await store.append(old, StoredMessage("assistant", "Two", True))
        assert await store.append(new, StoredMessage("user", "Three"))
        assert not await store.append(old, StoredMessage("assistant", "Late"))
        await store.release(old, "ended")
        assert [entry.content for entry in await store.entries(id)] == ["One", "Two", "Three"]
        assert (await store.find(id, "me")).status == "active"
        await store.release(new, "ended")
        assert (await store.find(id, "me")).status == "ended"


async def test_a_holder_that_stops_renewing_leaves_the_conversation_paused(url):
    now = datetime(2030, 1, 1, tzinfo=UTC)
    async with opened(url, clock=lambda: now) as store:
        alive, dead = await begin(store), await begin(store)
        now += timedelta(seconds=20)
        await store.renew([alive])
        now += timedelta(seconds=20)
        assert [(await store.find(each.record.id, "me")).status for each in (alive, dead)] == [
            "active",
            "paused",
        ]


async def test_two_processes_write_at_once_and_lose_nothing(url):
    async with opened(url) as first, opened(url) as second:
        claim = await begin(first)
        writes = [(first, second)[n % 2].append(claim, StoredMessage("user", str(n))) for n in range(40)]
        assert all(await asyncio.gather(*writes))
        assert sorted(int(entry.content) for entry in await first.entries(claim.record.id)) == list(range(40))


async def test_delete_removes_every_row_and_no_other(url):
    async with opened(url) as store:
        gone, kept = await begin(store), await begin(store)
        for claim in (gone, kept):
            await store.append(claim, StoredMessage("user", "Hello"))
        await store.delete(gone.record.id, "me")
        assert not await store.append(gone, StoredMessage("assistant", "Too late"))
    with connected(url) as connection:
        for table in (conversations, messages):
            assert [row[0] for row in connection.execute(table.select())] == [kept.record.id]


async def test_deleted_words_leave_sqlites_private_files(tmp_path):
    def on_disk():
        return any(b"my secret" in path.read_bytes() for path in tmp_path.iterdir())

    async with opened(None, tmp_path) as store:
        claim = await begin(store)
        await store.append(claim, StoredMessage("user", "my secret " * 1000))
        assert on_disk() and not (tmp_path / "conversations.db").stat().st_mode & 0o077
        await store.delete(claim.record.id, "me")
        assert not on_disk()


def test_the_migrations_build_the_schema_that_the_code_uses(url):
    with connected(url) as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(context, metadata) == []


def test_several_processes_can_migrate_at_once(url):
    program = (
        "import sys, os; from legato.conversation.storage.database import *\n"
        "def race(): open_database(database_url(sys.argv[1], Path())).dispose()\n"
        "import multiprocessing; fork = multiprocessing.get_context('fork'); gate = fork.Barrier(4)\n"
        "racers = [fork.Process(target=lambda: (gate.wait(), race())) for _ in range(4)]\n"
        "[each.start() for each in racers]; [each.join() for each in racers]\n"
        "print([each.exitcode for each in racers])"
    )
    done = subprocess.run([sys.executable, "-c", program, url], capture_output=True, text=True)
    assert done.stdout.strip() == "[0, 0, 0, 0]", done.stderr


async def test_a_database_of_a_newer_version_is_refused_and_left_alone(url):
    with connected(url) as connection:
        connection.exec_driver_sql(f"UPDATE {VERSION_TABLE} SET version_num = '9999'")
    with pytest.raises(InvalidRequest, match="newer Legato"):
        await Store.open(url, Path())


def restore(name, url):
    """Never make these fixtures anew: they stand for the databases that users have."""
    if url.startswith("sqlite"):
        path = Path(url.removeprefix("sqlite:///"))
        path.parent.mkdir()
        shutil.copyfile(FIXTURES / f"{name}.sqlite", path)
    else:
        with psycopg.connect(url) as connection:
            connection.execute((FIXTURES / f"{name}.postgresql.sql").read_bytes())


async def test_a_database_of_the_first_format_opens_and_goes_on(url):
    restore("format-1", url)
    async with opened(url) as store:
        claim = await store.claim("0123456789abcdef0123456789abcdef", "0011223344556677")
        assert await store.append(claim, StoredMessage("user", "Go on."))
        assert await store.entries(claim.record.id) == [
            StoredMessage("assistant", "Welcome."),
            StoredMessage("user", "你好，我叫什么名字？ 😀"),
            StoredMessage("assistant", "You have not", interrupted=True),
            StoredMessage("user", "Go on."),
        ]
        first, *later = await store.entries(claim.record.id)
        assert first.created_at == datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC)
        assert await store.replace(claim, later[1:], [StoredMessage("user", "Again.")])
        assert await store.entries(claim.record.id) == [first, later[0], StoredMessage("user", "Again.")]
        assert [each.title for each in await store.newest("0011223344556677", 5)] == [later[0].content]
    assert (claim.record.metadata, claim.record.client_tools) == ({}, ())
    assert claim.record.persona == Persona(
        system="Ask one question.", greeting="Welcome.", language="en", tools=[]
    )
    assert claim.record.greeted and claim.record.created_at == datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC)


async def test_a_database_of_the_second_format_opens_and_goes_on(url):
    restore("format-2", url)
    async with opened(url) as store:
        store.outbox.targets = ["webhook"]
        (report,) = await store.outbox.take(9, timedelta(seconds=1))
        claim = await store.claim(report.conversation_id, report.owner)
        assert await store.append(
            claim, late := StoredMessage("tool_result", "Shown", False, "call_2", "show")
        )
        entries = await store.entries(claim.record.id)
    assert entries == [
        StoredMessage("user", "订一个包间 😀"),
        StoredMessage("tool_call", '{"guests": 2}', call_id="call_1", tool="book"),
        StoredMessage("tool_call", "{}", call_id="call_2", tool="show"),
        StoredMessage("tool_result", "Table 7", call_id="call_1", tool="book"),
        StoredMessage("assistant", "订好", interrupted=True),
        late,
    ]
    assert entries[1].round == entries[2].round and (report.status, claim.was_ended) == ("ended", True)
    assert claim.record.persona == Persona(
        system="Take bookings.",
        language="zh",
        vocabulary=["包间"],
        end_of_turn=0.8,
        submit_only=True,
        tools=["book"],
    )
    assert claim.record.metadata == {"phone": "+1 555 0100"}
    assert claim.record.client_tools == (ToolSchema("show", "Show a page.", {"type": "object"}),)


async def test_a_connection_that_postgresql_dropped_is_replaced(postgres):
    url = postgres.new_database()
    async with opened(url) as store:
        claim = await begin(store)
        with postgres.connect() as admin:
            query = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s"
            assert admin.execute(query, [url.rpartition("/")[2]]).fetchall()
        assert await store.append(claim, StoredMessage("user", "Still there?"))


async def test_a_failed_write_says_nothing_of_the_text(tmp_path, caplog):
    async with opened(None, tmp_path) as store:
        claim = await begin(store)
        with contextlib.closing(sqlite3.connect(tmp_path / "conversations.db")) as other:
            other.execute("DROP TABLE legato_messages")
        with pytest.raises(EngineFailed, match="database failed"):
            await store.append(claim, StoredMessage("user", "my secret"))
        assert (await store.find(claim.record.id, "me")).message_count == 0
    assert "legato_messages" in caplog.text and "my secret" not in caplog.text


@pytest.mark.parametrize(
    "setting", ["nonsense", "mysql://u:hunter2@127.0.0.1/x", "postgresql://u:hunter2@127.0.0.1:port/x"]
)
async def test_a_bad_url_names_the_setting(setting, tmp_path):
    with pytest.raises(InvalidRequest, match="Bad setting database_url"):
        await Store.open(setting, tmp_path)


async def test_a_database_that_cannot_be_opened_is_one_line_without_the_password(tmp_path):
    (tmp_path / "conversations.db").write_text("not a database, and not to be lost " * 50)
    for setting in (None, f"postgres://u:hunter2@127.0.0.1:{free_port()}/x"):
        with pytest.raises(EngineFailed, match="Cannot open the database") as raised:
            await Store.open(setting, tmp_path)
        assert "hunter2" not in str(raised.value) and "\n" not in str(raised.value)
    assert (tmp_path / "conversations.db").read_text().startswith("not a database")


async def test_calls_results_metadata_and_client_tools_come_back(url):
    tool = ToolSchema("show", "Show a page.", {"type": "object", "properties": {"页": {"type": "integer"}}})
    entries = [
        StoredMessage("tool_call", '{"页": 1}', call_id="c1", tool="show"),
        StoredMessage("tool_result", "Shown", call_id="c1", tool="show"),
    ]
    async with opened(url) as store:
        made = await store.create("me", "tutor", PERSONA, {"caller": "\0 😀", "n": [1, None]}, [tool])
        assert await store.find(made.id, "me") == made
        assert await store.replace(await store.claim(made.id, "me"), [], entries)
        assert await store.entries(made.id) == entries
        assert (await store.claim(made.id, "me")).characters == 13


async def test_a_repeated_write_changes_its_message_in_place(url):
    reply, question = StoredMessage("assistant", "Let me look."), StoredMessage("user", "Well?")
    async with opened(url) as store:
        claim = await begin(store)
        for entry in (reply, reply, question, cut := replace(reply, content="Let", interrupted=True)):
            assert await store.append(claim, entry)
        assert await store.entries(claim.record.id) == [cut, question]


async def test_only_the_holder_replaces_turns_or_stores_a_call_but_a_result_is_always_stored(url):
    half, reply = StoredMessage("user", "A table"), StoredMessage("assistant", "For", True)
    whole = StoredMessage("user", "A table for two")
    result = StoredMessage("tool_result", "Booked", call_id="c1", tool="book")
    async with opened(url) as store:
        old = await begin(store)
        assert await store.replace(old, [], [half, reply])
        new = await store.claim(old.record.id, "me")
        assert not await store.replace(old, [half, reply], [StoredMessage("user", "Lost")])
        assert not await store.append(old, StoredMessage("tool_call", "{}", call_id="c2", tool="book"))
        for _ in range(2):
            assert await store.replace(new, [half, reply], [whole])
        assert await store.append(old, result)
        assert not await store.append(old, StoredMessage("assistant", "Late"))
        assert await store.entries(old.record.id) == [whole, result]


async def test_a_client_resumes_only_if_no_other_has_connected_since(url):
    async with opened(url) as store:
        id = (await store.create("me", "tutor", PERSONA)).id
        await store.claim(id, "me", "first")
        await store.claim(id, "me", "first", resume=True)
        await store.release(await store.claim(id, "me"), "paused")
        with pytest.raises(CannotResume):
            await store.claim(id, "me", "first", resume=True)
        assert (await store.find(id, "me")).status == "paused"


async def test_pages_miss_and_repeat_nothing_even_when_times_are_equal(url):
    times = (datetime(2030, 1, 1, tzinfo=UTC) + timedelta(microseconds=n // 3) for n in range(99))
    async with opened(url, clock=lambda: next(times)) as store:
        made = [await store.create("me", "tutor", PERSONA) for _ in range(8)]
        await store.create("you", "tutor", PERSONA)
        seen, after = [], None
        while page := await store.newest("me", 2, after):
            seen += [each.record for each in page]
            after = (seen[-1].created_at, seen[-1].id)
    assert seen == sorted(made, key=lambda record: (record.created_at, record.id), reverse=True)


async def test_an_end_is_handed_to_one_process_and_old_conversations_go_once_it_is_reported(url):
    now, lease, day = datetime(2030, 1, 1, tzinfo=UTC), timedelta(seconds=60), timedelta(days=1)
    async with opened(url, clock=lambda: now) as store, opened(url, clock=lambda: now) as other:
        store.outbox.targets = other.outbox.targets = ["webhook"]
        ended, crashed = await begin(store), await begin(store)
        await store.create("me", "tutor", PERSONA)
        for _ in range(2):
            await store.release(ended, "ended")
        await store.outbox.add_abandoned(day)
        taken = await asyncio.gather(store.outbox.take(9, lease), other.outbox.take(9, lease))
        assert [(r.conversation_id, r.status) for each in taken for r in each] == [(ended.record.id, "ended")]
        now += 2 * day
        fresh = await store.create("me", "tutor", PERSONA)
        assert await store.expire(day) == 1
        await asyncio.gather(store.outbox.add_abandoned(day), other.outbox.add_abandoned(day))
        reports = await other.outbox.take(9, lease)
        assert [(r.conversation_id, r.status, r.attempts) for r in reports] == [
            (ended.record.id, "ended", 2),
            (crashed.record.id, "paused", 1),
        ]
        for report in reports:
            await other.outbox.remove(report)
        assert await store.expire(day) == 2
        assert [each.record for each in await store.newest("me", 9)] == [fresh]


async def test_a_delete_beside_a_reader_does_not_wait_and_is_erased_when_the_reader_ends(tmp_path):
    def on_disk():
        # In another process, since closing a file would drop this one's locks on it.
        return subprocess.run(["grep", "-rq", "my secret", tmp_path]).returncode == 0

    async with opened(None, tmp_path) as store:
        claim = await begin(store)
        await store.append(claim, StoredMessage("user", "my secret " * 1000))
        with contextlib.closing(sqlite3.connect(tmp_path / "conversations.db")) as backup:
            backup.execute("BEGIN")
            backup.execute("SELECT * FROM legato_messages").fetchall()
            await store.delete(claim.record.id, "me")
            # Waiting for the reader would have ended in a time-out.
            assert on_disk() and not store.transactions.failing
        await store.transactions.check()
        assert not on_disk()


async def test_a_locked_database_fails_every_caller_says_so_once_and_then_stores_the_reply(tmp_path, caplog):
    async with opened(None, tmp_path, timeout=1) as store:
        claim = await begin(store)
        entries = [StoredMessage(role, "Hello") for role in ("user", "user", "assistant")]
        with contextlib.closing(sqlite3.connect(tmp_path / "conversations.db")) as other:
            other.execute("BEGIN IMMEDIATE")
            results = await asyncio.gather(*(store.append(claim, e) for e in entries), return_exceptions=True)
            assert [type(result) for result in results] == [EngineFailed] * 3
            assert metrics.REGISTRY.get_sample_value("legato_database_failing") == 1
        await store.transactions.check()
        assert not store.transactions.failing and await store.entries(claim.record.id) == entries[2:]
        assert len(await store.newest("", 9)) == 0
    assert caplog.text.count("The database failed") == 1


async def test_a_frozen_postgresql_times_out_and_frees_its_thread(postgres):
    url = postgres.new_database()
    async with opened(url, timeout=1) as store:
        claim, entry = await begin(store), StoredMessage("user", "Still there?")
        backend = psutil.Process(
            await store.transactions.run(lambda c: c.exec_driver_sql("SELECT pg_backend_pid()").scalar())
        )
        backend.suspend()
        try:
            with pytest.raises(EngineFailed, match="database failed"):
                await store.append(claim, entry)
            assert await store.append(claim, entry)
            assert await store.entries(claim.record.id) == [entry]
            # This joins the threads, so it would hang if one still waited.
            store.transactions._threads.shutdown()
        finally:
            backend.resume()
