"""Kubernetes Events."""

import asyncio

import pytest

from controller.kube.api import Ref
from controller.kube.resources import CONFIG_MAPS, EVENTS
from controller.model.events.promises import PromiseBroken
from controller.model.events.removal import (
    DeletionStuck,
    MachineRemoved,
    RemovalAbandoned,
    RemovalDecided,
    RemovalStuck,
    Step,
)
from controller.model.events.scale_up import ReplicasWritten, ScaleUpAbandoned, ScaleUpDecided
from controller.reporting import event_recorder
from controller.simulation.kinds import MACHINE_DEPLOYMENTS
from controller.simulation.provider import BootFault
from tests.service import QUICK_SCALE_DOWN, kubernetes_events

pytestmark = pytest.mark.virtual_time

UNNEEDED_TIME = "cluster.x-k8s.io/autoscaling-options-scaledownunneededtime"


async def reasons(world):
    await asyncio.sleep(1)
    events = await kubernetes_events(world.workload)
    return sorted((event["involvedObject"]["kind"], event["reason"]) for event in events)


async def on_group(world, reason):
    await asyncio.sleep(1)
    events = await kubernetes_events(world.workload, reason)
    return [event for event in events if event["involvedObject"]["kind"] == "MachineDeployment"]


async def test_a_scale_up_is_told_to_its_pod_and_group_with_its_decision(world, replica):
    await world.add_group("a", maximum=5)
    await replica.start()
    await world.add_workload("web", cpu="3")
    await world.add_pod("huge", cpu="64")
    await world.until_running("web", 1)

    assert await reasons(world) == [
        ("ConfigMap", "ScaledUpGroup"),
        ("MachineDeployment", "ScaledUpGroup"),
        ("Pod", "NotTriggerScaleUp"),
        ("Pod", "TriggeredScaleUp"),
    ]
    [decision], [pod] = replica.logged(ScaleUpDecided), await world.pods("web")
    [event] = await kubernetes_events(world.workload, "TriggeredScaleUp")
    assert event["message"] == (
        "pod triggered scale-up: [{MachineDeployment/default/a 0->1 (max: 5)}] "
        f"(decision #{decision.seq})"
    )
    assert event["metadata"]["annotations"] == {
        event_recorder.DECISION_ANNOTATION: str(decision.seq)
    }
    assert event["involvedObject"]["uid"] == pod["metadata"]["uid"]
    assert event["source"] == {"component": "cluster-autoscaler"}


async def test_a_removal_is_told_to_its_node_its_pods_and_its_group(world, replica):
    nodes = await world.add_group("a", replicas=2, minimum=1)
    await world.add_workload("web", replicas=2, cpu="500m", on=nodes)
    await replica.start(**QUICK_SCALE_DOWN)
    removed = await replica.until_logged(MachineRemoved)

    kinds = ["ConfigMap", "MachineDeployment", "Node", "Pod"]
    assert await reasons(world) == [(kind, "ScaleDown") for kind in kinds]
    for event in await kubernetes_events(world.workload):
        assert event["message"].endswith(f"(decision #{removed.event.decision})")


async def test_a_removal_that_is_given_up_is_a_warning_on_the_node(world, replica):
    await world.add_group("a", replicas=2, minimum=1)
    replica.api.refuse(422, verb="delete", kind="Machine", message="denied by policy")
    await replica.start(**QUICK_SCALE_DOWN)
    decision = await replica.until_logged(RemovalDecided)
    await world.until(lambda: kubernetes_events(world.workload, "ScaleDownFailed"))

    [event] = await kubernetes_events(world.workload, "ScaleDownFailed")
    assert event["type"] == "Warning"
    assert event["involvedObject"]["name"] == decision.event.victims[0].node
    assert "denied by policy" in event["message"]


async def test_a_timeout_and_the_taking_back_are_told_to_the_group(world, replica):
    await world.add_group("a", replicas=1, minimum=1, maximum=5)
    await world.add_pod("resident", cpu="3")
    await world.break_group("a", BootFault.NEVER_BOOTS)
    await replica.start(max_node_provision_time="1m")
    await world.add_pod("web", cpu="3")
    await replica.until_logged(PromiseBroken)
    assert await on_group(world, "ScaleUpTimedOut")
    await replica.until_logged(MachineRemoved)
    assert await on_group(world, "DeleteUnregistered")


