import asyncio
import re
from pathlib import Path

import pytest

from controller.kube.resources import PODS
from controller.model.events.groups import ShapeLearned
from controller.model.events.promises import PromiseBroken
from controller.model.events.removal import MachineRemoved
from controller.model.events.scale_up import ScaleUpDecided
from controller.model.names import ACCELERATOR_LABEL
from controller.simulation import kinds
from controller.simulation.provider import BootFault
from controller.status import cluster
from controller.telemetry import catalog
from controller.telemetry.meters import Meters
from tests.golden import check_golden
from tests.service import QUICK_SCALE_DOWN, samples

pytestmark = pytest.mark.virtual_time

GROUP = "node_group=MachineDeployment/default/a"
LABELS = "capacity.cluster-autoscaler.kubernetes.io/labels"
# These depend on the machine, or on how many turns and events the story happens to take.
UNSTEADY = re.compile(r"^(capstan_log_|\w+_(duration|last_activity|decisions_total|events_total))")


def pinned(scrape):
    lines = []
    for line in re.sub(r'(build|version)="[^"]*"', r'\1="..."', scrape).splitlines():
        if not line.startswith("# HELP") and ("_bucket" not in line or "+Inf" in line):
            lines.append(line.rpartition(" ")[0] if UNSTEADY.match(line) else line)
    return "\n".join(line for line in lines if not line.startswith("capstan_decisions_total{"))


async def test_the_scrape_after_a_scale_up_and_a_removal_is_pinned(world, replica):
    await world.add_group("a", minimum=1, replicas=1, maximum=5)
    await replica.start(emit_per_nodegroup_metrics=True, **QUICK_SCALE_DOWN)
    await world.add_workload("web", replicas=3, cpu="3")
    await world.add_pod("huge", cpu="64")
    await world.until_running("web", 3)
    await world.scale_workload("web", 2)
    await replica.until_logged(MachineRemoved)
    await asyncio.sleep(60)

    scrape = replica.meters.scrape().decode()
    check_golden(Path(__file__).with_name("scrape.txt"), pinned(scrape) + "\n")
    shown = set(re.findall(r"^# TYPE (\w+)", scrape, re.MULTILINE))
    absent = ("capstan_fleet_", "capstan_problems", "cluster_autoscaler_node_taints_count")
    assert shown == {m.name for m in catalog.METRICS if not m.name.startswith(absent)}
    found = samples(scrape)
    assert found["capstan_decisions_total{type=MachineRemoved}"] == 1
    assert found["capstan_node_provision_duration_seconds_count"] == 2
    assert 120 <= found["capstan_node_provision_duration_seconds_sum"] < 150
    activity = found["cluster_autoscaler_last_activity{activity=scaleUp}"]
    assert 0 <= round(world.clock.now().timestamp()) - activity <= 11


async def test_a_failed_scale_up_shows_as_backoff_until_that_runs_out(world, replica):
    await world.add_group("a", maximum=5, gpus=1, labels={"cluster-api/accelerator": "t4"})
    await world.break_group("a", BootFault.NEVER_BOOTS)
    await replica.start(
        emit_per_nodegroup_metrics=True, max_node_provision_time="2m", scale_down_enabled=False
    )
    await world.add_pod("web", cpu="3")
    await asyncio.sleep(30)
    assert replica.metrics()["cluster_autoscaler_nodes_count{state=unregistered}"] == 1
    assert replica.metrics()[f"capstan_promised_nodes{{{GROUP}}}"] == 1

    await replica.until_logged(PromiseBroken)
    await world.delete(PODS, "web")
    found = replica.metrics()
    gpu = "gpu_name=t4,gpu_resource_name=nvidia.com/gpu"
    assert found[f"cluster_autoscaler_failed_scale_ups_total{{{gpu},reason=timeout}}"] == 1
    assert found[f"cluster_autoscaler_node_group_backoff_status{{{GROUP},reason=timeout}}"] == 1
    assert found["cluster_autoscaler_failed_node_creations_total{reason=timeout}"] == 1
    assert 295 < found[f"capstan_group_backoff_seconds{{{GROUP}}}"] <= 300

    await asyncio.sleep(301)
    assert replica.metrics()[f"capstan_group_backoff_seconds{{{GROUP}}}"] == 0


async def test_the_gpu_labels_follow_the_template_source(world, replica):
    await world.add_group("a", replicas=1, maximum=5, gpus=1, labels={ACCELERATOR_LABEL: "t4"})
    await world.annotate(kinds.MACHINE_DEPLOYMENTS, "a", LABELS, f"{ACCELERATOR_LABEL}=a100")
    await replica.start(scale_down_enabled=False)
    await replica.until_logged(ShapeLearned)
    await replica.stop()

    await replica.start(scale_down_enabled=False, template_source="declared")
    await world.add_pod("one", cpu="3")
    await world.add_pod("two", cpu="3")
    await asyncio.sleep(30)

    gpu = "gpu_name=a100,gpu_resource_name=nvidia.com/gpu"
    assert replica.metrics()[f"cluster_autoscaler_scaled_up_nodes_total{{{gpu}}}"] == 1


async def test_a_machine_that_never_became_a_node_is_counted_when_it_is_removed(world, replica):
    await world.add_group("a", maximum=5)
    await world.break_group("a", BootFault.NEVER_BOOTS)
    await replica.start(max_node_provision_time="2m")
    await world.add_pod("web", cpu="3")
    await replica.until_logged(MachineRemoved)
    assert replica.metrics()["cluster_autoscaler_old_unregistered_nodes_removed_count"] == 1


