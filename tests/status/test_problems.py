"""Whatever stops a group or changes a choice is told in the log, as an Event and as a metric."""

import asyncio
import logging
import re
from pathlib import Path

import pytest
import yaml

from controller.kube.api import Ref
from controller.kube.resources import CONFIG_MAPS, NODES
from controller.model.events.removal import RemovalAbandoned
from controller.model.names import PRIORITY_CONFIG_MAP
from controller.model.reason import Reason
from controller.model.reasons.demand import Gated
from controller.model.reasons.limits import ProviderWouldChoose
from controller.planning.disruption.blockers import groups as shrinking
from controller.planning.limits import floor, group_blockers
from controller.simulation.kinds import MACHINE_DEPLOYMENTS
from controller.simulation.provider import BootFault
from controller.status import groups
from controller.status.problems import Effect
from tests.service import QUICK_SCALE_DOWN, kubernetes_events, status_of
from tests.telemetry.test_references import example

pytestmark = pytest.mark.virtual_time

A = "MachineDeployment/default/a"
MINIMUM = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size"
HEALTHY = f"cluster_autoscaler_node_group_healthiness{{node_group={A}}}"
ALERTS = Path(__file__).parents[2] / "deploy/chart/files/alerts.yaml"


def problems(replica):
    found = (re.fullmatch(r"capstan_problems{(.*)}", name) for name in replica.metrics())
    return {tuple(re.findall(r"=([^,]*)", each[1])) for each in found if each}


def warnings(caplog, text=""):
    found = (r.getMessage() for r in caplog.records if r.levelno == logging.WARNING)
    return [message for message in found if text in message]


async def told(world, reason):
    events = await kubernetes_events(world.workload, reason)
    return [event for event in events if event["type"] == "Warning"]


async def set_priorities(world, text):
    metadata = {"namespace": "kube-system", "name": PRIORITY_CONFIG_MAP}
    await world.workload.create(CONFIG_MAPS, {"metadata": metadata, "data": {"priorities": text}})


@pytest.mark.parametrize(
    ("module", "rule", "effect", "event"),
    [
        (group_blockers, "growth_blocker", "CannotGrow", "CannotScaleUp"),
        (shrinking, "shrink_blocker", "CannotShrink", "CannotScaleDown"),
    ],
)
async def test_no_reason_can_stop_a_group_in_silence(
    world, replica, caplog, monkeypatch, module, rule, effect, event
):
    """Every reason that exists is put into the planner's mouth, whether or not it is used so."""
    quiet = groups.AS_CONFIGURED if effect == "CannotShrink" else ()
    kinds = [k for k in Reason.by_code.values() if k.__module__.startswith("controller.")]
    reasons = {f"g{n}": example(k, cause=Gated()) for n, k in enumerate(kinds) if k not in quiet}
    for name in reasons:
        await world.add_group(name, maximum=5)
    monkeypatch.setattr(module, rule, lambda _, group: reasons[group.key.rpartition("/")[2]])
    await replica.start(write_status_configmap=False)
    await asyncio.sleep(15)

    codes = {f"MachineDeployment/default/{name}": each.code for name, each in reasons.items()}
    assert problems(replica) == {(effect, key, code) for key, code in codes.items()}
    assert {message.split()[0] for message in warnings(caplog, " cannot ")} == codes.keys()
    assert {each["involvedObject"]["name"] for each in await told(world, event)} == reasons.keys()


async def test_every_effect_has_an_alert_that_takes_any_reason():
    [group] = yaml.safe_load(ALERTS.read_text())["groups"]
    rules = [rule["expr"] for rule in group["rules"] if "capstan_problems" in rule["expr"]]
    assert sorted(re.search(r'effect="(\w+)"', rule)[1] for rule in rules) == sorted(Effect)
    assert not [rule for rule in rules if re.search(r"reason\s*[=!]", rule)]


async def test_a_cluster_in_good_order_has_no_problem(world, replica, caplog):
    await world.add_group("a", replicas=2, minimum=2, maximum=2)
    await world.add_group("not-scaled", replicas=1, maximum=None)
    await world.add_pod("filler", cpu="64")
    await replica.start(expendable_pods_priority_cutoff=1, max_node_provision_time="1m")
    await asyncio.sleep(90)
    assert (problems(replica), warnings(caplog), await told(world, "")) == (set(), [], [])


async def test_a_group_with_its_minimum_above_its_maximum_stays_in_sight(world, replica, caplog):
    await world.add_group("a", replicas=1, maximum=5)
    await world.add_group("b", maximum=5)
    await replica.start(emit_per_nodegroup_metrics=True)
    await world.annotate(MACHINE_DEPLOYMENTS, "a", MINIMUM, "6")
    await asyncio.sleep(25)

    assert problems(replica) == {("CannotGrow", A, "InvertedBounds")}
    found = replica.metrics()
    assert (found[HEALTHY], found[f"capstan_group_replicas{{node_group={A}}}"]) == (0, 1)
    [warning] = warnings(caplog)
    assert warning.startswith(f"{A} cannot grow: its minimum size 6 exceeds its maximum 5. Lower ")
    assert {event["message"] for event in await told(world, "CannotScaleUp")} == {warning}

    await world.annotate(MACHINE_DEPLOYMENTS, "a", MINIMUM, "1")
    await asyncio.sleep(1)
    assert (problems(replica), replica.metrics()[HEALTHY]) == (set(), 1)