async def test_a_failed_machine_that_cannot_be_deleted_is_told_to_the_group(world, replica):
    await world.add_group("a", maximum=5)
    await world.break_group("a", BootFault.FAILS)
    replica.api.refuse(422, verb="delete", kind="Machine", message="denied by policy")
    await replica.start()
    await world.add_pod("web", cpu="3")
    await replica.until_logged(RemovalAbandoned)

    [failed] = await on_group(world, "ScaleUpFailed")
    assert "The machine image does not exist" in failed["message"]
    [left] = await on_group(world, "DeleteUnregisteredFailed")
    assert "denied by policy" in left["message"]


async def test_replicas_that_cannot_be_taken_back_are_told_to_the_group(world, replica):
    await world.add_group("a", maximum=5)
    world.cluster_api_connection.refuse(403, verb="create", kind="Machine")
    await replica.start(max_node_provision_time="1m")
    await world.add_pod("web", cpu="3")
    await replica.until_logged(ReplicasWritten)
    replica.api.refuse(422, verb="patch", kind="MachineDeployment", message="denied by policy")
    await replica.until_logged(RemovalAbandoned)

    [event] = await on_group(world, "FailedToRevertScaleUp")
    assert "denied by policy" in event["message"]


async def test_a_pod_that_cannot_be_evicted_is_told_so(world, replica):
    nodes = await world.add_group("a", replicas=2, minimum=1)
    await world.add_workload("web", replicas=2, cpu="500m", on=nodes)
    replica.api.refuse(429, kind="Pod", verb="evict", message="the budget is spent")
    await replica.start(**QUICK_SCALE_DOWN, drain_by="autoscaler")
    abandoned = await replica.until_logged(RemovalAbandoned)
    await asyncio.sleep(1)

    events = await kubernetes_events(world.workload, "ScaleDownFailed")
    [event] = [each for each in events if each["involvedObject"]["kind"] == "Pod"]
    assert f"default/{event['involvedObject']['name']}" == abandoned.event.reason.pod
    assert "the budget is spent" in event["message"]


async def test_a_hook_that_cannot_be_lifted_is_told_to_the_group(world, replica):
    await world.add_group("a", replicas=2, minimum=1)

    def forbid_the_release(entries):
        if any(getattr(entry.event, "step", None) is Step.DELETE for entry in entries):
            replica.api.refuse(403, verb="patch", kind="Machine", message="denied by policy")

    await replica.start(**QUICK_SCALE_DOWN)
    replica.journal.subscribe(forbid_the_release)
    stuck = await replica.until_logged(RemovalStuck)

    [event] = await on_group(world, "RemovalStuck")
    assert event["type"] == "Warning"
    assert event["message"].endswith(f"(decision #{stuck.event.decision})")


async def test_a_drain_that_takes_too_long_is_a_warning_on_node_and_group(world, replica):
    for node in await world.add_group("a", replicas=2, minimum=1):
        await world.hook(node, "pre-drain")
    await replica.start(**QUICK_SCALE_DOWN)
    await replica.until_logged(DeletionStuck)
    assert {("Node", "DeletionStuck"), ("MachineDeployment", "DeletionStuck")} <= set(
        await reasons(world)
    )


async def test_what_an_operator_must_look_at_is_told_where_it_is(world, replica):
    [node] = await world.add_group("a", replicas=1, minimum=1, maximum=5)
    await world.add_group("paused", maximum=5)
    await world.pause("paused")
    await world.taint(node, "ToBeDeletedByClusterAutoscaler=1:NoSchedule")
    await world.annotate(MACHINE_DEPLOYMENTS, "a", UNNEEDED_TIME, "soon")
    metadata = {"namespace": "kube-system", "name": "cluster-autoscaler-priority-expander"}
    await world.workload.create(CONFIG_MAPS, {"metadata": metadata, "data": {"priorities": "["}})
    await replica.start(max_nodes_total=1, expander="priority")
    await world.add_workload("web", replicas=2, cpu="3")
    await asyncio.sleep(60)

    assert set(await reasons(world)) >= {
        ("ConfigMap", "MaxNodesTotalReached"),
        ("ConfigMap", "PriorityConfigMapInvalid"),
        ("MachineDeployment", "CannotScaleUp"),
        ("MachineDeployment", "Misconfigured"),
        ("Node", "ClusterAutoscalerCleanup"),
    }


