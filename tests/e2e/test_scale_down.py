"""`capstan run` as a process of its own, removing nodes on the real control plane."""

import json

import pytest

from controller.kube.resources import NODES
from controller.model.names import FENCE_TAINT, OUR_TRACES, SOFT_TAINT
from controller.simulation import names
from controller.simulation.documents import annotations_of, dig, is_deleting
from controller.simulation.kinds import MACHINE_DEPLOYMENTS, MACHINES
from tests.acting.removal.rig import traces
from tests.e2e.test_scale_up import assert_replays, decisions, run, until_running
from tests.simulation.removal_situations import GROUP, SITUATIONS, Outcome, prepare

__all__ = ["run"]

HASTE = (
    "--scan-interval=1s",
    "--scale-down-unneeded-time=1s",
    "--node-delete-delay-after-taint=200ms",
    "--unremovable-node-recheck-timeout=1s",
    "--kube-client-qps=50",
)
GONE = "is gone, as #"


async def occupy(cluster, nodes):
    await cluster.add_workload("busy", replicas=len(nodes), on=nodes, cpu="3")


async def until_clean(process, cluster):
    async def is_clean():
        return not await traces(cluster)

    await process.until(is_clean)


async def test_an_idle_node_goes_after_its_hook_and_despite_a_mark(real_cluster, capstan, run):
    marked, idle = await real_cluster.add_group(GROUP, replicas=2, minimum=1)
    await occupy(real_cluster, [marked])
    await real_cluster.add_workload("small", on=[idle])
    await real_cluster.mark(marked)
    await real_cluster.hook(idle, "pre-drain")
    process = run(*HASTE)
    await process.until_output("it waits for the hook")

    assert await real_cluster.replicas(GROUP) == 1
    assert is_deleting(await real_cluster.get(MACHINES, idle))
    assert not dig(await real_cluster.get(NODES, idle), "spec.unschedulable")
    (pod,) = await real_cluster.pods("small")
    assert (pod["spec"]["nodeName"], is_deleting(pod)) == (idle, False)

    await real_cluster.hook(idle, "pre-drain", held=False)
    await process.until_output(GONE)
    await until_running(process, real_cluster, "small")
    (survivor,) = await real_cluster.machines(GROUP)
    assert (survivor["metadata"]["name"], is_deleting(survivor)) == (marked, False)
    assert names.DELETE_MACHINE in annotations_of(survivor)
    await until_clean(process, real_cluster)
    await assert_replays(capstan)


async def test_a_young_node_is_kept_while_another_goes(real_cluster, capstan, run):
    exempt = {"cluster.x-k8s.io/autoscaling-options-scaledownminnodeage": "0s"}
    (young,) = await real_cluster.add_group("young", replicas=1)
    await real_cluster.add_group("exempt", replicas=1, annotations=exempt)
    process = run(*HASTE, "--scale-down-min-node-age=1h")
    await process.until_output(GONE)

    assert await real_cluster.replicas("exempt") == 0
    assert await real_cluster.replicas("young") == 1
    assert not {SOFT_TAINT, FENCE_TAINT} & set(await real_cluster.taint_keys(young))
    assert "NodeTooYoung" in json.dumps(await decisions(capstan, "NodeKept"))


@pytest.mark.parametrize("situation", ["on-delete-new", "stuck-rollout-old"])
async def test_exactly_the_idle_node_leaves_a_split_group(real_cluster, run, situation):
    trial = await prepare(real_cluster, SITUATIONS[situation])
    await occupy(
        real_cluster, [n for n in await real_cluster.node_names(GROUP) if n != trial.victim]
    )
    process = run(*HASTE)
    await process.until_output(GONE)
    await until_clean(process, real_cluster)

    async def has_come_to_rest():
        found = [await real_cluster.group(GROUP), *await real_cluster.machine_sets(GROUP)]
        paused = [c for c in found[0]["status"]["conditions"] if c["type"] == "Paused"]
        return paused[0]["status"] == "False" and all(
            each["status"]["observedGeneration"] == each["metadata"]["generation"] for each in found
        )

    await process.until(has_come_to_rest)
    assert await trial.outcome() == Outcome()
    assert await real_cluster.replicas(GROUP) == 3


async def test_our_own_drain_and_a_takeover(real_cluster, control_plane, run):
    busy, idle = await real_cluster.add_group(GROUP, replicas=2, minimum=1)
    await occupy(real_cluster, [busy])
    await real_cluster.add_workload("small", on=[idle])
    await real_cluster.hook(idle, "pre-drain")
    fence = {"key": FENCE_TAINT, "value": "1700000000", "effect": "NoSchedule"}
    async with control_plane.connect(field_manager="cluster-autoscaler") as api:
        spec = {"taints": [fence], "unschedulable": True}
        await api.patch(real_cluster.ref(NODES, busy), {"spec": spec})
    process = run(*HASTE, "--drain-by=autoscaler")
    await process.until_output("it waits for the hook")
    await until_running(process, real_cluster, "small")

    # The hook keeps Cluster API from draining, so it was we who moved the pod.
    assert [pod["spec"]["nodeName"] for pod in await real_cluster.pods("small")] == [busy]
    assert dig(await real_cluster.get(NODES, idle), "spec.unschedulable")


async def test_release_clears_what_a_dead_controller_left(real_cluster, control_plane, capstan):
    ours, theirs = await real_cluster.add_group(GROUP, replicas=2)
    for node in (ours, theirs):
        await real_cluster.taint(node, f"{FENCE_TAINT}=1700000000:NoSchedule")
    await real_cluster.annotate(NODES, ours, OUR_TRACES, FENCE_TAINT)
    await real_cluster.annotate(MACHINES, ours, f"{names.PRE_DRAIN_HOOK}/capstan", "capstan")
    await real_cluster.annotate(MACHINE_DEPLOYMENTS, GROUP, names.PAUSED, "capstan")

    flags = f"--kubeconfig={control_plane.kubeconfig}", "--scan-interval=5s"
    status, output = await capstan.command("release", *flags, "-o", "json")
    assert status == 0, output
    assert len(json.loads(output)["changes"]) == 3
    assert await traces(real_cluster) == [f"{theirs}: {FENCE_TAINT}"]
    assert not capstan.store.exists()
