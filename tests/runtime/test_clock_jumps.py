"""The controller's clock jumps, while the cluster's goes on."""

from datetime import timedelta

import pytest

from controller.model.events.lifecycle import ClockJumped
from controller.model.events.promises import PromiseBroken
from controller.model.events.removal import RemovalDecided
from controller.model.events.scale_down import NodeUnneeded
from controller.model.events.scale_up import ScaleUpDecided
from controller.simulation.provider import BootFault
from controller.simulation.virtual_time import VirtualClock
from tests.world import minutes

pytestmark = pytest.mark.virtual_time

DAY = timedelta(days=1)


@pytest.fixture
def clock(autoscaler):
    autoscaler.clock = VirtualClock()
    return autoscaler.clock


async def test_a_jump_ahead_breaks_no_promise(world, autoscaler, clock):
    await world.add_group("a", boot_seconds=300)
    await world.add_workload("web", cpu="3")
    await autoscaler.start()
    await autoscaler.until(ScaleUpDecided)
    await autoscaler.run_for(minutes(1))

    clock.jump(DAY)
    await world.until_running("web", 1)

    assert autoscaler.events(ClockJumped) == [ClockJumped(DAY.total_seconds())]
    assert not autoscaler.events(PromiseBroken)


@pytest.mark.parametrize("by", [timedelta(seconds=50), DAY])
async def test_a_jump_ahead_is_no_idle_time(world, autoscaler, clock, by):
    await world.add_group("a", replicas=1)
    await autoscaler.start(scale_down_unneeded_time="2m")
    await autoscaler.until(NodeUnneeded)

    clock.jump(by)
    await autoscaler.run_for(minutes(1.9))

    assert not autoscaler.events(RemovalDecided)
    await autoscaler.until(RemovalDecided, within=minutes(0.5))


async def test_timers_go_on_after_a_jump_back(world, autoscaler, clock):
    await world.add_group("a", replicas=1)
    await autoscaler.start()
    await autoscaler.until(NodeUnneeded)

    clock.jump(-DAY)

    await autoscaler.until(RemovalDecided, within=minutes(12))


async def test_a_machine_that_only_our_clock_makes_old_gets_time_to_boot(world, autoscaler, clock):
    await world.add_group("a", replicas=1, boot_seconds=200, wait=False)
    clock.jump(DAY)

    await autoscaler.start()
    await world.until_nodes("a", 1)

    assert not autoscaler.events(PromiseBroken)


async def test_a_machine_from_our_clock_s_future_is_given_up_in_time(world, autoscaler, clock):
    await world.add_group("a", replicas=1, fault=BootFault.NEVER_BOOTS)
    clock.jump(-DAY)

    await autoscaler.start()

    await autoscaler.until(PromiseBroken, within=minutes(16))


@pytest.mark.parametrize("by", [DAY, -DAY])
@pytest.mark.parametrize(
    ("node", "fallbacks"),
    [
        ({"boot_taints": ["acme.example/warming"], "boot_taint_seconds": 200}, 0),
        ({"not_ready_seconds": 10**6}, 1),
    ],
)
async def test_a_wrong_clock_gives_a_new_node_its_usual_time(
    world, autoscaler, clock, by, node, fallbacks
):
    await world.add_group("a", **node)
    await world.add_group("b", node_cpu="5")
    clock.jump(by)
    await autoscaler.start()
    await world.add_workload("web", cpu="3")
    await world.until_running("web", 1, within=minutes(18))
    assert await world.replicas("b") == fallbacks


async def test_a_machine_first_seen_with_its_node_is_the_promised_one(world, autoscaler, clock):
    await world.add_group("a", boot_seconds=20, not_ready_seconds=60)
    clock.jump(DAY)
    await autoscaler.start()
    autoscaler.management.silence("Machine")
    await world.add_workload("web", cpu="3")
    await autoscaler.run_for(minutes(0.5))
    autoscaler.management.heal()
    await world.until_running("web", 1)

    assert await world.replicas("a") == 1
