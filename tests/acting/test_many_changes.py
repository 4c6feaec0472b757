"""Many changes at once, through the rate limit, with round trips of 10 ms."""

import asyncio
import json

import pytest

from controller.model.events.removal import MachineRemoved, RemovalDecided
from controller.model.events.scale_down import NodeUnneeded
from controller.model.events.scale_up import ReplicasWritten
from controller.model.events.traces import GroupLeftoversFound
from controller.simulation.kinds import MACHINES
from tests.planning.disruption.stories import victims

pytestmark = pytest.mark.virtual_time

CLUSTER_AUTOSCALERS_RATE = {"kube_client_qps": 5, "kube_client_burst": 10}


async def start(autoscaler, **settings):
    autoscaler.workload.latency_seconds = autoscaler.management.latency_seconds = 0.01
    await autoscaler.start(leader_elect=True, **settings)


def logged(autoscaler, kind):
    return [entry for entry in autoscaler.entries if isinstance(entry.event, kind)]


async def seconds_to_grow(world, autoscaler, groups):
    """From the first pod to the last write."""
    began = world.clock.now()
    await asyncio.gather(
        *(world.add_workload(name, node_selector={"for": name}) for name in groups)
    )

    def written():
        entries = logged(autoscaler, ReplicasWritten)
        return [each.time for each in entries if each.event.group.rpartition("/")[2] in groups]

    await world.until(lambda: len(written()), equals=len(groups))
    return (max(written()) - began).total_seconds()


async def start_removing_thirty(world, autoscaler, groups, **settings):
    await world.add_group("other", labels={"for": "other"})
    # A provider that takes its time must not hold up the next nodes.
    size = {"replicas": 30 // groups, "maximum": 30, "shutdown_seconds": 20}
    await asyncio.gather(*(world.add_group(f"g{n}", **size) for n in range(groups)))
    await start(autoscaler, **settings)
    await autoscaler.until(RemovalDecided)


def machines_listed(connection):
    """From now on, how many Machines each list of them held."""
    counts, listing = [], connection.list

    async def counting(query, **paging):
        page = await listing(query, **paging)
        if query.resource.kind == "Machine":
            counts.append(len(json.loads(page)["items"]))
        return page

    connection.list = counting
    return counts


@pytest.mark.parametrize("groups", [1, 10])
async def test_thirty_empty_nodes_go_within_a_minute(world, autoscaler, groups):
    await start_removing_thirty(world, autoscaler, groups)
    lists = machines_listed(autoscaler.management)
    await autoscaler.until(MachineRemoved, 30)

    removable_at = min(each.removable_at for each in autoscaler.events(NodeUnneeded))
    took = (logged(autoscaler, MachineRemoved)[-1].time - removable_at).total_seconds()
    assert took < 60
    assert len(lists) <= 9 * len(autoscaler.events(RemovalDecided))
    assert max(lists) == 30 // groups


async def test_the_next_batch_does_not_wait_for_the_scan_interval(world, autoscaler):
    await world.add_group("a", replicas=2)
    await start(autoscaler, max_scale_down_parallelism=1, scan_interval="1m")
    await autoscaler.until(RemovalDecided, 2)
    first, second = logged(autoscaler, RemovalDecided)
    assert (second.time - first.time).total_seconds() < 10


@pytest.mark.parametrize("rate", [{}, CLUSTER_AUTOSCALERS_RATE], ids=["default", "low"])
async def test_a_scale_up_does_not_queue_behind_removals(world, autoscaler, rate):
    await start_removing_thirty(world, autoscaler, 10, **rate)
    await asyncio.sleep(6)
    took = await seconds_to_grow(world, autoscaler, ["other"])
    assert took < 2


@pytest.mark.parametrize("groups", [1, 10])
async def test_a_scale_up_elsewhere_leaves_none_of_the_thirty_behind(world, autoscaler, groups):
    await start_removing_thirty(world, autoscaler, groups)
    began = world.clock.now()
    await asyncio.sleep(1)
    assert await seconds_to_grow(world, autoscaler, ["other"]) < 2
    await autoscaler.until(MachineRemoved, 30)
    assert (world.clock.now() - began).total_seconds() < 60


async def test_the_pause_after_a_scale_up_spares_only_the_empty_nodes_of_a_wave(world, autoscaler):
    await world.add_group("other", labels={"for": "other"})
    await world.add_group("roomy", replicas=1, minimum=1)
    first, straggler, used, late = await world.add_group("a", replicas=4)
    await world.add_workload("small", cpu="100m", on=[used])
    for node in (straggler, late):
        await world.add_workload(node, cpu="4", on=[node])
    await start(autoscaler, max_scale_down_parallelism=1)
    for node, seconds in ((straggler, 3), (late, 60)):
        await asyncio.sleep(seconds)
        await world.scale_workload(node, 0)
    await autoscaler.until(RemovalDecided)
    await seconds_to_grow(world, autoscaler, ["other"])
    await asyncio.sleep(300)

    assert victims(autoscaler) == [first, straggler]


@pytest.mark.parametrize("shutdown_seconds", [9, 20])
async def test_a_pod_that_comes_between_two_batches_gets_one_machine(
    world, autoscaler, shutdown_seconds
):
    options = {"replicas": 12, "maximum": 40, "shutdown_seconds": shutdown_seconds}
    old = set(await world.add_group("a", **options))
    await start(autoscaler)
    await autoscaler.until(RemovalDecided, 2)
    await asyncio.sleep(0.5)
    await world.add_workload("web", cpu="3")
    await world.until_running("web", 1)

    assert len(set(await world.machine_names("a")) - old) == await world.replicas("a") == 1


async def test_ten_of_fifty_groups_grow_within_two_seconds(world, autoscaler):
    names = [f"g{number}" for number in range(50)]
    await asyncio.gather(*(world.add_group(name, labels={"for": name}) for name in names))
    await start(autoscaler)
    await asyncio.sleep(30)
    took = await seconds_to_grow(world, autoscaler, names[::5])
    assert took < 2


async def test_our_hooks_come_off_a_machine_that_its_set_stops_selecting(world, autoscaler):
    [node] = await world.add_group("a", replicas=1)
    unlabelled = {
        "labels": dict.fromkeys(world.groups["a"].group()["spec"]["selector"]["matchLabels"])
    }
    unlabelled["labels"].pop("cluster.x-k8s.io/cluster-name", None)
    autoscaler.management.after_write(
        lambda _: world.patch(MACHINES, node, metadata=unlabelled), verb="delete", kind="Machine"
    )
    await start(autoscaler)
    await autoscaler.until(GroupLeftoversFound)
    await world.until(lambda: world.find(MACHINES), equals=[], within=3600)
