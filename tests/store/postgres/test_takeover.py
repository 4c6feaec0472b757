"""Two replicas, one log."""

import asyncio
from contextlib import AsyncExitStack

import psycopg
import pytest

from store.errors import LogDeposedError, NewerLogError, StoreError
from store.locations import logs_at, writer_at
from store.postgres import schema
from store.postgres.tables import schema_of
from tests.store.contract.test_retention import by_age
from tests.store.logs import at, checkpoint, everything, fill, record, records
from tests.testbed.waiting import eventually


async def test_a_deposed_writer_can_change_nothing_and_its_successor_goes_on(place):
    async with place.writer() as old:
        await fill(old, 100, checkpoint_every=40)
        async with place.writer() as new:
            for call in (
                old.append([record(101)]),
                old.save_checkpoint(checkpoint(100)),
                old.retain(by_age(1, 1), at(9999)),
            ):
                with pytest.raises(LogDeposedError, match="taken over"):
                    await call
            await fill(new, 110)
            assert (old.head.seq, await everything(new)) == (100, records(1, 110))
        with pytest.raises(LogDeposedError):
            await old.append([record(101)])


async def test_a_takeover_between_appends_loses_none_that_was_confirmed(place):
    async def append_until_deposed(writer):
        with pytest.raises(LogDeposedError):
            while True:
                await fill(writer, writer.head.seq + 3)

    async with place.writer() as old:
        appending = asyncio.create_task(append_until_deposed(old))
        async with place.writer() as new:
            await appending
            assert new.head == old.head


async def test_a_writer_that_froze_with_the_lock_keeps_its_successor_out_only_so_long(place, proxy):
    async with writer_at(proxy.url, place.cluster) as old:
        with place.connect() as holder:
            holder.execute("SELECT FROM log FOR UPDATE")
            stuck = asyncio.create_task(old.append([record(1)]))
            waiting = "SELECT FROM pg_locks WHERE NOT granted"
            await eventually(lambda: holder.execute(waiting).rowcount, "the writer to wait")
            # It gets the lock, and the server never learns that the connection has gone.
            proxy.forget()
        async with place.writer() as new:
            await fill(new, 3)
        with pytest.raises(StoreError):
            await stuck


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO events SELECT 4, time, type, 1, 0, subjects, 1, trace, link, body "
        "FROM events WHERE seq = 3",
        "INSERT INTO checkpoints VALUES (1, 1, '', '', '')",
        "TRUNCATE events",
    ],
)
async def test_the_database_itself_refuses_all_but_the_writer(place, statement):
    await place.filled(3, None)
    with pytest.raises(psycopg.Error, match="append-only"):
        place.execute(statement)


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        ("DELETE FROM events WHERE seq > 7; UPDATE log SET head_seq = 7", "ends at event 7"),
        ("DROP FUNCTION hold_log", "has been dropped"),
    ],
)
async def test_a_writer_does_not_go_on_in_a_database_that_has_lost_events(place, loss, message):
    async with place.writer() as writer:
        await fill(writer, 10)
        place.tamper(loss)
        with pytest.raises(LogDeposedError, match=message):
            await writer.append([record(11)])


async def test_clusters_and_dry_runs_depose_nobody_else(postgres):
    long = "n/" + "x" * 100
    names = [("", False), ("", True), ("a/b-c", False), ("a-b/c", False), ("a/b-c", True)]
    names += [(f"{long}1", False), (f"{long}2", False)]
    async with AsyncExitStack() as stack:
        opening = (writer_at(postgres.url, name, dry_run=dry_run) for name, dry_run in names)
        writers = [await stack.enter_async_context(each) for each in opening]
        for writer in writers:
            await writer.append([record(1)])
    with logs_at(postgres.url) as logs:
        assert logs.clusters() == [
            *("", "a-b/c", "a/b-c", "a/b-c:dry-run", "dry-run", f"{long}1", f"{long}2")
        ]


async def test_replicas_that_start_at_once_create_one_log(place):
    async def open_and_close():
        try:
            async with place.writer() as writer:
                return writer.log_id
        except LogDeposedError:
            return None

    ids = set(await asyncio.gather(*(open_and_close() for _ in range(6))))
    with place.reader() as reader:
        assert ids - {None} == {reader.log_id}


async def test_migrations_are_applied_all_or_none(place, monkeypatch):
    released = schema.migrations()
    monkeypatch.setattr(schema, "migrations", lambda: [*released, "nonsense"])
    with pytest.raises(StoreError, match="syntax error"):
        await place.filled(3, None)
    with place.connect() as db:
        found = db.execute("SELECT to_regnamespace(%s)", [schema_of(place.cluster)])
        assert found.fetchone() == (None,)

    monkeypatch.setattr(schema, "migrations", lambda: released)
    await place.filled(3, None)
    monkeypatch.setattr(schema, "migrations", lambda: [*released, "CREATE TABLE a ()", "nonsense"])
    with pytest.raises(StoreError, match="syntax error"):
        await place.filled(6, None)
    monkeypatch.setattr(schema, "migrations", lambda: [*released, "CREATE TABLE a ()"])
    await place.filled(6, None)

    monkeypatch.setattr(schema, "migrations", lambda: released)
    with pytest.raises(NewerLogError, match=f"format {len(released) + 1}"):
        await place.filled(9, None)
    with pytest.raises(NewerLogError), place.reader():
        pass
