"""Choosing while a group rolls out, through the real controller."""

import asyncio
import math

import pytest

from controller.model.events.removal import MachineRemoved
from controller.model.events.scale_down import TakeBackDeferred
from controller.model.events.scale_up import ScaleUpDecided
from controller.simulation.kinds import MACHINES
from tests.planning.disruption.stories import BRISK, until_machines, victims, why_kept
from tests.world import minutes, sizes

pytestmark = pytest.mark.virtual_time


async def newcomers(world, old):
    return sorted(set(await world.node_names("a")) - set(old))


async def test_an_old_node_whose_drain_is_held_is_not_removed_a_second_time(world, autoscaler):
    old = await world.add_group("a", replicas=2, minimum=1)
    await world.add_group("b", replicas=1, taints=["other=x:NoSchedule"])
    await world.add_workload("web", on=old, cpu="3")
    await world.hook(old[1], "pre-terminate")
    await world.start_rollout("a")
    await asyncio.sleep(300)
    await autoscaler.start(**BRISK)
    await autoscaler.run_for(minutes(5))
    assert why_kept(autoscaler, old[1]).code == "OnItsWayOut"
    assert await sizes(world) == {"a": 2, "b": 0}
    assert len(await world.running_pods("web")) == 2


async def test_an_empty_surge_node_is_where_the_pods_will_land(world, autoscaler):
    old = await world.add_group("a", replicas=2, minimum=1)
    await world.add_workload("web", on=old, cpu="3")
    for node in old:
        await world.hook(node, "pre-drain")
    await autoscaler.start(**BRISK)
    await world.start_rollout("a")
    await autoscaler.run_for(minutes(8))
    [surge] = await newcomers(world, old)
    assert why_kept(autoscaler, surge).code == "NewInRollout"
    assert (victims(autoscaler), await world.replicas("a")) == ([], 2)


@pytest.mark.parametrize("allowed", [True, False])
async def test_an_idle_old_node_goes_during_a_rolling_update_unless_that_is_turned_off(
    world, autoscaler, allowed
):
    *busy, idle = await world.add_group("a", replicas=3, minimum=1)
    await world.add_workload("web", on=busy, cpu="3")
    await world.start_rollout("a", boot_seconds=800)
    await autoscaler.start(**BRISK, scale_down_during_rollout=allowed)
    await autoscaler.run_for(minutes(5))
    assert set(await world.node_names("a")) == {*busy, *([] if allowed else [idle])}
    assert await world.replicas("a") == (2 if allowed else 3)
    if not allowed:
        assert why_kept(autoscaler, idle).code == "HeldDuringRollout"


async def test_a_surge_machine_that_never_boots_costs_no_healthy_one(world, autoscaler):
    old = await world.add_group("a", replicas=3, minimum=1)
    await world.add_group("b")
    await world.add_workload("web", on=old, cpu="3")
    await autoscaler.start(**BRISK)
    await world.start_rollout("a", fault="no-node")
    deferred = await autoscaler.until(TakeBackDeferred)
    assert deferred.reason.code == "BelowFloor"

    await world.scale_workload("web", 4)
    await world.until_running("web", 4)
    assert await sizes(world) == {"a": 3, "b": 1}
    assert sorted(await world.node_names("a")) == old
    assert not victims(autoscaler)


async def test_under_on_delete_a_new_node_may_go_too(world, autoscaler):
    replaced, *old = await world.add_group("a", replicas=3, minimum=1, strategy="OnDelete")
    await world.add_workload("web", on=old, cpu="3")
    await world.start_rollout("a")
    await asyncio.sleep(5)
    await world.delete(MACHINES, replaced)
    await asyncio.sleep(120)
    [new] = await newcomers(world, old)
    await autoscaler.start(**BRISK)
    await until_machines(world, "a", old)
    assert (victims(autoscaler), await world.replicas("a")) == ([new], 2)


async def updating(world, autoscaler):
    await world.until(lambda: any(m.updating for m in autoscaler.state.view.machines.values()))
    return next(m.node for m in autoscaler.state.view.machines.values() if m.updating)


async def test_a_node_that_hangs_in_an_update_in_place_is_not_an_idle_node(world, autoscaler):
    [node] = await world.add_group("a", replicas=1, max_surge=0, max_unavailable=1)
    await autoscaler.start(scale_down_unready_time="1m")
    await world.start_rollout("a", in_place_seconds=math.inf)
    assert await updating(world, autoscaler) == node
    await world.set_node_ready(node, False)
    await autoscaler.run_for(minutes(25))
    assert why_kept(autoscaler, node).waiting_for.code == "UpdatingInPlace"
    assert (await world.machine_names("a"), victims(autoscaler)) == ([node], [])


async def test_an_old_node_that_is_not_updating_may_go(world, autoscaler):
    nodes = await world.add_group("a", replicas=2, max_surge=0, max_unavailable=1)
    await autoscaler.start(**BRISK)
    await world.start_rollout("a", in_place_seconds=math.inf)
    busy = await updating(world, autoscaler)
    await autoscaler.until(MachineRemoved)
    assert await world.machine_names("a") == [busy]
    assert victims(autoscaler) == [node for node in nodes if node != busy]


@pytest.mark.parametrize(
    "rollout",
    [
        {},
        {"max_surge": 0, "max_unavailable": 1},
        {"max_surge": "50%", "max_unavailable": "50%"},
        {"max_surge": 0, "max_unavailable": 1, "shutdown_seconds": 300},
        {"max_surge": 0, "max_unavailable": 1, "in_place_seconds": 200},
        {"in_place_seconds": 200},
        {"strategy": "OnDelete"},
    ],
    ids=lambda options: ",".join(f"{key}={value}" for key, value in options.items()) or "surge",
)
async def test_a_rollout_alone_scales_nothing(world, autoscaler, rollout):
    old = await world.add_group("a", replicas=3, minimum=1, **rollout)
    await world.add_group("b")
    await world.add_workload("web", on=old, cpu="3", stop_seconds=10)
    await autoscaler.start(**BRISK)
    view = autoscaler.state.view
    [old_set] = {machine.owner for machine in view.machines.values()}
    await world.start_rollout("a")
    for node in old if "strategy" in rollout else ():
        await asyncio.sleep(100)
        await world.delete(MACHINES, node)

    def is_finished():
        machines = view.machines.values()
        return len(machines) == 3 and all(m.available and m.owner != old_set for m in machines)

    await world.until(is_finished, within=1800)
    await autoscaler.settle()
    assert not autoscaler.events(ScaleUpDecided)
    assert await sizes(world) == {"a": 3, "b": 0}
    assert len(await world.running_pods("web")) == 3
