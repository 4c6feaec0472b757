"""Which nodes are candidates, by their group, their age and their utilization."""

from datetime import timedelta

import pytest

from controller.model.events.scale_down import NodeKept
from controller.model.facts.groups import Cluster, Group, GroupOptions
from controller.model.facts.machines import Machine, MachineSet
from controller.model.facts.nodes import Node
from controller.model.names import ACCELERATOR_LABEL
from controller.model.reasons.discovery import MalformedAnnotation
from tests.planning.disruption.sketch import CLUSTER, GIB, LONG_AGO, START, Sketch

GROUP = "MachineDeployment/ns/a"
GPU = "nvidia.com/gpu"
SLIP = MalformedAnnotation("scaledownunneededtime", "7d", "Write hours.")


@pytest.mark.parametrize(
    ("kind", "key", "fields", "verdict"),
    [
        (Group, GROUP, {"minimum": 2}, "AtMinimum"),
        (Group, GROUP, {"pause": ""}, "Paused"),
        (Group, GROUP, {"unread_protection": SLIP}, "MalformedAnnotation"),
        (Cluster, CLUSTER, {"paused": True}, "Paused"),
        (MachineSet, "MachineSet/ns/a", {"paused": True}, "PausedObject"),
        (Machine, "ns/a0", {"paused": True}, "PausedObject"),
        (Machine, "ns/a0", {"deleting": START}, "OnItsWayOut"),
        (Machine, "ns/a0", {"updating": True}, "StillStarting"),
        (Machine, "ns/a1", {"updating": True}, "NewInRollout"),
        (Machine, "ns/a1", {"node": "a0"}, "IdentityInDoubt"),
        (Machine, "ns/a1", {"marked": True}, "unneeded"),
        (Node, "a0", {"scale_down_disabled": True}, "OptedOut"),
        (Node, "a0", {"ready": False, "created": START}, "StillStarting"),
        (Node, "a0", {"cordoned": True}, "unneeded"),
    ],
)
def test_an_empty_node_stays_for_a_named_reason(kind, key, fields, verdict):
    sketch = Sketch()
    sketch.add_group("a", 2)
    sketch.add_group("others", 2, minimum=2)
    sketch.change(kind, key, **fields)
    assert sketch.settle().verdict("a0") == verdict


def test_a_node_outside_every_group_stays():
    sketch = Sketch()
    sketch.add_group("a", 1)
    sketch.log(Node("control-plane", "uid", LONG_AGO))
    assert sketch.settle().verdict("control-plane") == "InNoGroup"


@pytest.mark.parametrize(
    ("pods", "settings", "options", "verdict"),
    [
        ({"cpu": 1000}, {}, {}, "unneeded"),
        ({"cpu": 1001}, {}, {}, "WellUsed"),
        ({"requests": {"memory": 9 * GIB}}, {}, {}, "WellUsed"),
        ({"cpu": 1500}, {"scale_down_utilization_threshold": 0.7}, {}, "unneeded"),
        ({"cpu": 1500}, {}, {"scale_down_utilization_threshold": 0.7}, "unneeded"),
        ({"cpu": 1}, {}, {"scale_down_utilization_threshold": 0.0}, "WellUsed"),
        ({"cpu": 2900, "priority": -11}, {}, {}, "unneeded"),
        ({"cpu": 1500, "daemon": True}, {}, {}, "WellUsed"),
        ({"cpu": 2000, "daemon": True}, {"ignore_daemonsets_utilization": True}, {}, "unneeded"),
        ({"cpu": 2001, "daemon": True}, {"ignore_daemonsets_utilization": True}, {}, "WellUsed"),
        ({"cpu": 1500, "mirror": True}, {"ignore_daemonsets_utilization": True}, {}, "WellUsed"),
        ({"cpu": 1500, "mirror": True}, {"ignore_mirror_pods_utilization": True}, {}, "unneeded"),
    ],
)
def test_a_node_above_its_threshold_stays(pods, settings, options, verdict):
    sketch = Sketch(**settings)
    sketch.add_group("a", 1, options=GroupOptions(**options))
    sketch.add_group("spare", 1, minimum=1)
    sketch.add_pods("quarter", "a0", cpu=1000)
    sketch.add_pods("more", "a0", **pods)
    assert sketch.settle().verdict("a0") == verdict


@pytest.mark.parametrize(
    ("gpus", "threshold", "verdict"),
    [(2, 0.5, "unneeded"), (3, 0.5, "WellUsed"), (2, 0.25, "WellUsed")],
)
def test_a_gpu_node_is_judged_by_its_gpus_alone(gpus, threshold, verdict):
    sketch = Sketch(scale_down_gpu_utilization_threshold=threshold)
    sketch.add_group("a", 1, {GPU: 4})
    sketch.add_group("spare", 1, {GPU: 4}, minimum=1)
    sketch.add_pods("train", "a0", cpu=3500, requests={GPU: gpus})
    assert sketch.settle().verdict("a0") == verdict


def test_a_gpu_node_that_offers_no_gpu_is_unready_and_unused():
    sketch = Sketch()
    sketch.add_group("a", 1)
    sketch.change(Node, "a0", labels={ACCELERATOR_LABEL: "t4"})
    sketch.add_pods("agent", "a0", cpu=3000, daemon=True)
    finding = sketch.settle().timers["a0"].finding
    assert (finding.ready, finding.utilization) == (False, 0)


@pytest.mark.parametrize("flag", ["scale_down_enabled", "scale_down_unready_enabled"])
def test_a_switch_that_is_off_is_named(flag):
    sketch = Sketch(**{flag: False})
    sketch.add_group("a", 1)
    sketch.change(Node, "a0", ready=False)
    assert sketch.watch(30).reason("a0").flag == flag.replace("_", "-")


def test_a_group_that_is_mostly_unready_is_left_alone_while_others_shrink():
    sketch = Sketch()
    sketch.add_group("a", 5)
    sketch.add_group("b", 1)
    for index in range(4):
        sketch.change(Node, f"a{index}", ready=False)
    assert sketch.watch(30).victims() == ["b0"]
    assert {sketch.verdict(f"a{index}") for index in range(5)} == {"GroupUnhealthy"}


def test_a_groups_minimum_node_age_beats_the_flag():
    sketch = Sketch(scale_down_min_node_age="1h")
    sketch.add_group("a", 1, options=GroupOptions(scale_down_min_node_age=timedelta(minutes=5)))
    sketch.add_group("b", 1)
    for node in ("a0", "b0"):
        sketch.change(Node, node, created=START)
    assert sketch.watch(5).verdict("a0") == "unneeded"
    assert sketch.reason("b0").until == START + timedelta(hours=1)


def test_a_refusal_is_logged_again_only_when_its_kind_changes():
    sketch = Sketch()
    sketch.add_group("a", 1)
    sketch.add_pods("one", "a0", cpu=2500)
    sketch.settle().add_pods("two", "a0", controller="")
    sketch.settle().remove_pod("ns/one-0")
    logged = [decision.reason.gist() for decision in sketch.settle().decided(NodeKept)]
    assert logged == [("WellUsed",), ("PodBlocks", "NoController")]
