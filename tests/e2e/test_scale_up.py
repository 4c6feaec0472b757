"""`capstan run` as a process of its own, on the real control plane."""

import json

import pytest

from controller.simulation import kinds
from controller.simulation.provider import BootFault


@pytest.fixture
def run(capstan, control_plane):
    def start(*flags):
        return capstan.run(f"--kubeconfig={control_plane.kubeconfig}", "-v=1", *flags)

    return start


async def until_running(process, cluster, workload, count=1):
    async def running():
        return len(await cluster.running_pods(workload)) == count

    await process.until(running)


async def decisions(capstan, event_type):
    status, output = await capstan.command("history", f"--kind={event_type}", "-o", "jsonl")
    assert status == 0, output
    rows = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    return [row for row in rows if row["type"] == event_type]


async def assert_replays(capstan):
    status, output = await capstan.command("replay")
    assert status == 0, output


async def test_one_pod_gets_exactly_one_node(real_cluster, capstan, run):
    await real_cluster.add_group("workers")
    process = run("--cloud-provider=clusterapi", "-v=4")
    await real_cluster.add_workload("web", cpu="3")
    await until_running(process, real_cluster, "web")
    await process.until_output("is usable")

    assert await real_cluster.replicas("workers") == 1
    [pod] = await real_cluster.pods("web")
    [decided] = await decisions(capstan, "ScaleUpDecided")
    assert f"pod/default/{pod['metadata']['name']}" in decided["subjects"]
    await assert_replays(capstan)


@pytest.mark.parametrize("lose_log", [False, True])
async def test_a_kill_during_the_boot_adds_no_second_node(real_cluster, capstan, run, lose_log):
    # The boot lasts until the test lets it finish.
    await real_cluster.add_group("workers", fault=BootFault.NEVER_BOOTS)
    first = run("--leader-elect=false")
    await real_cluster.add_workload("web", cpu="3")
    await first.until(lambda: real_cluster.machines("workers"))
    first.kill()
    if lose_log:
        capstan.lose_log()

    second = run("--leader-elect=false")
    await real_cluster.scale_workload("web", 0)
    await real_cluster.add_workload("successor", cpu="3")
    await second.until_output("No second scale-up for 1 pod (default/successor")
    await real_cluster.repair_group("workers")
    await until_running(second, real_cluster, "successor")

    assert await real_cluster.replicas("workers") == 1
    assert len(await decisions(capstan, "ScaleUpDecided")) == (0 if lose_log else 1)
    await assert_replays(capstan)


async def test_pods_for_ten_of_fifty_groups_grow_all_ten_in_one_pass(real_cluster, capstan, run):
    for number in range(50):
        await real_cluster.add_group(f"g{number}", labels={"pool": str(number)})
    for number in range(0, 50, 5):
        await real_cluster.add_pod(f"p{number}", cpu="3", node_selector={"pool": str(number)})
    await real_cluster.until(lambda: all_unschedulable(real_cluster), within=120)
    process = run()
    await until_running(process, real_cluster, "", 10)

    groups = await real_cluster.find(kinds.MACHINE_DEPLOYMENTS)
    sizes = {group["metadata"]["name"]: group["spec"]["replicas"] for group in groups}
    assert sizes == {f"g{number}": int(number % 5 == 0) for number in range(50)}
    positions = [row["seq"] for row in await decisions(capstan, "ScaleUpDecided")]
    assert positions == list(range(positions[0], positions[0] + 10))
    await assert_replays(capstan)


async def all_unschedulable(cluster):
    return all(pod["status"].get("conditions") for pod in await cluster.pods())


async def test_a_dry_run_writes_nothing(real_cluster, run):
    await real_cluster.add_group("workers")
    await real_cluster.add_workload("web", cpu="3")
    process = run("--dry-run")
    await process.until_output("Would scale up")
    await process.until_output("No second scale-up")

    group = await real_cluster.group("workers")
    assert (group["spec"]["replicas"], group["metadata"]["generation"]) == (0, 1)


@pytest.mark.parametrize(
    ("node", "pod"),
    [
        (
            {"boot_taints": ["node.cilium.io/agent-not-ready"], "boot_taint_seconds": 4},
            {"cpu": "3"},
        ),
        (
            {"gpus": 1, "gpu_delay_seconds": 4, "declares": "annotations"},
            {"resources": {"nvidia.com/gpu": "1"}},
        ),
    ],
    ids=["boot taint", "late GPU"],
)
async def test_a_ready_node_that_is_not_usable_yet_is_waited_for(real_cluster, run, node, pod):
    await real_cluster.add_group("workers", **node)
    await real_cluster.add_group("wasteful", node_cpu="64", **node)
    process = run()
    await real_cluster.add_workload("web", **pod)
    await until_running(process, real_cluster, "web")
    assert [await real_cluster.replicas(name) for name in ("workers", "wasteful")] == [1, 0]


async def test_a_critical_daemon_set_counts_before_it_runs(real_cluster, run):
    await real_cluster.add_group("small")
    await real_cluster.add_group("large", node_cpu="8")
    await real_cluster.add_daemon_set("agent", cpu="1", priority_class="system-node-critical")
    process = run()
    await real_cluster.add_workload("web", cpu="3500m")
    await until_running(process, real_cluster, "web")
    await until_running(process, real_cluster, "agent")
    assert [await real_cluster.replicas(name) for name in ("small", "large")] == [0, 1]


async def test_a_group_whose_only_node_is_cordoned_grows(real_cluster, run):
    [node] = await real_cluster.add_group("workers", replicas=1, declares="nothing")
    await real_cluster.cordon(node)
    process = run()
    await real_cluster.add_workload("web", cpu="3")
    await until_running(process, real_cluster, "web")
    assert await real_cluster.replicas("workers") == 2
