"""A server that goes away, hangs, or loses a reply."""

import asyncio
from contextlib import AsyncExitStack

import pytest

from controller.model.facts.pods import Namespace
from controller.runtime.journal import Journal
from controller.runtime.records import to_entry
from controller.runtime.system_clock import SystemClock
from store.errors import LogUnavailableError
from store.locations import writer_at
from store.postgres.pool import CONNECTIONS
from tests.store.logs import everything, fill, record, records
from tests.testbed.waiting import eventually

SLOW_COMMIT = """
CREATE FUNCTION wait() RETURNS trigger LANGUAGE plpgsql
AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END';
CREATE CONSTRAINT TRIGGER slow_commit AFTER INSERT ON events INITIALLY DEFERRED
FOR EACH ROW EXECUTE FUNCTION wait();
"""


async def test_work_resumes_after_a_crash_of_the_server(postgres, place):
    async with place.writer() as writer:
        await fill(writer, 10)
        postgres.stop()
        for call in (fill(writer, 20), place.filled(20, None)):
            with pytest.raises(LogUnavailableError, match=f"127.0.0.1:{postgres.port}"):
                await call
        with pytest.raises(LogUnavailableError), place.reader():
            pass

        postgres.start()
        await fill(writer, 20)
        assert await everything(writer) == records(1, 20)


async def test_connections_that_the_server_ended_cost_no_call(postgres, place):
    sessions = "FROM pg_stat_activity WHERE application_name = 'capstan'"
    async with place.writer() as writer:
        with place.reader() as reader:
            assert len(postgres.as_admin(f"SELECT pg_terminate_backend(pid, 9000) {sessions}")) == 2
            await fill(writer, 3)
            assert reader.head.seq == 3
    await eventually(lambda: not postgres.as_admin(f"SELECT 1 {sessions}"), "all to be closed")


async def test_many_writers_share_a_few_connections_and_none_waits_long_on_a_hung_server(
    postgres, proxy
):
    async with AsyncExitStack() as stack:
        writers = [
            await stack.enter_async_context(writer_at(proxy.url, f"fleet/c{number}"))
            for number in range(3 * CONNECTIONS + 1)
        ]
        await asyncio.gather(*(fill(writer, 5) for writer in writers))
        sessions = "SELECT 1 FROM pg_stat_activity WHERE application_name = 'capstan'"
        assert 1 < len(postgres.as_admin(sessions)) <= CONNECTIONS

        proxy.stall()
        calls = [writer.append([record(6)]) for writer in writers for _ in range(3)]
        errors = await asyncio.gather(*calls, return_exceptions=True)
        assert {type(error) for error in errors} == {LogUnavailableError}
        failures = {str(error) for error in errors}
        assert len(failures) == len(writers), "a writer's calls share one wait"
        assert any("no reply within 2 s" in text for text in failures)
        # A thread gives up when the queue does, so each may take one more call, and any one.
        tried = [text for text in failures if "no connection gets a reply" not in text]
        assert CONNECTIONS <= len(tried) <= 2 * CONNECTIONS

        proxy.resume()
        for writer in writers:
            await fill(writer, 8)
            assert await everything(writer) == records(1, 8)


async def lose_the_reply(place, proxy, call, *, commits):
    """Returns the call's task, whose transaction has ended without its knowing."""
    place.execute(SLOW_COMMIT)
    with place.connect() as db:
        db.execute("SELECT pg_advisory_xact_lock(1)")
        task = asyncio.create_task(call)
        waiting = "SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
        (pid,) = await eventually(lambda: db.execute(waiting).fetchone(), "the commit")
        proxy.stall_replies()
        if not commits:
            db.execute("SELECT pg_terminate_backend(%s, 9000)", [pid])
    place.execute("SELECT FROM log FOR UPDATE")
    return task


@pytest.mark.parametrize("commits", [True, False])
async def test_an_append_whose_reply_was_lost_asks_what_became_of_it(place, proxy, commits):
    async with writer_at(proxy.url, place.cluster) as writer:
        append = await lose_the_reply(place, proxy, fill(writer, 3), commits=commits)
        proxy.cut()
        proxy.resume()
        await asyncio.wait([append])

        assert (append.exception() is None, writer.in_doubt) == (commits, False)
        assert writer.head.seq == 3 * commits
        await fill(writer, 5)
        assert await everything(writer) == records(1, 5)


@pytest.mark.parametrize("cancelled", [False, True])
@pytest.mark.parametrize("commits", [True, False])
async def test_the_journal_agrees_with_the_log_when_the_server_left_with_the_reply(
    postgres, place, proxy, commits, cancelled
):
    lost, other = Namespace("lost"), Namespace("other")
    allow = f"ALTER DATABASE {postgres.url.rpartition('/')[2]} ALLOW_CONNECTIONS"
    async with writer_at(proxy.url, place.cluster) as writer:
        journal, heard = await Journal.restore(writer, SystemClock()), []
        journal.subscribe(heard.extend)
        recording = await lose_the_reply(place, proxy, journal.record([lost]), commits=commits)
        postgres.as_admin(f"{allow} false")
        if cancelled:
            recording.cancel()
        proxy.cut()
        proxy.resume()
        with pytest.raises(asyncio.CancelledError if cancelled else LogUnavailableError):
            await recording
        with pytest.raises(LogUnavailableError):
            await journal.record([other])
        assert (writer.in_doubt, heard, journal.failure is None) == (True, [], False)

        postgres.as_admin(f"{allow} true")
        await journal.record([other])
        [again] = await journal.record([lost])

        assert heard == [*map(to_entry, await everything(writer))]
        assert [entry.event for entry in heard] == ([lost, other] if commits else [other, lost])
        assert (again in heard, journal.failure, journal.state.ledger.position) == (True, None, 2)
