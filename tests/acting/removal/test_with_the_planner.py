"""Removals that the planner itself decides."""

import pytest

from controller.kube.resources import NODES
from controller.model.events.removal import MachineRemoved, RemovalAbandoned, RemovalDecided
from controller.model.names import SOFT_TAINT
from controller.simulation.documents import dig
from controller.simulation.provider import BootFault
from tests.acting.removal.rig import kill_after, our_writes, resizes, traces
from tests.simulation.removal_situations import GROUP, SITUATIONS, Outcome, prepare
from tests.world import minutes

pytestmark = pytest.mark.virtual_time


async def occupy(world, *nodes):
    await world.add_workload("busy", replicas=len(nodes), on=nodes, cpu="3")


@pytest.mark.parametrize("situation", ["slow-drain-old", "on-delete-middle", "in-place-old"])
async def test_the_idle_node_leaves_a_rollout(world, autoscaler, situation):
    trial = await prepare(world, SITUATIONS[situation], minimum=3)
    present = [name for name, state in trial.before.items() if state != "gone"]
    await occupy(world, *(name for name in present if name != trial.victim))
    await autoscaler.start()
    await autoscaler.until(MachineRemoved)
    await autoscaler.run_for(minutes(3))

    assert await trial.outcome() == Outcome()
    assert await traces(world) == []


async def test_a_surge_machine_that_never_boots_costs_no_replica(world, autoscaler):
    trial = await prepare(world, SITUATIONS["stuck-rollout-new"])
    await occupy(world, *await world.node_names(GROUP))
    await autoscaler.start()
    await autoscaler.run_for(minutes(40))

    assert await trial.outcome() == Outcome(victim_gone=False)
    assert our_writes(world) == []


@pytest.mark.parametrize("fault", [BootFault.NEVER_BOOTS, BootFault.NO_NODE])
async def test_machines_that_never_became_nodes_go_down_to_an_explicit_zero(
    world, autoscaler, fault
):
    await world.add_group(GROUP, fault=fault)
    await autoscaler.start()
    await world.add_workload("web", replicas=2, cpu="3")
    await autoscaler.run_for(minutes(2))
    await world.scale_workload("web", 0)
    await autoscaler.until(MachineRemoved, 2)
    await autoscaler.run_for(minutes(20))

    assert resizes(world) == [(0, 2), (2, 0)]
    assert (await world.group(GROUP))["spec"]["replicas"] == 0
    assert await world.machines(GROUP) == []
    assert not autoscaler.state.ledger.growth.of("MachineDeployment/default/workers").promises


@pytest.mark.parametrize("lose_log", [False, True])
async def test_a_victim_that_fills_up_during_a_crash_stays(world, autoscaler, lose_log):
    first, second = await world.add_group(GROUP, replicas=2, minimum=1)
    await occupy(world, second)
    await autoscaler.start()
    await autoscaler.until(RemovalDecided)
    await kill_after(autoscaler, "patch", "Machine")
    await world.scale_workload("busy", 0)
    await world.add_workload("late", on=[first], cpu="3")
    await autoscaler.restart(lose_log=lose_log)

    assert (await autoscaler.until(MachineRemoved)).node == second
    assert await world.machine_names(GROUP) == [first]
    assert resizes(world) == [(2, 1)]
    assert await traces(world) == []


async def test_a_node_that_turns_out_to_be_another_instance_is_not_touched(world, autoscaler):
    busy, idle = await world.add_group(GROUP, replicas=2)
    await occupy(world, busy)
    await autoscaler.start(max_bulk_soft_taint_count=0)
    await autoscaler.run_for(minutes(9.8))
    autoscaler.workload.lag("Node", 30)
    own = dig(await world.get(NODES, idle), "spec.providerID")
    await world.patch(NODES, idle, spec={"providerID": f"other-pool-{own}"})

    assert "another instance" in (await autoscaler.until(RemovalAbandoned)).reason.explain()
    assert our_writes(world) == []


async def test_a_soft_taint_is_set_once_and_lifted_without_the_log(world, autoscaler):
    busy, idle = await world.add_group(GROUP, replicas=2)
    await occupy(world, busy)
    await autoscaler.start()
    await autoscaler.run_for(minutes(5))
    assert await world.taint_keys(idle) == [SOFT_TAINT]
    assert len(our_writes(world)) == 1

    await autoscaler.kill()
    await world.add_workload("late", on=[idle], cpu="3")
    await autoscaler.restart(lose_log=True)
    await autoscaler.run_for(minutes(1))
    assert await traces(world) == []
