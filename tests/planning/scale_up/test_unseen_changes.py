"""What happened while the controller was not looking, or what its view does not show yet."""

import asyncio

import pytest

from controller.model.events.promises import CapacityAdopted, MachineAwaited, PromiseBroken
from controller.model.events.scale_up import ScaleUpAbandoned, ScaleUpDecided
from controller.model.reasons.limits import Paused
from controller.model.reasons.promises import IntentTooOld
from controller.simulation.provider import BootFault
from tests.seeded.replica import copy_log
from tests.world import minutes

pytestmark = pytest.mark.virtual_time


async def test_a_machine_ordered_in_our_absence_inherits_no_old_deadline(world, autoscaler):
    await world.add_group("a", boot_seconds=200)
    await world.add_workload("web", cpu="3")
    autoscaler.management.lag("Machine", 10)
    await autoscaler.start()
    await autoscaler.until(ScaleUpDecided)
    await autoscaler.kill()
    await autoscaler.run_for(minutes(60))
    await world.scale_group("a", 2)

    await autoscaler.start()
    await world.until_nodes("a", 2)

    assert not autoscaler.events(PromiseBroken)


async def test_a_broken_promise_in_a_restored_log_costs_no_new_machine(world, autoscaler, tmp_path):
    await world.add_group("a", boot_seconds=200, fault=BootFault.NEVER_BOOTS)
    await world.add_workload("web", cpu="3")
    await autoscaler.start()
    await autoscaler.until(PromiseBroken)
    copy_log(autoscaler.store, tmp_path / "backup.db")
    await world.until(lambda: world.machine_names("a"), equals=[])
    await world.repair_group("a")
    booting = await world.until(lambda: world.machine_names("a"))

    await autoscaler.kill()
    copy_log(tmp_path / "backup.db", autoscaler.store)
    await autoscaler.start()
    await world.until_running("web", 1)

    assert await world.machine_names("a") == booting
    assert autoscaler.events(CapacityAdopted)[-1].machines == (f"default/{booting[0]}",)


async def test_a_cluster_whose_pause_the_watch_has_yet_to_show_is_not_grown(world, autoscaler):
    await world.add_group("a")
    await autoscaler.start()
    autoscaler.management.lag("Cluster", 50)
    await world.pause("a", "cluster")
    await world.add_workload("web", cpu="3")
    await autoscaler.run_for(minutes(2))

    assert await world.replicas("a") == 0
    assert autoscaler.events(ScaleUpAbandoned)[0].reason == Paused("cluster")


async def test_machines_that_went_with_their_set_in_our_absence_are_not_awaited(world, autoscaler):
    await world.add_group("a", boot_seconds=200)
    await world.add_workload("web", cpu="3")
    await autoscaler.start()
    await autoscaler.until(MachineAwaited)
    await autoscaler.kill()
    await world.start_rollout("a")
    await autoscaler.run_for(minutes(30))

    await autoscaler.start()
    await autoscaler.settle()

    assert not autoscaler.events(PromiseBroken)
    assert autoscaler.state.ledger.growth.of("MachineDeployment/default/a").promises == []


async def test_a_scale_up_that_waited_for_the_view_is_dropped_with_its_pods(world, autoscaler):
    async def go_blind(request):
        autoscaler.workload.disconnect()
        await world.scale_workload("web", 0)
        await asyncio.sleep(5)
        autoscaler.workload.reconnect()

    await world.add_group("a")
    await autoscaler.start()
    autoscaler.management.before_write(go_blind, verb="get", kind="Cluster")
    await world.add_workload("web", cpu="3")
    await autoscaler.run_for(minutes(2))

    assert await world.replicas("a") == 0
    assert autoscaler.events(ScaleUpAbandoned)[0].reason == IntentTooOld()
