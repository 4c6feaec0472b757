"""The models and the scenario interface, on a real API server with the real scheduler."""

import asyncio

from controller.simulation.documents import is_true

ZONE = "topology.kubernetes.io/zone"


async def test_a_rollout_carries_a_pod_with_a_volume_to_a_new_node(real_cluster):
    cluster = real_cluster
    (old,), _ = await asyncio.gather(
        cluster.add_group(
            "workers",
            replicas=1,
            zone="b",
            not_ready_seconds=0.2,
            boot_taints=["node.cilium.io/agent-not-ready"],
            boot_taint_seconds=0.4,
            volume_limits={"disk.csi.example": 2},
            deletion_order="Oldest",
            drain_timeout_seconds=600,
        ),
        cluster.add_group("pool", replicas=1, kind="MachinePool", zone="a"),
    )
    await cluster.add_volume("data", topology={ZONE: "b"})
    await cluster.add_daemon_set("logs")
    await cluster.add_workload("db", on=[old], claims=["data"])
    await cluster.until_running("", 3, within=60)

    await cluster.start_rollout("workers", node_cpu="8")

    async def is_replaced():
        return [is_true(m, "UpToDate") for m in await cluster.machines("workers")] == [True] and (
            old not in await cluster.node_names()
        )

    await cluster.until(is_replaced, within=60)
    await cluster.until_running("db", 1, within=60)
    (pod,), (node,) = await cluster.pods("db"), await cluster.nodes("workers")
    assert pod["spec"]["nodeName"] == node["metadata"]["name"]
    assert node["status"]["capacity"]["cpu"] == "8"
