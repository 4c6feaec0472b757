"""The state is what the committed log folds to, whatever happens to the writer."""

import asyncio
from datetime import timedelta

import pytest

from controller.model.event import Gone
from controller.model.events.lifecycle import ViewSynced
from controller.model.events.scale_up import ScaleUpDecided
from controller.model.facts.pods import Namespace
from controller.runtime.journal import Journal
from controller.runtime.system_clock import SystemClock
from controller.simulation.virtual_time import VirtualClock
from controller.state.checkpoint import FACTS_PER_PIECE, dump_state
from store.drivers import InlineDriver
from store.errors import StoreError
from store.writer import LogWriter
from tests.world import minutes


async def test_a_cancelled_append_that_committed_is_folded(tmp_path):
    async with LogWriter(tmp_path / "log.db") as log:
        journal = await Journal.restore(log, SystemClock())
        recording = asyncio.create_task(journal.record([Namespace("shop")]))
        # One turn of the loop hands the transaction to the writer's thread.
        await asyncio.sleep(0)
        recording.cancel()
        await asyncio.wait([recording])

        assert journal.state.ledger.position == log.head.seq == 1
        assert "shop" in journal.state.view.all(Namespace)


@pytest.mark.virtual_time
async def test_a_failed_append_leaves_the_state_alone(tmp_path):
    driver = InlineDriver()
    async with LogWriter(tmp_path / "log.db", driver=driver) as log:
        journal = await Journal.restore(log, VirtualClock())
        await driver.run(lambda db: db.execute("PRAGMA max_page_count=1").fetchall())
        with pytest.raises(StoreError):
            await journal.record([Namespace(f"n{number}") for number in range(5000)])
        assert journal.failure
        assert not journal.state.view.all(Namespace)

        await driver.run(lambda db: db.execute("PRAGMA max_page_count=100000").fetchall())
        await journal.record([ViewSynced()])
        assert (journal.failure, journal.state.ledger.position) == (None, 1)


@pytest.mark.virtual_time
async def test_the_log_s_time_does_not_follow_a_clock_that_goes_back(tmp_path):
    clock = VirtualClock()
    async with LogWriter(tmp_path / "log.db", driver=InlineDriver()) as log:
        journal = await Journal.restore(log, clock)
        [first] = await journal.record([Namespace("one")])
        clock.jump(timedelta(hours=-1))
        [second] = await journal.record([Namespace("two")])
        assert second.time >= first.time


@pytest.mark.virtual_time
async def test_a_checkpoint_and_its_tail_restore_the_same_state(world, autoscaler):
    await world.add_group("a", replicas=1)
    await world.add_workload("web", replicas=3, cpu="3")
    await autoscaler.start()
    await autoscaler.until(ScaleUpDecided)
    await autoscaler.controller.journal.checkpoint()
    await world.scale_workload("web", 20)
    await autoscaler.run_for(minutes(1.2))
    await autoscaler.kill()

    async with LogWriter(autoscaler.store, driver=InlineDriver()) as log:
        restored = await Journal.restore(log, world.clock)
    assert 0 < restored.checkpointed < restored.state.ledger.position
    assert restored.state.ledger == autoscaler.state.ledger
    assert dump_state(restored.state) == dump_state(autoscaler.state)


async def test_a_checkpoint_holds_its_own_moment_though_events_are_logged_while_it_is_made():
    async with LogWriter(":memory:", driver=InlineDriver()) as log:
        journal = await Journal.restore(log, SystemClock())
        await journal.record([Namespace(f"team-{n}") for n in range(3 * FACTS_PER_PIECE)])
        expected = dump_state(journal.state)

        checkpointing = asyncio.create_task(journal.checkpoint())
        await asyncio.sleep(0)
        await journal.record([Gone("Namespace", "team-0"), Namespace("late")])
        assert not checkpointing.done()
        await checkpointing

        assert (await log.latest_checkpoint()).body == expected
        restored = await Journal.restore(log, SystemClock())
        assert dump_state(restored.state) == dump_state(journal.state)
