"""A fleet's idle Cluster has long watches, and lists before it decides."""

import asyncio

import pytest

from controller.model.events.lifecycle import ViewLost
from controller.model.events.scale_up import ReplicasWritten
from tests.world import minutes

pytestmark = pytest.mark.virtual_time


@pytest.fixture
async def api(world, autoscaler):
    """Its watches end when the real client's would."""
    await world.add_group("a")
    autoscaler.workload.cut_idle(3600)
    return autoscaler.workload


async def requests_in(autoscaler, time):
    before = autoscaler.workload.requests.copy()
    await autoscaler.run_for(time)
    return autoscaler.workload.requests - before


@pytest.mark.parametrize(("fleet", "watches"), [(True, 1), (False, 37)])
async def test_only_in_a_fleet_do_all_watches_but_that_of_pods_rest(
    autoscaler, api, fleet, watches
):
    await autoscaler.start(fleet=fleet)
    await autoscaler.run_for(minutes(1))

    made = await requests_in(autoscaler, minutes(5))
    assert made["watch", "Node"] == pytest.approx(watches, abs=1)
    assert made["watch", "Pod"] == pytest.approx(37, abs=1)


async def test_a_pod_wakes_the_watches_and_gets_its_node_at_once(world, autoscaler, api):
    await autoscaler.start(fleet=True)
    await autoscaler.run_for(minutes(2))
    await world.add_workload("web", cpu="3")

    made = await requests_in(autoscaler, minutes(1 / 60))
    assert (made["list", "Node"], made["list", "Pod"]) == (1, 0)
    assert autoscaler.events(ReplicasWritten)
    assert not autoscaler.events(ViewLost)


@pytest.mark.parametrize("how", ["close", "reset", "drop"])
async def test_a_load_balancer_that_cuts_idle_connections_costs_no_view(
    world, autoscaler, api, how
):
    api.cut_idle(10, how, bookmarks=False)
    await autoscaler.start(fleet=True)
    await autoscaler.run_for(minutes(6))

    made = await requests_in(autoscaler, minutes(10))
    [node] = await world.add_group("b", replicas=1)
    await autoscaler.run_for(minutes(1 / 60))
    assert node in autoscaler.state.view.nodes
    assert (made["list", "Node"], autoscaler.events(ViewLost)) == (0, [])


async def test_a_cluster_that_keeps_deciding_stops_resting(world, autoscaler, api):
    await autoscaler.start(fleet=True)
    for number in range(15):
        await world.add_workload(f"huge-{number}", cpu="100")
        await autoscaler.run_for(minutes(1))

    assert api.requests["list", "Node"] <= 4


async def test_a_list_that_hangs_on_waking_makes_the_view_stale(world, autoscaler, api):
    await autoscaler.start(fleet=True)
    await autoscaler.run_for(minutes(2))
    api.before_write(lambda request: asyncio.sleep(60), verb="list", kind="Node")
    await world.add_workload("web", cpu="3")

    await autoscaler.run_for(minutes(0.25))
    assert [each.source for each in autoscaler.events(ViewLost)] == ["Node"]
    assert not autoscaler.events(ReplicasWritten)
