"""A MachineDeployment with `spec.paused` still follows its replicas."""

import asyncio

import pytest

from controller.model.events.promises import PromiseBroken
from controller.model.events.removal import MachineRemoved
from controller.model.reasons.limits import Paused
from tests.acting.removal.rig import resizes, traces
from tests.planning.disruption.stories import BRISK, victims, why_kept
from tests.world import minutes

pytestmark = pytest.mark.virtual_time


async def paused_group(world, *, edit=False, **options):
    nodes = await world.add_group("a", replicas=2, **options)
    await world.add_workload("web", on=nodes, cpu="3")
    await world.pause("a", "spec")
    if edit:
        await world.start_rollout("a")
    return nodes


async def test_it_grows_and_shrinks_exactly(world, autoscaler):
    await paused_group(world)
    await autoscaler.start(**BRISK)
    await world.scale_workload("web", 4)
    await world.until_running("web", 4, within=minutes(3))
    before = set(await world.machine_names("a"))
    await world.scale_workload("web", 3)
    await autoscaler.until(MachineRemoved)
    await autoscaler.run_for(minutes(3))

    assert resizes(world) == [(2, 4), (4, 3)]
    assert set(await world.machine_names("a")) == before - set(victims(autoscaler))
    assert await traces(world) == []


async def test_half_way_it_counts_on_the_smaller_of_its_nodes(world, autoscaler):
    await world.add_group("a", replicas=3)
    await world.start_rollout("a", node_cpu="16")
    await asyncio.sleep(10)
    await world.pause("a", "spec")
    await world.add_workload("big", replicas=2, cpu="12")
    await autoscaler.start(scale_down_enabled=False)
    await autoscaler.run_for(minutes(5))

    assert resizes(world) == []


async def test_half_way_through_a_rolling_update_it_grows_and_does_not_shrink(world, autoscaler):
    nodes = await world.add_group("a", replicas=3)
    await world.start_rollout("a")
    await asyncio.sleep(10)
    await world.pause("a", "spec")
    await autoscaler.start(**BRISK)
    await autoscaler.run_for(minutes(5))
    assert why_kept(autoscaler, nodes[0]) == Paused("spec.paused")

    await world.add_workload("web", replicas=5, cpu="3")
    await world.until_running("web", 5, within=minutes(3))
    assert resizes(world) == [(3, 4)]


@pytest.mark.parametrize("strategy", ["RollingUpdate", "OnDelete"])
async def test_with_a_template_that_no_set_has_it_only_shrinks(world, autoscaler, strategy):
    await paused_group(world, edit=True, strategy=strategy)
    await autoscaler.start(**BRISK)
    await world.scale_workload("web", 3)
    await autoscaler.run_for(minutes(3))
    assert resizes(world) == []

    await world.scale_workload("web", 1)
    await autoscaler.until(MachineRemoved)
    assert (resizes(world), len(await world.machine_names("a"))) == ([(2, 1)], 1)


async def test_replicas_that_the_pause_leaves_unfilled_are_not_taken_back(world, autoscaler):
    await paused_group(world, edit=True)
    await world.scale_group("a", 3)
    await autoscaler.start()
    await autoscaler.run_for(minutes(20))

    assert (resizes(world), autoscaler.events(PromiseBroken)) == ([], [])
    assert len(await world.machine_names("a")) == 2
