import asyncio
from datetime import timedelta

import pytest

from controller.kube.resources import NODES
from controller.simulation import names
from controller.simulation.documents import (
    annotations_of,
    condition_of,
    dig,
    is_deleting,
    is_true,
    labels_of,
    name_of,
    timestamp,
)
from controller.simulation.kinds import MACHINE_DEPLOYMENTS, MACHINE_SETS, MACHINES
from controller.simulation.provider import BootFault

pytestmark = pytest.mark.virtual_time


async def waiting_for(cluster, machine, after_seconds=60):
    await asyncio.sleep(after_seconds)
    return condition_of(await cluster.get(MACHINES, machine), "Deleting")


async def sizes_of_sets(cluster, group):
    return [found["spec"]["replicas"] for found in await cluster.machine_sets(group)]


@pytest.mark.parametrize(("surge", "unavailable"), [(1, 0), (0, 1), (2, 1), ("50%", "25%")])
async def test_a_rolling_update_replaces_all_within_its_bounds(cluster, surge, unavailable):
    old = await cluster.add_group("a", replicas=4, max_surge=surge, max_unavailable=unavailable)
    totals, usable = [], []

    def count(_):
        machines = cluster.management_server.objects(MACHINES)
        totals.append(len(machines))
        usable.append(sum(is_true(m, "Available") and not is_deleting(m) for m in machines))

    cluster.management_server.subscribe(count)
    await cluster.start_rollout("a", node_cpu="8")
    await asyncio.sleep(10)
    assert is_true(await cluster.group("a"), "RollingOut")
    assert names.OUTDATED_TAINT in await cluster.taint_keys(old[-1])
    await asyncio.sleep(1800)

    assert (max(totals), min(usable)) == (4 + {"50%": 2}.get(surge, surge), 4 - bool(unavailable))
    assert [node["status"]["capacity"]["cpu"] for node in await cluster.nodes()] == ["8"] * 4
    assert await sizes_of_sets(cluster, "a") == [4]
    assert not is_true(await cluster.group("a"), "RollingOut")


@pytest.mark.parametrize(("surge", "unavailable", "kept"), [(0, 1, 3), (1, 0, 2)])
async def test_an_in_place_update_keeps_all_machines_but_one_per_surge(
    cluster, surge, unavailable, kept
):
    limits = {"max_surge": surge, "max_unavailable": unavailable}
    old = await cluster.add_group("a", replicas=3, in_place_seconds=120, **limits)

    await cluster.start_rollout("a")
    await asyncio.sleep(1800)

    machines = await cluster.machines("a")
    assert [is_true(machine, "UpToDate") for machine in machines] == [True] * 3
    assert sum(name_of(machine) in old for machine in machines) == kept


async def test_a_forced_rollout_starts_at_its_time(cluster):
    old = await cluster.add_group("a", replicas=1)
    due = timestamp(cluster.clock.now() + timedelta(hours=1))
    await cluster.patch(MACHINE_DEPLOYMENTS, "a", spec={"rollout": {"after": due}})

    await asyncio.sleep(3590)
    assert await cluster.machine_names("a") == old
    await asyncio.sleep(20)
    assert is_true(await cluster.group("a"), "RollingOut")
    await asyncio.sleep(600)
    (new,) = await cluster.machine_names("a")
    assert new not in old


@pytest.mark.parametrize(("order", "survivor"), [("Oldest", 1), ("Newest", 0)])
async def test_the_deletion_order_picks_by_age(cluster, order, survivor):
    await cluster.add_group("a", replicas=1, deletion_order=order)
    await cluster.scale_group("a", 2)
    await cluster.until_nodes("a", 2)
    before = await cluster.machine_names("a")

    await cluster.scale_group("a", 1)

    await cluster.until(lambda: cluster.machine_names("a"), equals=[before[survivor]])


async def test_a_deletion_passes_hooks_drain_and_volumes_in_order(cluster):
    (machine,) = await cluster.add_group("a", replicas=1)
    await cluster.add_workload("web", on=[machine])
    await cluster.add_budget("web", min_available=1)
    await cluster.patch(NODES, machine, status={"volumesAttached": [{"name": "data"}]})
    await cluster.hook(machine, "pre-drain")
    await cluster.hook(machine, "pre-terminate")
    await cluster.scale_group("a", 0)

    assert (await waiting_for(cluster, machine))["reason"] == "WaitingForPreDrainHook"
    assert not dig(await cluster.get(NODES, machine), "spec.unschedulable")
    await cluster.hook(machine, "pre-drain", held=False)
    assert "disruption budget web" in (await waiting_for(cluster, machine, 3600))["message"]
    await cluster.add_node("spare")
    await cluster.scale_workload("web", 2)
    assert (await waiting_for(cluster, machine))["reason"] == "WaitingForVolumeDetach"
    await cluster.patch(NODES, machine, status={"volumesAttached": None})
    assert (await waiting_for(cluster, machine))["reason"] == "WaitingForPreTerminateHook"
    await cluster.hook(machine, "pre-terminate", held=False)

    await cluster.until(lambda: cluster.machines("a"), equals=[])
    assert await cluster.node_names() == ["spare"]


