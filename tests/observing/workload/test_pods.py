import json
from datetime import UTC, datetime

import msgspec
import pytest

from controller.model import codec
from controller.model.facts.pods import HostPort
from controller.observing.workload.pods import decode_pod
from tests.scheduling import manifests as m

NOTE = "cluster-autoscaler.kubernetes.io/"


def shape(**fields):
    return m.decode(m.pod("p", **fields))[1]


def cpu(amount, name="c", **fields):
    return m.container(name, {"cpu": amount}, **fields)


def sidecar(amount):
    return cpu(amount, restartPolicy="Always")


@pytest.mark.parametrize(
    ("spec", "millis"),
    [
        ({"containers": [cpu("1"), cpu(0.5)]}, 1500),
        ({"initContainers": [cpu("3"), cpu("2")]}, 3000),
        ({"initContainers": [sidecar("2")]}, 3000),
        ({"initContainers": [sidecar("2"), cpu("3")]}, 5000),
        ({"initContainers": [cpu("4"), sidecar("2")]}, 4000),
        ({"initContainers": [cpu("3")], "overhead": {"cpu": "250m"}}, 3250),
        ({"resources": {"requests": {"cpu": "2"}}, "overhead": {"cpu": "250m"}}, 2250),
        ({"resources": {"requests": {"memory": "1Gi"}, "limits": {"cpu": "8"}}}, 1000),
        ({"containers": [m.container()], "resources": {"limits": {"cpu": "8"}}}, 8000),
        ({"containers": [m.container(resources={"limits": {"cpu": "2"}})]}, 2000),
    ],
)
def test_requests_are_the_peak_over_the_pods_life(spec, millis):
    assert shape(**{"containers": [cpu("1")], **spec}).requests["cpu"] == millis


def test_fractions_of_a_byte_are_added_before_they_are_rounded():
    halves = [m.container(requests={"memory": "500m", "cpu": "0"})] * 3
    assert shape(containers=halves).requests == {"memory": 2, "pods": 1}


@pytest.mark.parametrize(
    ("actual", "allocated", "pending", "millis"),
    [
        ("1", "1", "Deferred", 2000),
        ("1", "1500m", "Infeasible", 1500),
        ("3", "2", "", 3000),
        ("1", "4", "", 4000),
    ],
)
def test_a_resizing_container_holds_the_most_that_it_may_have(actual, allocated, pending, millis):
    held = {"resources": {"requests": {"cpu": actual}}, "allocatedResources": {"cpu": allocated}}
    status = {
        "containerStatuses": [{"name": "c", **held}],
        "conditions": [{"type": "PodResizePending", "reason": pending}],
    }
    _, found = m.decode(m.pod("p", "n", containers=[cpu("2")]) | {"status": status})
    assert found.requests["cpu"] == millis


def replica(name, kind="ReplicaSet", labels=None, **spec):
    token = {"name": f"kube-api-access-{name}", "projected": {"sources": []}}
    spec["volumes"] = [token, *spec.get("volumes", ())]
    labels = {"app": "web", "pod-template-hash": "5d4f", **(labels or {})}
    return m.pod(name, name, labels, {"cpu": "1"}, metadata=m.owned_by(kind, "web-5d4f"), **spec)


def static_pod(name):
    notes = {"annotations": {"kubernetes.io/config.mirror": name}}
    return m.pod(f"proxy-{name}", name, metadata=m.owned_by("Node", name) | notes)


def indexed(name):
    keys = ("statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index")
    return replica(name, "StatefulSet", dict.fromkeys(keys, name), volumes=m.mounts(f"data-{name}"))


@pytest.mark.parametrize(
    ("make", "workload", "controller"),
    [
        (replica, "deployment/shop/web", "ReplicaSet/shop/web-5d4f"),
        (indexed, "statefulset/shop/web-5d4f", "StatefulSet/shop/web-5d4f"),
        (
            lambda name: replica(name, "DaemonSet", affinity=m.pinned_to(name)),
            "daemonset/shop/web-5d4f",
            "DaemonSet/shop/web-5d4f",
        ),
        (
            lambda name: replica(name, "Job", {"batch.kubernetes.io/job-completion-index": name}),
            "job/shop/web-5d4f",
            "Job/shop/web-5d4f",
        ),
        (static_pod, "", ""),
    ],
)
def test_the_pods_of_one_workload_share_one_shape_object(make, workload, controller):
    (_, first), (_, second) = m.decode(make("a")), m.decode(make("b"))
    assert first is second
    assert (first.workload, first.controller) == (workload, controller)
    assert (first.daemon, first.mirror) == (workload.startswith("daemonset"), make is static_pod)


def test_a_pod_keeps_its_fact_while_its_containers_start_and_restart():
    status = {
        "phase": "Running",
        "podIP": "10.0.0.7",
        "conditions": [{"type": "Ready", "status": "True", "lastProbeTime": None}],
        "containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": "1000m"}}}],
    }
    before, after = m.decode(replica("a")), m.decode(replica("a") | {"status": status})
    assert before[0] == after[0]
    assert before[1] is after[1]


