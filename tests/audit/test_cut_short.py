"""A decision can end without an event of its own. Its outcome must not stay "under way"."""

import pytest

from controller.audit.story import story_of
from controller.model.events.promises import NodeArrived
from controller.model.events.removal import RemovalDecided
from controller.model.events.replacement import ReplacementDecided
from controller.model.events.scale_up import ReplicasWritten, ScaleUpDecided
from store.reader import LogReader
from tests.audit.consolidated import PRICED, overpriced

pytestmark = pytest.mark.virtual_time

DRY_RUN = "given up, because Capstan was restarted as a dry run"


def first_outcome(autoscaler, kind):
    entry = next(each for each in autoscaler.entries if isinstance(each.event, kind))
    with LogReader(autoscaler.store) as log:
        return story_of(log, entry.seq).outcome


async def test_a_dry_run_ends_a_replacement_and_a_real_restart_does_not(world, autoscaler):
    await overpriced(world)
    await autoscaler.start(consolidate=True, consolidation_cooldown="0s", **PRICED)
    await autoscaler.until(ReplicasWritten)
    await autoscaler.restart()
    assert first_outcome(autoscaler, ReplacementDecided).startswith("under way")

    await autoscaler.restart(dry_run=True)
    assert first_outcome(autoscaler, ReplacementDecided) == DRY_RUN
    assert first_outcome(autoscaler, ScaleUpDecided).startswith("under way")
    await autoscaler.until(NodeArrived)
    assert first_outcome(autoscaler, ReplacementDecided) == DRY_RUN


async def test_a_dry_run_ends_a_removal_that_cluster_api_has_not_taken_over(world, autoscaler):
    await world.add_group("idle", replicas=1)
    await autoscaler.start()
    await autoscaler.until(RemovalDecided)
    await autoscaler.restart(dry_run=True)
    assert first_outcome(autoscaler, RemovalDecided) == DRY_RUN
