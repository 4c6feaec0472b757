import asyncio
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from store import schema
from store.drivers import InlineDriver, ThreadDriver
from store.errors import LogFullError, LogLockedError
from store.reader import LogReader
from store.records import Head
from store.writer import LogWriter
from tests.store.logs import at, checkpoint, everything, fill, inline_writer, records

both_drivers = pytest.mark.parametrize("driver", [ThreadDriver, InlineDriver])


def pragma(text):
    return lambda db: db.execute(f"PRAGMA {text}").fetchone()[0]


@both_drivers
async def test_a_reopened_log_has_its_id_events_and_checkpoint(path, driver):
    async with LogWriter(path, driver=driver(), new_log_id="first") as writer:
        assert (writer.head, await writer.latest_checkpoint()) == (Head(0, None), None)
        await fill(writer, 1500, checkpoint_every=200)

    async with LogWriter(path, driver=driver(), new_log_id="second") as writer:
        assert (writer.log_id, writer.head) == ("first", Head(1500, at(1500)))
        assert await writer.latest_checkpoint() == checkpoint(1400)
        assert await everything(writer, after=7) == records(8, 1500)
        assert writer.size_bytes == path.stat().st_size
    assert list(path.parent.iterdir()) == [path]


async def test_a_log_in_memory_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with inline_writer(":memory:") as writer:
        await fill(writer, 20)
        assert await everything(writer) == records(1, 20)
        assert list(tmp_path.iterdir()) == []


async def test_commits_wait_for_the_disk(path):
    driver = ThreadDriver()
    async with LogWriter(path, driver=driver):
        assert await driver.run(pragma("synchronous")) == 2
        assert await driver.run(pragma("journal_mode")) == "wal"


async def test_a_second_writer_is_refused_under_any_name(path):
    alias = path.with_name("alias.db")
    alias.symlink_to(path)
    async with LogWriter(path) as writer:
        for name in (path, alias):
            with pytest.raises(LogLockedError, match="another controller"):
                await LogWriter(name).__aenter__()
        await fill(writer, 3)


def test_an_event_cannot_be_replaced_by_an_insert(small_log):
    with (
        closing(sqlite3.connect(small_log)) as db,
        pytest.raises(sqlite3.Error, match="append-only"),
    ):
        db.execute("INSERT OR REPLACE INTO events SELECT * FROM events WHERE seq = 5")


@both_drivers
async def test_appends_fail_on_a_full_disk_and_work_once_it_is_freed(small_log, driver):
    driver = driver()
    async with LogWriter(small_log, driver=driver) as writer:
        await driver.run(pragma("max_page_count = 1"))
        with pytest.raises(LogFullError, match="disk is full"):
            await writer.append(records(101, 1000))
        assert writer.head.seq == 100

        await driver.run(pragma("max_page_count = 100000"))
        await writer.append(records(101, 1000))
    with LogReader(small_log) as reader:
        assert list(reader.read()) == records(1, 1000)
        assert reader.verify().problem is None


async def test_a_cancelled_append_ends_with_the_head_telling_the_truth(path):
    driver, release = ThreadDriver(), threading.Event()
    async with LogWriter(path, driver=driver) as writer:
        busy = asyncio.create_task(driver.run(lambda db: release.wait()))
        append = asyncio.create_task(writer.append(records(1, 3)))
        for _ in range(3):
            await asyncio.sleep(0)
            append.cancel()
        ended_early = append.done()
        release.set()

        with pytest.raises(asyncio.CancelledError):
            await append
        assert not ended_early
        assert writer.head.seq == 3
        assert await everything(writer) == records(1, 3)
        await busy


ENDLESS_WRITER = """
import asyncio, sys
from store.writer import LogWriter
from tests.store.logs import fill

async def main():
    async with LogWriter(sys.argv[1]) as writer:
        while True:
            await fill(writer, writer.head.seq + 7)
            print(writer.head.seq, flush=True)

asyncio.run(main())
"""


async def test_another_process_is_read_while_it_writes_and_loses_nothing_when_killed(path, request):
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-c", ENDLESS_WRITER, path),
        stdout=subprocess.PIPE,
        cwd=request.config.rootpath,
    )
    try:
        for _ in range(5):
            committed = int(await process.stdout.readline())
            with LogReader(path) as reader:
                assert list(reader.read(through=committed)) == records(1, committed)
        with pytest.raises(LogLockedError):
            await LogWriter(path).__aenter__()
    finally:
        process.kill()
    committed = max([committed, *map(int, (await process.communicate())[0].split())])

    with LogReader(path) as reader:
        assert reader.head.seq >= committed
        assert (reader.warnings, reader.verify().problem) == ((), None)
    async with LogWriter(path) as writer:
        assert writer.head.seq >= committed
        assert writer.head.seq % 7 == 0


def test_a_migration_that_fails_leaves_the_format_before_it(small_log):
    scripts = [*schema.migrations(), "CREATE TABLE a (x);", "CREATE TABLE b (x); nonsense;"]
    with closing(sqlite3.connect(small_log, isolation_level=None)) as db:
        with pytest.raises(sqlite3.OperationalError):
            schema.migrate(db, scripts, log_id="unused")

        assert db.execute("PRAGMA user_version").fetchone() == (len(scripts) - 1,)
        assert db.execute("SELECT name FROM sqlite_master WHERE name < 'c'").fetchall() == [("a",)]