@pytest.mark.parametrize(
    ("pattern", "unmatched", "none_matched"),
    [(".*", [], False), ("/a$", ["b"], False), ("/c$", ["a", "b"], True)],
)
async def test_groups_without_a_priority_are_told_to_the_priority_map(
    world, replica, pattern, unmatched, none_matched
):
    for name in ("a", "b"):
        await world.add_group(name, maximum=5)
    metadata = {"namespace": "kube-system", "name": "cluster-autoscaler-priority-expander"}
    data = {"priorities": f"10: ['{pattern}']"}
    await world.workload.create(CONFIG_MAPS, {"metadata": metadata, "data": data})
    await replica.start(expander="priority")
    await world.add_workload("web", cpu="3")
    await world.until_running("web", 1)

    events = await kubernetes_events(world.workload, "PriorityConfigMapNotMatchedGroup")
    assert sorted(event["message"].partition(",")[0][-1] for event in events) == unmatched
    assert all(event["involvedObject"]["name"] == metadata["name"] for event in events)
    told = await kubernetes_events(world.workload, "PriorityConfigMapNoGroupMatched")
    assert bool(told) == none_matched


async def test_a_repeat_raises_the_count_even_after_the_event_has_expired(world, replica):
    await world.add_group("a", maximum=5)
    replica.api.refuse(
        422, verb="patch", kind="MachineDeployment", message="no\x1b[2J" + "!" * 5000
    )
    await replica.start(initial_node_group_backoff_duration="10s")
    await world.add_pod("web", cpu="3")
    second = await replica.until_logged(ScaleUpAbandoned, 2)

    [event] = await on_group(world, "FailedToScaleUpGroup")
    assert event["count"] == 2
    assert event["message"].endswith(f"(decision #{second.event.decision})")
    assert event["message"].isprintable()
    assert len(event["message"]) <= 1024

    await world.workload.delete(Ref(EVENTS, "default", event["metadata"]["name"]))
    await replica.until_logged(ScaleUpAbandoned, 3)
    assert [event["count"] for event in await on_group(world, "FailedToScaleUpGroup")] == [3]


async def test_a_lost_reply_makes_no_second_event(world, replica):
    await world.add_group("a", maximum=5)
    await replica.start()
    replica.spare_api.lose_reply(kind="Event")
    await world.add_pod("huge", cpu="64")
    await asyncio.sleep(30)
    assert [event["count"] for event in await kubernetes_events(world.workload)] == [1]


async def test_a_flood_is_bounded_and_delays_neither_an_action_nor_a_groups_event(
    world, replica, monkeypatch
):
    monkeypatch.setattr(event_recorder, "MOST_QUEUED", 10)
    await world.add_group("a", maximum=5)
    await replica.start(write_status_configmap=False)
    replica.spare_api.latency_seconds = 4
    await world.add_workload("huge", replicas=30, cpu="64")
    await asyncio.sleep(2)
    await world.add_pod("web", cpu="3")

    await replica.until(lambda: replica.logged(ReplicasWritten), within=2)
    await world.until(lambda: on_group(world, "ScaledUpGroup"), within=10)
    await asyncio.sleep(50)
    found = replica.metrics()
    written, dropped = (
        found[f"capstan_kubernetes_events_total{{result={result}}}"]
        for result in ("written", "dropped")
    )
    assert written <= 13
    assert written + dropped == 32


async def test_without_permission_there_is_one_warning_and_scaling_goes_on(world, replica, caplog):
    await world.add_group("a", maximum=5)
    replica.spare_api.refuse(403)
    await replica.start()
    await world.add_workload("web", replicas=2, cpu="3")
    await world.until_running("web", 2)
    assert caplog.text.count("Cannot write an Event") == 1
    assert caplog.text.count("Cannot write ConfigMap") == 1
    assert replica.metrics()["capstan_kubernetes_events_total{result=failed}"] >= 3


async def test_a_dry_run_writes_neither_events_nor_status_nor_lease(world, replica):
    await world.add_group("a", maximum=5)
    await world.add_pod("huge", cpu="64")
    await world.add_pod("web", cpu="3")
    await replica.start(dry_run=True)
    await replica.until_logged(ScaleUpDecided)
    await asyncio.sleep(30)
    await replica.stop()
    assert not replica.spare_api.requests
    assert not [write for write in world.workload_server.history if write.client == "capstan"]
