"""A replica that waits holds the state of the leader's log, or none."""

from datetime import timedelta

import pytest

from controller.model.events.lifecycle import ViewSynced
from controller.model.facts.pods import Namespace
from controller.runtime.journal import Journal
from controller.runtime.log_tail import LogTail
from controller.runtime.system_clock import SystemClock
from controller.state.checkpoint import dump_state
from store.errors import DamageError
from store.reader import LogReader
from store.retention import RetentionPolicy
from store.verification import Verifier
from store.writer import LogWriter
from tests.store.logs import tampering


async def append(path, *names, checkpoint=False):
    async with LogWriter(path) as log:
        journal = await Journal.restore(log, SystemClock())
        await journal.record([*map(Namespace, names)])
        if checkpoint:
            await journal.checkpoint()
        return dump_state(journal.state)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "log.db"


@pytest.fixture
async def tail(path):
    await append(path, "a", "b", checkpoint=True)
    await append(path, "c")
    await (tail := LogTail(str(path))).catch_up()
    assert (tail.checkpointed, tail.head.seq) == (2, 3)
    return tail


def spoil(path, seq):
    with tampering(path) as db:
        db.execute("UPDATE events SET body = ? WHERE seq = ?", (b'{"key":"forged"}', seq))


async def test_it_folds_what_is_added(path, tail):
    leaders = await append(path, "d", "e")
    await tail.catch_up()
    assert dump_state(tail.state) == leaders


@pytest.mark.parametrize("names", ["x", "xyz", "vwxyz"])
async def test_it_starts_over_when_another_log_takes_the_place(path, tail, names):
    path.unlink()
    leaders = await append(path, *names)

    await tail.catch_up()
    assert tail.head.seq == 0
    await tail.catch_up()
    assert dump_state(tail.state) == leaders


async def test_it_folds_no_damaged_event(path, tail):
    await append(path, "d")
    spoil(path, 4)
    await tail.catch_up()
    assert tail.head.seq == 0


async def test_a_writer_checks_only_what_the_tail_has_not(path, tail):
    await append(path, "d", "e")
    spoil(path, 4)
    with LogReader(path) as log:
        Verifier(log._backend.read).check_tail(checked_through=4)
        with pytest.raises(DamageError):
            Verifier(log._backend.read).check_tail(checked_through=3)


async def test_it_does_not_fold_across_what_retention_has_dropped(path):
    async with LogWriter(path) as log:
        journal = await Journal.restore(log, SystemClock())
        await journal.record([ViewSynced()])
        await (tail := LogTail(str(path))).catch_up()
        await journal.record([Namespace("dropped")])
        await journal.checkpoint()
        policy = RetentionPolicy(timedelta(hours=1), timedelta(days=9), 0)
        await log.retain(policy, journal.now() + timedelta(days=1))
        await journal.record([Namespace("kept")])

    assert not await tail.catch_up()
    await tail.catch_up()
    assert dump_state(tail.state) == dump_state(journal.state)