async def test_a_drain_follows_rules_and_labels(cluster):
    (machine,) = await cluster.add_group("a", replicas=1)
    await cluster.add_daemon_set("logs")
    await cluster.add_pod("proxy", on=machine, labels={names.DRAIN: "Skip"})
    await cluster.add_pod("job", on=machine, run_seconds=300)
    await cluster.add_pod("storage", on=machine)
    await cluster.add_pod("web", on=machine)
    await cluster.add_drain_rule("job", "WaitCompleted")
    await cluster.add_drain_rule("storage", "Drain", order=100)

    await cluster.scale_group("a", 0)
    assert "job: waiting for completion" in (await waiting_for(cluster, machine))["message"]
    assert await cluster.running_pods("storage")
    await cluster.until(lambda: cluster.machines("a"), equals=[])

    evictions = [write for write in cluster.workload_server.history if write.verb == "evict"]
    assert [write.ref.name for write in evictions] == ["web", "storage"]


async def test_a_drain_timeout_overrules_a_budget(cluster):
    (machine,) = await cluster.add_group("a", replicas=1, drain_timeout_seconds=300)
    await cluster.add_workload("web", on=[machine])
    await cluster.add_budget("web", min_available=1)

    await cluster.scale_group("a", 0)

    assert (await waiting_for(cluster, machine, 290))["reason"] == "DrainingNode"
    await cluster.until(lambda: cluster.machines("a"), equals=[], within=60)


async def test_a_draining_machine_keeps_its_slot(cluster):
    first, _ = await cluster.add_group("a", replicas=2)
    await cluster.hook(first, "pre-terminate")
    await cluster.scale_group("a", 1)
    await asyncio.sleep(60)

    await cluster.scale_group("a", 2)
    await asyncio.sleep(600)

    assert sorted(map(is_deleting, await cluster.machines("a"))) == [False, True]


@pytest.mark.parametrize(
    ("how", "machines", "acknowledged"),
    [("annotation", 1, True), ("cluster", 1, True), ("spec", 2, False)],
)
async def test_two_pauses_store_up_a_resize_and_one_does_not(cluster, how, machines, acknowledged):
    await cluster.add_group("a", replicas=1)
    await cluster.pause("a", how)
    await cluster.scale_group("a", 2)
    await asyncio.sleep(600)

    group = await cluster.group("a")
    is_behind = group["status"]["observedGeneration"] < group["metadata"]["generation"]
    assert len(await cluster.machines("a")) == machines
    assert is_true(group, "Paused") == is_behind == acknowledged

    await cluster.pause("a", how, paused=False)
    await cluster.until_nodes("a", 2)


async def test_a_paused_rollout_scales_its_sets_in_proportion(cluster):
    await cluster.add_group("a", replicas=4)
    await cluster.start_rollout("a", fault=BootFault.NEVER_BOOTS)
    await asyncio.sleep(60)
    await cluster.pause("a", "spec")

    await cluster.scale_group("a", 9)

    await cluster.until(lambda: sizes_of_sets(cluster, "a"), equals=[8, 2])


async def test_a_preflight_check_holds_machines_back_and_says_so(cluster):
    await cluster.add_group("a", replicas=1)
    await cluster.upgrade_control_plane()
    await cluster.scale_group("a", 2)
    await asyncio.sleep(600)

    (machine_set,) = await cluster.machine_sets("a")
    assert "preflight check failed" in condition_of(machine_set, "ScalingUp")["message"]
    assert len(await cluster.machines("a")) == 1

    await cluster.upgrade_control_plane(finished=True)
    await cluster.until_nodes("a", 2)


@pytest.mark.parametrize(
    ("fault", "phase", "message", "failure"),
    [
        (BootFault.OUT_OF_STOCK, "Pending", "sorry", None),
        (BootFault.FAILS, "Pending", "sorry", "sorry"),
        (BootFault.NEVER_BOOTS, "Pending", "sorry", None),
        (BootFault.NO_NODE, "Provisioned", "", None),
    ],
)
async def test_a_boot_fault_shows_on_the_machine_until_repaired(
    cluster, fault, phase, message, failure
):
    await cluster.add_group("a", replicas=1, fault=fault, fault_message="sorry")
    await asyncio.sleep(3600)

    (machine,) = await cluster.machines("a")
    assert await cluster.nodes() == []
    assert machine["status"]["phase"] == phase
    assert condition_of(machine, "InfrastructureReady")["message"] == message
    assert dig(machine, "status.deprecated.v1beta1.failureMessage") == failure

    await cluster.repair_group("a")
    await cluster.until_nodes("a", 1)
    (machine,) = await cluster.machines("a")
    assert dig(machine, "status.deprecated.v1beta1.failureMessage") == failure


