"""A Machine or MachineSet that cannot be read holds its own group, and keeps its place in it."""

import pytest

from controller.model.events.removal import MachineRemoved
from controller.simulation.documents import name_of
from controller.simulation.kinds import MACHINE_SETS, MACHINES
from tests.planning.disruption.stories import BRISK, why_kept
from tests.world import minutes, sizes

pytestmark = pytest.mark.virtual_time

GARBLED = {
    "machine": (MACHINES, {"spec": {"failureDomain": 7}}),
    "set": (MACHINE_SETS, {"spec": {"rolloutAfter": "soon"}}),
}


async def garble(world, what):
    resource, patch = GARBLED[what]
    name = min(map(name_of, await world.find(resource)))
    await world.patch(resource, name, **patch)


@pytest.mark.parametrize("what", GARBLED)
async def test_only_its_own_group_is_held(world, autoscaler, what):
    _, held = await world.add_group("a", replicas=2)
    await world.add_group("b", replicas=1)
    await garble(world, what)
    await autoscaler.start(**BRISK)
    await autoscaler.until(MachineRemoved)
    await autoscaler.run_for(minutes(3))

    assert await sizes(world) == {"a": 2, "b": 0}
    assert why_kept(autoscaler, held).code == "ObjectUnreadable"


@pytest.mark.parametrize("what", GARBLED)
async def test_a_machine_that_is_starting_is_not_bought_again(world, autoscaler, what):
    await world.add_group("a", replicas=1, boot_seconds=300, wait=False)
    await world.until(lambda: world.machine_names("a"))
    await garble(world, what)
    await world.add_workload("web", cpu="3")
    await autoscaler.start()
    await world.until_running("web", 1)

    assert await world.replicas("a") == 1