async def test_a_group_whose_replicas_are_reset_does_not_read_as_healthy(world, replica):
    await world.add_group("a", maximum=5)
    await replica.start(emit_per_nodegroup_metrics=True)
    await world.add_pod("web", cpu="3")
    for _ in range(3):
        await asyncio.sleep(3)
        await world.scale_group("a", 0)
    await asyncio.sleep(12)

    assert problems(replica) == {
        ("CannotGrow", A, "ReplicasContested"),
        ("Misconfigured", A, "ReplicasUndone"),
    }
    assert replica.metrics()[HEALTHY] == 0
    status = await status_of(world.workload)
    [group], [problem, _] = status["nodeGroups"], status["problems"]
    assert group["health"]["status"] == group["scaleUp"]["status"] == "Unhealthy"
    assert "has undone our change of replicas" in problem["message"]


async def test_a_problem_is_told_again_before_its_event_expires(world, replica, caplog):
    await world.add_group("a", maximum=5)
    await world.pause("a")
    await replica.start(write_status_configmap=False)
    await asyncio.sleep(29 * 60)
    assert len(warnings(caplog)) == 1
    await asyncio.sleep(2 * 60)
    [event] = await told(world, "CannotScaleUp")
    assert (len(warnings(caplog)), event["count"]) == (2, 2)


async def test_a_deleted_priority_map_is_a_changed_choice(world, replica, caplog):
    for name in ("a", "spot"):
        await world.add_group(name, maximum=5)
    await set_priorities(world, "10: ['spot']")
    await replica.start(expander="priority")
    await asyncio.sleep(15)
    assert problems(replica) == {("ChoiceChanged", A, "NoPriority")}
    assert await told(world, "ChosenLast")

    await world.workload.delete(Ref(CONFIG_MAPS, "kube-system", PRIORITY_CONFIG_MAP))
    await asyncio.sleep(15)
    assert problems(replica) == {("ChoiceChanged", "PrioritiesMissing")}
    [event] = await told(world, "PriorityConfigMapInvalid")
    assert warnings(caplog, "does not exist") == [event["message"]]


async def test_a_slip_on_a_node_is_told_on_that_node(world, replica):
    [node] = await world.add_group("a", replicas=1, minimum=1)
    await world.annotate(NODES, node, "cluster-autoscaler.kubernetes.io/scale-down-disabled", "yes")
    await replica.start()
    await asyncio.sleep(15)
    assert problems(replica) == {("Misconfigured", "MalformedNodeAnnotation")}
    assert [each["involvedObject"]["name"] for each in await told(world, "Misconfigured")] == [node]


async def test_an_unsupported_version_is_a_problem_until_the_upgrade(world, replica):
    supported, replica.api.kubernetes_version = replica.api.kubernetes_version, "v1.29.0"
    await world.add_group("a")
    await replica.start()
    await asyncio.sleep(15)
    assert problems(replica) == {("Misconfigured", "UnsupportedVersion")}
    [event] = await told(world, "Misconfigured")
    assert "runs Kubernetes 1.29" in event["message"]

    replica.api.kubernetes_version = supported
    await asyncio.sleep(11 * 60)
    assert not problems(replica)


async def test_a_removal_that_its_group_puts_off_for_long_is_a_problem(world, replica, monkeypatch):
    monkeypatch.setattr(floor, "floor_breach", lambda *_, **__: ProviderWouldChoose())
    await world.add_group("a", replicas=1)
    await replica.start(write_status_configmap=False, **QUICK_SCALE_DOWN)
    await asyncio.sleep(29 * 60)
    assert not problems(replica)
    await asyncio.sleep(3 * 60)
    assert problems(replica) == {("CannotShrink", A, "ProviderWouldChoose")}


async def test_removals_that_keep_failing_are_a_problem(world, replica):
    await world.add_group("a", replicas=1)
    replica.api.refuse(403, verb="delete")
    await replica.start(write_status_configmap=False, **QUICK_SCALE_DOWN)
    await replica.until_logged(RemovalAbandoned)
    assert not problems(replica)
    await replica.until_logged(RemovalAbandoned, 2)
    assert problems(replica) == {("CannotShrink", A, "RemovalsFailing")}


async def test_a_group_that_is_out_of_stock_is_a_problem(world, replica):
    await world.add_group("a", maximum=5)
    await world.break_group("a", BootFault.OUT_OF_STOCK)
    await replica.start(max_node_provision_time="2m")
    await world.add_pod("web", cpu="3")
    await asyncio.sleep(150)
    assert ("CannotGrow", A, "BackingOff") in problems(replica)


async def test_pods_that_wait_too_long_are_one_problem_for_their_workload(world, replica, caplog):
    await world.add_group("a", maximum=5)
    await replica.start(write_status_configmap=False)
    await world.add_workload("huge", replicas=3, cpu="64")
    await asyncio.sleep(14 * 60)
    assert not problems(replica)
    assert 14 * 60 <= replica.metrics()["capstan_oldest_pending_pod_age_seconds"] < 15 * 60

    await asyncio.sleep(80)
    assert replica.metrics()["capstan_problems{effect=PodWaiting,reason=PendingTooLong}"] == 3
    [event], [warning] = await told(world, "PendingTooLong"), warnings(caplog)
    assert warning == event["message"]
    assert f"capstan why pod/default/{event['involvedObject']['name']}" in warning


@pytest.mark.parametrize("has_status_map", [True, False])
async def test_too_many_unready_nodes_make_the_cluster_unhealthy(world, replica, has_status_map):
    nodes = await world.add_group("a", replicas=5, minimum=5)
    await replica.start(max_node_startup_time="1s", write_status_configmap=has_status_map)
    for node in nodes[:4]:
        await world.set_node_ready(node, False)
    await asyncio.sleep(25)
    assert ("ClusterUnhealthy", "TooManyUnready") in problems(replica)
    [event] = await told(world, "ClusterUnhealthy")
    assert "4 of its 5 nodes are not ready" in event["message"]
