import asyncio
import sqlite3
from dataclasses import replace
from datetime import timedelta

import psycopg
import pytest
from msgspec import structs

from store.errors import LogDamagedError, RecordError, StoreError
from store.limits import MAX_BODY_BYTES
from store.records import Head
from tests.store.logs import START, at, checkpoint, everything, fill, record, records


async def test_a_reopened_log_has_its_id_events_and_checkpoint(place):
    async with place.writer() as first:
        assert (first.head, await first.latest_checkpoint()) == (Head(0, None), None)
        await fill(first, 1500, checkpoint_every=200)

    async with place.writer() as writer:
        assert (writer.log_id, writer.head) == (first.log_id, Head(1500, at(1500)))
        assert await writer.latest_checkpoint() == checkpoint(1400)
        assert await everything(writer, after=7) == records(8, 1500)
        assert [page async for page in writer.read(decision=20)] == [records(20, 21)]
        assert 1500 * 50 < writer.size_bytes < 1500 * 500


async def test_calls_take_effect_in_the_order_given(place):
    async with place.writer() as writer:
        await asyncio.gather(*(writer.append([record(seq)]) for seq in range(1, 21)))
        assert await everything(writer) == records(1, 20)


async def test_the_head_tells_the_truth_after_a_cancelled_append(place):
    async with place.writer() as writer:
        for turns in range(6):
            first = writer.head.seq + 1
            append = asyncio.create_task(writer.append(records(first, first + 50)))
            for _ in range(turns):
                await asyncio.sleep(0)
            append.cancel()
            await asyncio.wait([append])
            head = writer.head.seq
            assert await everything(writer) == records(1, head)


async def test_a_checkpoint_replaces_the_one_at_its_position(small_log):
    newer = replace(checkpoint(80), body=b"newer")
    async with small_log.writer() as writer:
        await writer.save_checkpoint(newer)
        assert await writer.latest_checkpoint() == newer


async def test_a_log_whose_tail_was_changed_is_not_continued(small_log):
    small_log.tamper("UPDATE events SET version = 9 WHERE seq = 90")
    with pytest.raises(LogDamagedError, match="event 90 was changed"):
        await small_log.writer().__aenter__()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seq": 4}, "4 cannot follow event 2"),
        ({"seq": 2}, "2 cannot follow event 2"),
        ({"time": START - timedelta(seconds=1)}, "earlier than event 2"),
        ({"time": at(3).replace(tzinfo=None)}, "no zone"),
        ({"body": bytes(MAX_BODY_BYTES + 1)}, "bytes in its body"),
        ({"subjects": ("x" * 2000,)}, "cannot be a subject"),
        ({"subjects": ("pod/\udc80",)}, "not Unicode"),
    ],
)
async def test_one_bad_record_fails_its_whole_batch(place, change, message):
    async with place.writer() as writer:
        with pytest.raises(RecordError, match=message):
            await writer.append([*records(1, 2), structs.replace(record(3), **change)])
        assert writer.head.seq == 0

        await fill(writer, 5)
        assert await everything(writer) == records(1, 5)


async def test_a_checkpoint_cannot_be_ahead_of_the_log(small_log):
    async with small_log.writer() as writer:
        with pytest.raises(RecordError, match="checkpoint at 101"):
            await writer.save_checkpoint(checkpoint(101))


async def test_a_closed_writer_says_so(place):
    async with place.writer() as writer:
        pass
    with pytest.raises(StoreError, match="not open"):
        await writer.append([record(1)])


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE events SET body = link WHERE seq = 5",
        "DELETE FROM events WHERE seq = 1",
        "INSERT INTO events SELECT 0, time, type, 1, 0, subjects, 1, trace, link, body FROM events "
        "WHERE seq = 5",
        "UPDATE names SET name = 'other' WHERE id = 1",
        "UPDATE checkpoints SET time = 0",
    ],
)
def test_the_database_refuses_changes_to_the_past(small_log, statement):
    with pytest.raises((sqlite3.Error, psycopg.Error), match="append-only"):
        small_log.execute(statement)