async def test_taints_are_counted_by_type(world, replica):
    await world.add_group("a", replicas=2, minimum=2, taints=["team=x:NoSchedule"])
    await world.add_node(
        "b", taints=["busy:NoSchedule", "node.kubernetes.io/pid-pressure:NoSchedule"]
    )
    await replica.start(status_taint=["busy"])
    found = {k: v for k, v in replica.metrics().items() if "node_taints_count" in k}
    assert found == {
        "cluster_autoscaler_node_taints_count{type=other}": 2,
        "cluster_autoscaler_node_taints_count{type=status-taint}": 1,
        "cluster_autoscaler_node_taints_count{type=node.kubernetes.io/pid-pressure}": 1,
    }


async def test_the_cooldown_ends_when_its_group_is_no_longer_scaled(world, replica):
    await world.add_group("a", maximum=5)
    await replica.start()
    await world.add_workload("web", cpu="3")
    await world.until_running("web", 1)
    assert replica.metrics()["cluster_autoscaler_scale_down_in_cooldown"] == 1

    maximum = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size"
    await world.annotate(kinds.MACHINE_DEPLOYMENTS, "a", maximum, None)
    await asyncio.sleep(1)
    assert replica.metrics()["cluster_autoscaler_scale_down_in_cooldown"] == 0


async def test_a_drain_that_a_hook_holds_up_grows_old(world, replica):
    for node in await world.add_group("a", replicas=2, minimum=1):
        await world.hook(node, "pre-drain")
    await replica.start(**QUICK_SCALE_DOWN)
    age = f"capstan_oldest_drain_age_seconds{{{GROUP}}}"
    assert replica.metrics()[age] == 0
    await asyncio.sleep(400)
    assert 300 < replica.metrics()[age] < 370
    assert replica.metrics()[f"capstan_removals_in_progress{{{GROUP}}}"] == 1


async def test_a_pause_and_a_hook_that_we_cannot_lift_grow_old(world, replica):
    [machine] = await world.add_group("a", replicas=1, minimum=1)
    hook = "pre-drain.delete.hook.machine.cluster.x-k8s.io/capstan"
    await world.annotate(kinds.MACHINES, machine, hook, "")
    await world.annotate(kinds.MACHINE_DEPLOYMENTS, "a", "cluster.x-k8s.io/paused", "capstan")
    await replica.start(dry_run=True)
    await asyncio.sleep(100)
    await world.annotate(kinds.MACHINES, machine, "note", "changes nothing")
    assert replica.metrics()["capstan_oldest_hold_age_seconds{kind=hook}"] >= 100

    await world.annotate(kinds.MACHINES, machine, hook, None)
    await asyncio.sleep(1)
    assert replica.metrics()["capstan_oldest_hold_age_seconds{kind=hook}"] == 0
    assert replica.metrics()["capstan_oldest_hold_age_seconds{kind=pause}"] >= 101


async def test_a_dry_run_counts_decisions_and_no_nodes(world, replica):
    await world.add_group("a", maximum=5)
    await replica.start(dry_run=True)
    await world.add_pod("web", cpu="3")
    await replica.until_logged(ScaleUpDecided)
    found = replica.metrics()
    assert found["capstan_decisions_total{type=ScaleUpDecided}"] == 1
    assert found["cluster_autoscaler_scaled_up_nodes_total"] == 0
    assert f"cluster_autoscaler_node_group_min_count{{{GROUP}}}" not in found


async def test_a_refusal_for_the_total_of_cores_is_a_skipped_event(world, replica):
    await world.add_group("a", maximum=5)
    await replica.start(cores_total="0:2")
    await world.add_pod("web", cpu="3")
    await asyncio.sleep(30)
    skipped = "cluster_autoscaler_skipped_scale_events_count{direction=up,reason=CpuResourceLimit}"
    assert replica.metrics()[skipped] == 1


async def test_a_deleted_group_leaves_no_series(world, replica):
    await world.add_group("a", maximum=5)
    await replica.start()
    assert [name for name in replica.metrics() if GROUP in name]
    await world.delete(kinds.MACHINE_DEPLOYMENTS, "a")
    await asyncio.sleep(30)
    assert not [name for name in replica.metrics() if GROUP in name]


async def test_nodes_are_not_counted_again_for_a_scrape_or_for_pod_churn(
    world, replica, monkeypatch
):
    [node] = await world.add_group("a", replicas=1, minimum=1)
    await replica.start(scale_down_enabled=False)
    await asyncio.sleep(1200)
    counts, snapshot = [], cluster.ClusterSnapshot
    monkeypatch.setattr(
        cluster, "ClusterSnapshot", lambda *given: counts.append(1) or snapshot(*given)
    )
    await world.add_pod("web", on=node)
    for _ in range(5):
        await asyncio.sleep(15)
        replica.metrics()
    assert not counts

    await world.set_node_ready(node, False)
    await asyncio.sleep(1)
    assert replica.metrics()["cluster_autoscaler_nodes_count{state=unready}"] == 1


async def test_controllers_share_a_process_by_a_constant_label_and_processes_share_nothing():
    meters, other = Meters(), Meters()
    one, two = meters.scope(cluster="one"), meters.scope(cluster='t"w\no')
    one.add(catalog.DECISIONS, 1, "NodeKept")
    with one.showing(lambda: [(catalog.LEADER, 1)]), two.showing(lambda: [(catalog.LEADER, 0)]):
        assert samples(meters.scrape().decode()) == {
            "capstan_decisions_total{cluster=one,type=NodeKept}": 1,
            "capstan_leader{cluster=one}": 1,
            'capstan_leader{cluster=t"w\no}': 0,
        }
    assert b"capstan_leader" not in meters.scrape()
    assert other.scrape() == b""
