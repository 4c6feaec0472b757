"""A rebuilt object is observed as the fact that it was rebuilt from."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from msgspec.json import encode

from controller.model.facts.groups import Declaration, Group, GroupOptions, Priorities
from controller.model.facts.machines import DrainRule, ScopedSelector
from controller.model.facts.pods import HostPort, Pod, Shape
from controller.model.facts.prices import Price, Prices
from controller.model.facts.selectors import (
    NodeTerm,
    PodTerm,
    Requirement,
    Selector,
    Spread,
    Taint,
    Toleration,
)
from controller.observing.annotations.parsing import AnnotationKeys
from controller.observing.management.drain_rules import decode_drain_rule
from controller.observing.management.groups import decode_group
from controller.observing.workload.pods import decode_pod
from controller.observing.workload.prices import decode_prices
from controller.observing.workload.priorities import decode_priorities
from controller.simulation.documents import merge
from controller.simulation.rerun.designs import annotations_of
from controller.simulation.rerun.manifests import (
    drain_rule_spec,
    pod_annotations,
    pod_template,
    prices_data,
    priorities_data,
)

IDENTITY = {"metadata": {"name": "it", "namespace": "shop", "uid": "1"}}
WEB = Selector((Requirement("app", "In", ("web",)),))
BIG = Requirement("size", "Gt", ("4",))


def observed(template):
    return replace(decode_pod(encode(merge(template, IDENTITY)))[1], key="")


def test_a_pod_keeps_its_scheduling_rules():
    shape = Shape(
        key="",
        namespace="shop",
        labels={"app": "web"},
        requests={"cpu": 1500, "memory": 3 << 29, "nvidia.com/gpu": 1, "pods": 1},
        tolerations=(Toleration("gpu", "Exists"), Toleration("a", "Equal", "b", "NoExecute")),
        priority=-5,
        preempts=False,
        scale_up_delay_seconds=90,
        safe_to_evict="on-completion",
        evict_daemon=False,
        local_volumes=("cache",),
        grace_seconds=7,
        node_affinity=(NodeTerm(Selector((BIG,))), NodeTerm(WEB)),
        host_ports=(HostPort(53, "UDP"),),
        affinity=(PodTerm("zone", WEB, (), Selector()),),
        anti_affinity=(PodTerm("host", None, ("a", "b")),),
        spread=(Spread(PodTerm("zone", WEB, ("shop",)), 2, 3, False, True),),
    )
    assert observed(pod_template(shape)) == shape


def test_a_node_selector_and_a_volume_narrow_every_alternative():
    zone = Requirement("zone", "In", ("a",))
    shape = Shape("", "shop", node_selector=WEB, node_affinity=(NodeTerm(Selector((BIG,))),))
    [term] = observed(pod_template(shape, (zone,))).node_affinity
    assert term.labels.requirements == (*WEB.requirements, BIG, zone)


def test_drain_rules_and_priorities_come_back_unchanged():
    rule = DrainRule("shop/it", "Skip", (ScopedSelector(scope=WEB),), (ScopedSelector(WEB),))
    priorities = Priorities("shop/it", ((20, (r".*sp\.ot", "on")), (-1, ("'",))))
    assert decode_drain_rule(encode(IDENTITY | {"spec": drain_rule_spec(rule)})) == rule
    assert decode_priorities(encode(IDENTITY | {"data": priorities_data(priorities)})) == priorities


def test_a_group_keeps_its_bounds_options_and_declaration():
    group = Group(
        key="MachineDeployment/shop/it",
        uid="1",
        cluster="shop/c",
        generation=1,
        replicas=0,
        minimum=1,
        maximum=7,
        pause="true",
        price=0.25,
        options=GroupOptions(0.3, None, timedelta(seconds=90), scale_down_during_rollout=False),
        declaration=Declaration(
            capacity={"cpu": 3500, "memory": 1 << 34, "pods": 30, "amd.com/gpu": 2},
            reserved={"cpu": 100},
            labels={"pool": "a", "empty": ""},
            taints=(Taint("gpu", "NoSchedule", "yes"), Taint("spot", "NoExecute")),
        ),
    )
    document = {
        "apiVersion": "cluster.x-k8s.io/v1beta2",
        "kind": "MachineDeployment",
        "metadata": IDENTITY["metadata"] | {"generation": 1, "annotations": annotations_of(group)},
        "spec": {"clusterName": "c", "replicas": 0},
    }
    found = decode_group(encode(document), AnnotationKeys("cluster.x-k8s.io"), ())
    assert replace(found, revision="") == group


def test_prices_and_the_lack_of_one():
    rows = (Price("a,b", "spot", "", 1e-05), Price("c", "on-demand", "zone-1", None))
    document = {"metadata": {"name": "prices"}, "data": prices_data(Prices("", rows))}
    assert decode_prices(encode(document)).rows == rows


def test_what_makes_a_pod_dear_to_evict():
    start = datetime(2030, 1, 1, tzinfo=UTC)
    pod = Pod("a/b", "uid", "shape", start, deletion_cost=-7, protected_until=start + timedelta(1))
    metadata = {
        "name": "b",
        "namespace": "a",
        "creationTimestamp": start,
        "annotations": pod_annotations(pod, start),
    }
    found, _ = decode_pod(
        encode({"metadata": metadata, "spec": {}, "status": {"startTime": start}})
    )
    assert (found.deletion_cost, found.protected_until) == (-7, pod.protected_until)
