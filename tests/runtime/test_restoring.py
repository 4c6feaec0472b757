import asyncio

import pytest

from controller.model.facts.pods import Namespace
from controller.runtime.journal import Journal
from controller.simulation.virtual_time import VirtualClock
from controller.state.checkpoint import FACTS_PER_PIECE
from store.drivers import InlineDriver
from store.writer import LogWriter


@pytest.mark.virtual_time
async def test_loading_a_checkpoint_leaves_the_loop_free_for_leases(tmp_path):
    async with LogWriter(tmp_path / "log.db", driver=InlineDriver()) as log:
        journal = await Journal.restore(log, VirtualClock())
        await journal.record([Namespace(f"n{number}") for number in range(10 * FACTS_PER_PIECE)])
        await journal.checkpoint()

        restoring, turns = asyncio.create_task(Journal.restore(log, VirtualClock())), 0
        while not restoring.done():
            await asyncio.sleep(0)
            turns += 1
    assert turns > 10
    assert len(restoring.result().state.view.all(Namespace)) == 10 * FACTS_PER_PIECE
