"""Where Cluster API would delete a Machine without a drain, we evict its pods ourselves."""

import pytest

from controller.model.events.removal import MachineRemoved, RemovalAbandoned
from controller.model.reasons.removal import PermissionMissing
from controller.simulation.kinds import CONTROL_PLANES, MACHINES
from tests.acting.removal.rig import NO_CHOOSING, after_our, order_removal, our_writes, traces
from tests.simulation.removal_situations import GROUP
from tests.simulator.cluster_api.names import CONTROL_PLANE, SKIP_DRAIN
from tests.world import minutes

pytestmark = pytest.mark.virtual_time


@pytest.fixture
async def victim(world):
    _, node = await world.add_group(GROUP, replicas=2)
    await world.add_workload("web", on=[node])
    await world.until_running("web", 1)
    return node


async def exclude(world, _, victim):
    await world.annotate(MACHINES, victim, SKIP_DRAIN, "")


async def no_control_plane(world, *_):
    await world.patch(CONTROL_PLANES, world.cluster, status={"externalManagedControlPlane": False})


async def hidden_control_plane(_, autoscaler, __):
    autoscaler.management.refuse(403, verb="get", kind=CONTROL_PLANES.kind)


async def control_plane_machine(world, *_):
    await no_control_plane(world)
    await world.add_group("masters", replicas=1, machine_labels={CONTROL_PLANE: ""})


async def hosted(*_):
    pass


def evictors(world):
    return {write.client for write in world.workload_server.history if write.verb == "evict"}


@pytest.mark.parametrize(
    ("situation", "evictor"),
    [
        (exclude, "capstan"),
        (no_control_plane, "capstan"),
        (hidden_control_plane, "capstan"),
        (control_plane_machine, "capi-controller-manager"),
        (hosted, "capi-controller-manager"),
    ],
)
async def test_somebody_drains(world, autoscaler, victim, situation, evictor):
    await situation(world, autoscaler, victim)
    await autoscaler.start(**NO_CHOOSING)
    await order_removal(autoscaler, victim)
    await autoscaler.until(MachineRemoved)

    assert evictors(world) == {evictor}


async def test_a_skip_that_comes_late_spares_the_node(world, autoscaler, victim):
    await autoscaler.start(**NO_CHOOSING)
    after_our(autoscaler, "patch", "Machine", lambda: exclude(world, autoscaler, victim))
    await order_removal(autoscaler, victim)

    assert "nobody to evict it" in (await autoscaler.until(RemovalAbandoned)).reason.explain()
    await autoscaler.run_for(minutes(1))
    assert victim in await world.machine_names(GROUP)
    assert await traces(world) == []


async def test_without_leave_to_evict_the_node_stays(world, autoscaler, victim):
    await exclude(world, autoscaler, victim)
    autoscaler.workload.refuse(403, verb="evict", kind="Pod")
    await autoscaler.start(**NO_CHOOSING)
    await order_removal(autoscaler, victim)

    assert isinstance((await autoscaler.until(RemovalAbandoned)).reason, PermissionMissing)
    assert our_writes(world, "Machine") == []
