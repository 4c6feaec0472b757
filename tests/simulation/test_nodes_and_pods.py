import asyncio
import os
import subprocess
import sys

import pytest

from controller.kube.api import Refused
from controller.kube.resources import BUDGETS, CSI_NODES, NODES, PODS
from controller.simulation.documents import condition_of, dig, is_true, name_of, ref_of
from tests.simulator.embedded import embedded_cluster

pytestmark = pytest.mark.virtual_time


@pytest.mark.parametrize("separate_servers", [False, True])
async def test_a_pending_pod_runs_once_its_group_has_grown(separate_servers):
    async with embedded_cluster(separate_servers=separate_servers) as cluster:
        await cluster.add_group("workers", replicas=1)
        await cluster.add_workload("web", replicas=2, cpu="3")
        await asyncio.sleep(5)
        (pending,) = await cluster.pending_pods()
        assert condition_of(pending, "PodScheduled")["reason"] == "Unschedulable"

        await cluster.scale_group("workers", 2)
        await asyncio.sleep(59)
        assert len(await cluster.nodes()) == 1
        await cluster.until_running("web", 2, within=2)


async def test_a_node_becomes_usable_in_stages(cluster):
    await cluster.add_group(
        "gpu",
        replicas=1,
        wait=False,
        not_ready_seconds=20,
        boot_taints=["node.cilium.io/agent-not-ready"],
        gpus=1,
        gpu_delay_seconds=300,
        allocatable={"memory": "14Gi"},
        volume_limits={"disk.csi.example": 25},
    )
    await cluster.add_workload("train", resources={"nvidia.com/gpu": "1"})

    async def stage_at(seconds):
        await asyncio.sleep(seconds - cluster.clock.monotonic())
        (node,) = await cluster.nodes()
        taints = await cluster.taint_keys(name_of(node))
        return is_true(node, "Ready"), len(taints), len(await cluster.running_pods())

    stages = [await stage_at(seconds) for seconds in (61, 81, 101, 361)]

    assert stages == [(False, 2, 0), (True, 1, 0), (True, 0, 0), (True, 0, 1)]
    (node,), (csi_node,) = await cluster.nodes(), await cluster.find(CSI_NODES)
    assert [node["status"][f]["memory"] for f in ("capacity", "allocatable")] == ["16Gi", "14Gi"]
    assert csi_node["spec"]["drivers"][0]["allocatable"] == {"count": 25}


async def test_the_scheduler_honours_gates_and_can_be_told_to_refuse(cluster):
    await cluster.add_node("n1")
    cluster.scheduler.refuse("web", "no licence")
    await cluster.add_pod("gated", spec={"schedulingGates": [{"name": "quota"}]})
    await cluster.add_pod("web")
    await asyncio.sleep(5)

    gated, web = (condition_of(pod, "PodScheduled") for pod in await cluster.pending_pods())
    assert gated["reason"] == "SchedulingGated"
    assert web["message"] == "0/1 nodes are available: no licence."

    cluster.scheduler.refuse("web", None)
    await cluster.patch(PODS, "gated", spec={"schedulingGates": None})
    await cluster.until_running("", 2)


async def test_a_critical_daemon_set_preempts_and_an_ordinary_one_waits(cluster):
    await cluster.add_node("n1")
    await cluster.add_workload("web", on=["n1"], cpu="3500m", stop_seconds=20)
    await cluster.add_daemon_set("gpu-driver", node_selector={"gpu": "yes"})
    await cluster.add_daemon_set("logs", cpu="1")
    await asyncio.sleep(5)
    assert [name_of(pod)[:4] for pod in await cluster.pending_pods()] == ["logs"]

    await cluster.add_daemon_set("cni", cpu="1", priority_class="system-node-critical")
    await asyncio.sleep(5)
    (waiting,) = await cluster.pending_pods("cni")
    assert dig(waiting, "status.nominatedNodeName") == "n1"

    await cluster.until_running("cni", 1, within=20)
    assert len(await cluster.pending_pods("web")) == 1


async def test_a_pod_follows_its_volume_and_spread_is_kept(cluster):
    zone = "topology.kubernetes.io/zone"
    await cluster.add_node("a", zone="a", node_cpu="64")
    await cluster.add_node("b", zone="b")
    await cluster.add_volume("data", topology={zone: "b"})
    await cluster.add_workload("db", claims=["data"], cpu="2")
    await cluster.add_workload("web", replicas=4, spread_over=zone)
    await cluster.until_running("", 5)

    assert [pod["spec"]["nodeName"] for pod in await cluster.pods("db")] == ["b"]
    assert sorted(pod["spec"]["nodeName"] for pod in await cluster.pods("web")) == list("aabb")


async def test_a_budget_allows_the_next_eviction_once_the_replacement_is_ready(cluster):
    await cluster.add_node("n1")
    await cluster.add_workload("web", replicas=2, start_seconds=30)
    await cluster.add_budget("web", max_unavailable=1)
    await asyncio.sleep(31)
    first, second = (ref_of(PODS, pod) for pod in await cluster.pods())

    await cluster.workload.evict(first)
    with pytest.raises(Refused, match="429"):
        await cluster.workload.evict(second)
    await asyncio.sleep(31)
    assert (await cluster.get(BUDGETS, "web"))["status"]["disruptionsAllowed"] == 1

    await cluster.add_budget("web", name="also", min_available=0)
    with pytest.raises(Refused, match=r"500: .* more than one PodDisruptionBudget"):
        await cluster.workload.evict(second)


async def test_the_pods_of_a_vanished_node_come_back_elsewhere(cluster):
    await cluster.add_node("n1")
    await cluster.add_node("n2")
    await cluster.add_workload("web", on=["n1"])

    await cluster.delete(NODES, "n1")
    await asyncio.sleep(60)

    assert [pod["spec"]["nodeName"] for pod in await cluster.running_pods()] == ["n2"]


async def test_an_idle_cluster_has_nothing_to_wake_for(cluster):
    await cluster.add_group("workers", replicas=3)
    await cluster.add_daemon_set("logs")
    await cluster.add_workload("web", replicas=4, cpu="3")
    await cluster.add_budget("web", min_available=1)
    await asyncio.sleep(60)

    assert [timer for timer in asyncio.get_running_loop()._scheduled if not timer.cancelled()] == []


async def test_waiting_in_vain_says_what_was_seen(cluster):
    await cluster.add_group("workers")

    with pytest.raises(TimeoutError, match="Waited 30 s for 2, and last got 0"):
        await cluster.until(lambda: cluster.replicas("workers"), equals=2, within=30)


STORY = """
import asyncio, hashlib, sys
from tests.simulator.embedded import embedded_cluster
from controller.simulation.virtual_time import run_in_virtual_time

async def story():
    async with embedded_cluster(seed=int(sys.argv[1])) as cluster:
        await cluster.add_group("workers", replicas=3)
        await cluster.add_daemon_set("logs")
        await cluster.add_workload("web", replicas=6, cpu="1")
        await cluster.add_budget("web", max_unavailable=1)
        await cluster.start_rollout("workers")
        await asyncio.sleep(3600)
        print(hashlib.sha256(repr(cluster.workload_server.history).encode()).hexdigest())

run_in_virtual_time(story())
"""


def test_one_seed_gives_one_history_whatever_the_hash_seed():
    def history(seed, hash_seed):
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        return subprocess.check_output([sys.executable, "-c", STORY, seed], env=environment)

    assert history("1", "1") == history("1", "2") != history("2", "1")
