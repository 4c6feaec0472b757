import random
from datetime import timedelta

import pytest

from store.errors import StoreError
from store.query import LogQuery
from store.records import Checkpoint, Retention
from store.retention import Dropped, RetentionPolicy
from tests.store.logs import at, checkpoint, fill, records

FOREVER = timedelta(0)


def by_age(observation_minutes, decision_minutes):
    ages = (timedelta(minutes=minutes) for minutes in (observation_minutes, decision_minutes))
    return RetentionPolicy(*ages, max_bytes=0)


def by_size(max_bytes):
    return RetentionPolicy(FOREVER, FOREVER, max_bytes)


def surviving(last, observations_through, decisions_through):
    through = (observations_through, decisions_through)
    return [each for each in records(1, last) if each.seq > through[each.retention]]


async def retain(place, policy, now):
    async with place.writer() as writer:
        return await writer.retain(policy, now)


async def test_old_observations_go_up_to_a_checkpoint_and_decisions_stay_longer(small_log):
    dropped = await retain(small_log, by_age(5, 35), at(100))

    assert dropped == Dropped(72, 2, 1, 80, 29, over_size=False)
    with small_log.reader() as reader:
        assert list(reader.read()) == surviving(100, 80, 29)
        assert reader.latest_checkpoint(80) == checkpoint(80)
        assert reader.dropped_through(Retention.OBSERVATION) == 80
        assert reader.verify().problem is None
    assert not await retain(small_log, by_age(5, 35), at(100))


async def test_nothing_goes_that_no_checkpoint_covers(place):
    async with place.writer() as writer:
        await fill(writer, 100)
        dropped = await writer.retain(RetentionPolicy(*[timedelta(minutes=1)] * 2, 1), at(9999))
    assert (bool(dropped), dropped.over_size) == (False, True)


async def test_a_log_goes_on_after_all_its_events_have_expired(small_log):
    async with small_log.writer() as writer:
        await writer.save_checkpoint(checkpoint(100))
        await writer.retain(by_age(1, 1), at(9999))
    async with small_log.writer() as writer:
        await fill(writer, 120)
    with small_log.reader() as reader:
        assert list(reader.read()) == records(101, 120)
        assert reader.verify().problem is None


@pytest.mark.parametrize(
    ("statement", "seq"),
    [("DELETE FROM events WHERE seq = 30", 40), ("DELETE FROM checkpoints", 80)],
)
async def test_what_retention_kept_cannot_vanish_unnoticed(small_log, statement, seq):
    await retain(small_log, by_age(5, 0), at(100))
    small_log.tamper(statement)
    with small_log.reader() as reader:
        assert reader.verify().problem.seq == seq


async def test_a_size_limit_is_met_and_spares_decisions(large_log):
    async with large_log.writer() as writer:
        limit = writer.size_bytes * 3 // 4
        dropped = await writer.retain(by_size(limit), at(0))

    assert limit // 2 < writer.size_bytes <= limit
    assert (dropped.decisions, dropped.over_size) == (0, False)
    with large_log.reader() as reader:
        kept = surviving(reader.head.seq, dropped.observations_through, 0)
        assert list(reader.query(LogQuery(subjects=["pod/"]))) == kept
        assert reader.verify().problem is None


async def test_the_log_stays_bounded_under_churn_even_when_decisions_fill_it(place):
    limit, decisions = place.churn_limit_bytes, 0
    async with place.writer() as writer:
        for _ in range(16):
            await fill(writer, writer.head.seq + 4000, checkpoint_every=4000)
            dropped = await writer.retain(by_size(limit), at(0))
            decisions += dropped.decisions
            assert writer.size_bytes <= limit
    assert decisions > 0
    with place.reader() as reader:
        assert "pod/team-1/web-0" not in reader.subjects()
        assert next(reader.read(), None) is not None
        assert reader.verify().problem is None


async def test_decisions_are_not_sacrificed_to_a_limit_that_cannot_be_met(small_log):
    async with small_log.writer() as writer:
        await writer.save_checkpoint(Checkpoint(100, at(100), random.Random(0).randbytes(300_000)))
        dropped = await writer.retain(by_size(200_000), at(100))
    assert (dropped.decisions, dropped.over_size) == (0, True)


async def test_older_checkpoints_are_kept_further_apart(place):
    async with place.writer() as writer:
        await fill(writer, 5760, checkpoint_every=30)  # Two days, one each quarter of an hour.
        await writer.retain(by_size(0), at(5760))
    with place.reader() as reader:
        hours = [(each.time - at(0)) / timedelta(hours=1) for each in reader.checkpoints()]
    assert hours == [0.25, 6, 12, 18, *range(24, 48), 47.25, 47.5, 47.75, 48]


async def test_a_reader_that_retention_overtakes_is_told(large_log):
    async with large_log.writer() as writer:
        with large_log.reader() as reader:
            events = reader.read()
            next(events)
            await writer.retain(by_age(1000, 0), writer.head.time)
            with pytest.raises(StoreError, match="while they were being read"):
                list(events)