def test_what_differs_between_siblings_is_kept_in_the_pod():
    manifest = indexed("0")
    manifest["spec"]["volumes"].append({"name": "tmp", "ephemeral": {}})
    manifest["metadata"]["deletionTimestamp"] = m.LATER
    pod, _ = decode_pod(msgspec.Raw(json.dumps(manifest).encode()))
    assert (pod.key, pod.uid, pod.node) == ("shop/0", "uid-of-0", "0")
    assert (pod.claims, pod.ephemeral_claims) == (("shop/data-0", "shop/0-tmp"), ("shop/0-tmp",))
    assert dict(pod.own_labels)["apps.kubernetes.io/pod-index"] == "0"
    assert pod.deleting == datetime(2030, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("node", "reason", "message"),
    [
        ("", "Unschedulable", "0/3 nodes"),
        ("", "SchedulingGated", None),
        ("n", "Unschedulable", None),
    ],
)
def test_only_an_unbound_pod_that_the_scheduler_refused_is_unschedulable(node, reason, message):
    refusal = {"type": "PodScheduled", "status": "False", "reason": reason, "message": "0/3 nodes"}
    status = {"conditions": [refusal], "nominatedNodeName": "x"}
    pod, _ = m.decode(m.pod("p", node, schedulingGates=[{"name": "g"}]) | {"status": status})
    assert (pod.unschedulable, pod.nominated, pod.gated) == (message, "" if node else "x", True)


@pytest.mark.parametrize("phase", ["Succeeded", "Failed"])
def test_a_finished_pod_has_no_fact(phase):
    assert m.decode(m.pod("p", "n") | {"status": {"phase": phase}}) is None


@pytest.mark.parametrize(
    ("key", "text", "field", "expected"),
    [
        ("safe-to-evict", " False ", "safe_to_evict", "false"),
        ("safe-to-evict", "On-Completion", "safe_to_evict", "on-completion"),
        ("enable-ds-eviction", "True", "evict_daemon", True),
        ("enable-ds-eviction", "false", "evict_daemon", False),
        ("daemonset-pod", "TRUE\n", "daemon", True),
        ("pod-scale-up-delay", " 1m30s", "scale_up_delay_seconds", 90),
        ("safe-to-evict-local-volumes", "other, cache", "local_volumes", ("logs",)),
    ],
)
def test_annotations_are_read_as_people_type_them(key, text, field, expected):
    volumes = [
        {"name": "cache", "emptyDir": {}},
        {"name": "ram", "emptyDir": {"medium": "Memory"}},
        {"name": "logs", "hostPath": {"path": "/var/log"}},
    ]
    found = shape(metadata={"annotations": {NOTE + key: text}}, volumes=volumes)
    assert (getattr(found, field), found.mistakes) == (expected, ())


@pytest.mark.parametrize(
    ("key", "text", "remedy"),
    [
        ("pod-scale-up-delay", "600", "Add a unit"),
        ("enable-ds-eviction", "yes", "Write true or false"),
    ],
)
def test_a_mistyped_annotation_is_reported_and_disables_only_itself(key, text, remedy):
    found = shape(metadata={"annotations": {NOTE + key: text}})
    assert (found.safe_to_evict, found.scale_up_delay_seconds, found.evict_daemon) == (
        None,
        0,
        None,
    )
    assert all(part in found.describe() for part in (NOTE + key, repr(text), remedy))


@pytest.mark.parametrize(
    ("where", "text", "taken_as", "remedy"),
    [
        ("annotations", "no", "false", "'no' is not a known value. Write true, false or on-"),
        ("labels", "false", "false", "Write it as an annotation"),
        ("labels", "true", None, "Write it as an annotation"),
    ],
)
def test_a_protection_that_cannot_be_read_protects(where, text, taken_as, remedy):
    found = shape(metadata={where: {NOTE + "safe-to-evict": text}})
    assert found.safe_to_evict == taken_as
    assert remedy in found.describe()


def test_host_ports_are_those_held_for_the_pods_whole_life():
    def listener(port, **fields):
        return m.container(ports=[{"containerPort": port}], **fields)

    early = [listener(1), listener(2, restartPolicy="Always")]
    found = shape(hostNetwork=True, initContainers=early, containers=[listener(3)])
    assert found.host_ports == (HostPort(2), HostPort(3))


def test_what_may_be_secret_enters_no_fact():
    private = {
        "env": [{"name": "KEY", "value": "hunter2"}],
        "command": ["hunter2"],
        "args": ["hunter2"],
    }
    notes = {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "hunter2"}}
    facts = m.decode(m.pod("p", containers=[m.container(**private)], metadata=notes))
    assert b"hunter2" not in b"".join(map(codec.encode, facts))
    assert facts[1] is shape()
