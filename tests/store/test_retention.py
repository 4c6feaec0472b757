import random
from datetime import timedelta

import pytest

from store.drivers import InlineDriver
from store.errors import StoreError
from store.query import Query
from store.reader import LogReader
from store.records import Checkpoint, Retention
from store.retention import Dropped, RetentionPolicy, RetentionRun
from store.writer import LogWriter
from tests.store.logs import at, checkpoint, fill, inline_writer, records, tampering

FOREVER = timedelta(0)


def by_age(observation_minutes, decision_minutes):
    ages = (timedelta(minutes=minutes) for minutes in (observation_minutes, decision_minutes))
    return RetentionPolicy(*ages, max_bytes=0)


def by_size(max_bytes):
    return RetentionPolicy(FOREVER, FOREVER, max_bytes)


def surviving(last, observations_through, decisions_through):
    through = (observations_through, decisions_through)
    return [each for each in records(1, last) if each.seq > through[each.retention]]


async def retain(path, policy, now):
    async with inline_writer(path) as writer:
        return await writer.retain(policy, now)


async def test_old_observations_go_up_to_a_checkpoint_and_decisions_stay_longer(small_log):
    dropped = await retain(small_log, by_age(5, 35), at(100))

    assert dropped == Dropped(72, 2, 1, 80, 29, over_size=False)
    with LogReader(small_log) as reader:
        assert list(reader.read()) == surviving(100, 80, 29)
        assert reader.latest_checkpoint(80) == checkpoint(80)
        assert reader.dropped_through(Retention.OBSERVATION) == 80
        assert reader.verify().problem is None
    assert not await retain(small_log, by_age(5, 35), at(100))


async def test_nothing_goes_that_no_checkpoint_covers(path):
    async with inline_writer(path) as writer:
        await fill(writer, 100)
        dropped = await writer.retain(RetentionPolicy(*[timedelta(minutes=1)] * 2, 1), at(9999))
    assert (bool(dropped), dropped.over_size) == (False, True)


async def test_a_log_goes_on_after_all_its_events_have_expired(small_log):
    async with inline_writer(small_log) as writer:
        await writer.save_checkpoint(checkpoint(100))
        await writer.retain(by_age(1, 1), at(9999))
    async with inline_writer(small_log) as writer:
        await fill(writer, 120)
    with LogReader(small_log) as reader:
        assert list(reader.read()) == records(101, 120)
        assert reader.verify().problem is None


@pytest.mark.parametrize(
    ("statement", "seq"),
    [("DELETE FROM events WHERE seq = 30", 40), ("DELETE FROM checkpoints", 80)],
)
async def test_what_retention_kept_cannot_vanish_unnoticed(small_log, statement, seq):
    await retain(small_log, by_age(5, 0), at(100))
    with tampering(small_log) as db:
        db.execute(statement)
    with LogReader(small_log) as reader:
        assert reader.verify().problem.seq == seq


async def test_a_size_limit_shrinks_the_file_and_spares_decisions(large_log):
    limit = large_log.stat().st_size * 3 // 4
    dropped = await retain(large_log, by_size(limit), at(0))

    assert large_log.stat().st_size <= limit
    assert (dropped.decisions, dropped.over_size) == (0, False)
    with LogReader(large_log) as reader:
        kept = surviving(reader.head.seq, dropped.observations_through, 0)
        assert list(reader.query(Query(subjects=["pod/"]))) == kept
        assert reader.verify().problem is None


async def test_the_file_stays_bounded_under_churn_even_when_decisions_fill_it(path):
    limit, decisions = 2**20, 0
    async with inline_writer(path) as writer:
        for _ in range(16):
            await fill(writer, writer.head.seq + 4000, checkpoint_every=4000)
            dropped = await writer.retain(by_size(limit), at(0))
            decisions += dropped.decisions
            assert writer.size_bytes <= limit
    assert decisions > 0
    with LogReader(path) as reader:
        assert "pod/team-1/web-0" not in reader.subjects()
        assert next(reader.read(), None) is not None
        assert reader.verify().problem is None


async def test_decisions_are_not_sacrificed_to_a_limit_that_cannot_be_met(small_log):
    async with inline_writer(small_log) as writer:
        await writer.save_checkpoint(Checkpoint(100, at(100), random.Random(0).randbytes(300_000)))
        dropped = await writer.retain(by_size(200_000), at(100))
    assert (dropped.decisions, dropped.over_size) == (0, True)


async def test_older_checkpoints_are_kept_further_apart(path):
    async with inline_writer(path) as writer:
        await fill(writer, 5760, checkpoint_every=30)  # Two days, one each quarter of an hour.
        await writer.retain(by_size(0), at(5760))
    with LogReader(path) as reader:
        hours = [(each.time - at(0)) / timedelta(hours=1) for each in reader.checkpoints()]
    assert hours == [0.25, 6, 12, 18, *range(24, 48), 47.25, 47.5, 47.75, 48]


async def test_retention_that_is_cut_short_leaves_a_sound_log_and_is_finished_later(large_log):
    driver, policy = InlineDriver(), by_age(1000, 0)
    async with LogWriter(large_log, driver=driver) as writer:
        run, last = RetentionRun(policy, writer.head.time), writer.head.seq
        for _ in range(2):
            assert await driver.run(run.step) is None
    with LogReader(large_log) as reader:
        assert list(reader.read()) == surviving(last, 14_000, 0)
        assert reader.verify().problem is None

    assert (await retain(large_log, policy, at(last))).observations == (14_000 - 7680) * 9 // 10


async def test_a_reader_that_retention_overtakes_is_told(large_log):
    async with inline_writer(large_log) as writer:
        with LogReader(large_log) as reader:
            events = reader.read()
            next(events)
            await writer.retain(by_age(1000, 0), writer.head.time)
            with pytest.raises(StoreError, match="while they were being read"):
                list(events)