@pytest.mark.parametrize("ready", [False, None])
async def test_a_health_check_replaces_an_unready_machine(cluster, ready):
    (sick,) = await cluster.add_group("a", replicas=1)
    await cluster.add_workload("web", on=[sick])
    await cluster.add_health_check("a", unready_seconds=300)

    await cluster.set_node_ready(sick, ready)
    assert (await waiting_for(cluster, sick, 290))["status"] == "False"
    await asyncio.sleep(200)

    (replacement,) = await cluster.machine_names("a")
    assert replacement != sick
    assert [pod["spec"]["nodeName"] for pod in await cluster.running_pods()] == [replacement]


async def test_a_health_check_renews_a_machine_that_never_boots(cluster):
    await cluster.add_group("a", replicas=1, fault=BootFault.NEVER_BOOTS)
    await cluster.add_health_check("a", startup_seconds=600)

    await asyncio.sleep(3000)

    writes = cluster.management_server.history
    assert sum(w.verb == "create" and w.ref.resource == MACHINES for w in writes) == 5


async def test_only_some_labels_reach_the_node_and_changes_follow(cluster):
    role = "node-role.kubernetes.io/batch"
    (node,) = await cluster.add_group(
        "a",
        replicas=1,
        machine_labels={role: "", "team": "x"},
        machine_taints=["dedicated=batch"],
        boot_taints=[names.UNINITIALIZED_TAINT],
    )
    assert labels_of(await cluster.get(NODES, node)).keys() & {role, "team"} == {role}
    assert await cluster.taint_keys(node) == ["dedicated"]

    await cluster.taint(node, "mine")
    await cluster.change_group("a", machine_labels={}, machine_taints=[])
    await asyncio.sleep(5)

    assert role not in labels_of(await cluster.get(NODES, node))
    assert await cluster.taint_keys(node) == ["mine"]


async def test_a_set_gets_its_deployments_annotations_and_keeps_its_own(cluster):
    await cluster.add_group("a", replicas=1, annotations={"copied": "1"})
    (machine_set,) = await cluster.machine_sets("a")
    assert annotations_of(machine_set)["copied"] == "1"

    await cluster.annotate(MACHINE_SETS, name_of(machine_set), "own", "1")
    await cluster.annotate(MACHINE_DEPLOYMENTS, "a", "copied", None)
    await asyncio.sleep(5)

    (machine_set,) = await cluster.machine_sets("a")
    assert annotations_of(machine_set).keys() & {"copied", "own"} == {"own"}


async def test_a_topology_with_replicas_undoes_a_resize(cluster):
    await cluster.add_group("a", replicas=1)
    await cluster.pin_in_topology("a", replicas=1)

    await cluster.scale_group("a", 2)
    await asyncio.sleep(60)

    assert await cluster.replicas("a") == 1


@pytest.mark.parametrize(
    ("options", "survivor"),
    [
        ({"kind": "MachineSet"}, 0),
        ({"kind": "MachinePool"}, 0),
        ({"kind": "MachinePool", "pool_honours_marks": False}, 1),
    ],
)
async def test_other_kinds_of_group_shrink_by_the_mark_or_not(cluster, options, survivor):
    nodes = await cluster.add_group("a", replicas=2, **options)

    await cluster.mark(nodes[1])
    await cluster.scale_group("a", 1)
    await asyncio.sleep(60)

    assert await cluster.machine_names("a") == await cluster.node_names() == [nodes[survivor]]


async def test_a_pool_without_machines_loses_a_node_undrained(cluster):
    nodes = await cluster.add_group("a", replicas=2, kind="MachinePool", pool_has_machines=False)
    await cluster.add_workload("web", on=nodes)
    await cluster.add_budget("web", min_available=2)

    await cluster.scale_group("a", 1)
    await cluster.until_nodes("a", 1)

    assert await cluster.machines("a") == []
    assert len((await cluster.group("a"))["spec"]["providerIDList"]) == 1


async def test_deleting_a_group_takes_its_machines_along(cluster):
    await cluster.add_group("a", replicas=2)

    await cluster.delete(MACHINE_DEPLOYMENTS, "a")

    await cluster.until(lambda: cluster.find(MACHINE_DEPLOYMENTS), equals=[])
    assert await cluster.machines("a") == await cluster.nodes() == []


async def test_a_neighbour_shares_the_management_server_and_no_node(cluster):
    ours = await cluster.add_group("a", replicas=1)
    async with cluster.neighbour("other") as neighbour:
        await neighbour.add_group("b", replicas=2)

        assert len(await cluster.find(MACHINES)) == 3
        assert await cluster.node_names() == ours


async def test_the_model_recovers_from_an_outage_and_lost_history(cluster):
    await cluster.add_group("a", replicas=1)
    cluster.cluster_api_connection.disconnect()
    await cluster.scale_group("a", 2)
    await asyncio.sleep(60)
    cluster.management_server.compact()

    cluster.cluster_api_connection.reconnect()

    await cluster.until_nodes("a", 2)
