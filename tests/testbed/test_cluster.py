"""These hold for our model of Cluster API and for its real manager alike."""

from controller.kube.resources import NODES, PODS
from controller.simulation.documents import condition_of, dig, name_of
from controller.simulation.kinds import MACHINES
from tests.testbed.control_plane import items
from tests.testbed.waiting import PATIENCE_SECONDS, eventually


async def test_a_deleted_machine_is_drained_before_it_goes_and_is_replaced(real_cluster):
    cluster = real_cluster
    first, second = await cluster.add_group("workers", replicas=2)
    await cluster.add_workload("web", on=[first])
    await cluster.until_running("web", 1, within=PATIENCE_SECONDS)

    async def waits_at_the_hook():
        deleting = condition_of(await cluster.get(MACHINES, first), "Deleting")
        return deleting.get("reason") == "WaitingForPreTerminateHook"

    async def machine_is_replaced():
        nodes = set(await cluster.node_names())
        machines = set(await cluster.machine_names("workers"))
        return nodes == machines and len(nodes) == 2 and first not in nodes

    await cluster.hook(first, "pre-terminate")
    await cluster.delete(MACHINES, first)
    await eventually(waits_at_the_hook)
    assert (await cluster.get(NODES, first))["spec"]["unschedulable"]
    assert first not in {dig(pod, "spec.nodeName") for pod in await cluster.find(PODS)}

    await cluster.hook(first, "pre-terminate", held=False)
    await eventually(machine_is_replaced)
    assert second in await cluster.node_names()
    await cluster.until_running("web", 1, within=PATIENCE_SECONDS)


async def test_nodes_join_the_workload_plane_and_machines_stay_on_the_other(split_cluster):
    (node,) = await split_cluster.add_group("workers", replicas=1)
    assert list(map(name_of, await items(split_cluster.workload, NODES))) == [node]
    assert await items(split_cluster.management, NODES) == []
    assert await split_cluster.workload.discover(MACHINES.group) == []
