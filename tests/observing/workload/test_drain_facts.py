"""What decides whether a pod can be evicted, and whether it comes back."""

import json

import pytest

from controller.observing.workload.budgets import decode_budget
from controller.observing.workload.pod_controllers import decode_pod_controller
from tests.scheduling import manifests as m


def waiting(reason):
    return [{"name": "c", "state": {"waiting": {"reason": reason}}}]


def ready(status):
    return [{"type": "Ready", "status": status}]


@pytest.mark.parametrize(
    ("status", "ailment"),
    [
        ({"phase": "Running", "conditions": ready("True")}, None),
        ({"phase": "Running", "conditions": ready("False")}, "unready"),
        ({"phase": "Pending", "containerStatuses": waiting("ContainerCreating")}, None),
        ({"phase": "Pending", "containerStatuses": waiting("ImagePullBackOff")}, "unstartable"),
        ({"phase": "Pending", "initContainerStatuses": waiting("CrashLoopBackOff")}, "unstartable"),
    ],
)
def test_a_pod_ails_if_it_is_unready_or_cannot_start(status, ailment):
    assert m.decode(m.pod("p", "n") | {"status": status})[0].ailment == ailment


@pytest.mark.parametrize(
    ("version", "kind", "controller", "daemon"),
    [
        ("apps/v1", "StatefulSet", "StatefulSet", False),
        ("v1", "ReplicationController", "ReplicationController", False),
        ("apps.kruise.io/v1beta1", "StatefulSet", "StatefulSet.apps.kruise.io", False),
        ("apps.kruise.io/v1alpha1", "DaemonSet", "DaemonSet.apps.kruise.io", True),
        ("batch.volcano.sh/v1alpha1", "Job", "Job.batch.volcano.sh", False),
        ("argoproj.io/v1alpha1", "Workflow", "Workflow", False),
    ],
)
def test_a_custom_kind_named_like_a_built_in_one_carries_its_group(
    version, kind, controller, daemon
):
    pod = m.pod("p", "n")
    owner = {"apiVersion": version, "kind": kind, "name": "x", "controller": True}
    pod["metadata"]["ownerReferences"] = [owner]
    shape = m.decode(pod)[1]
    assert (shape.controller.partition("/")[0], shape.daemon) == (controller, daemon)
    assert shape.workload.startswith(f"{kind.lower()}/")


@pytest.mark.parametrize(
    ("policy", "healthy", "desired", "exempts"),
    [
        ("IfHealthyBudget", 2, 2, True),
        ("IfHealthyBudget", 1, 2, False),
        ("IfHealthyBudget", 0, 0, False),
        ("AlwaysAllow", 1, 2, True),
    ],
)
def test_a_budget_exempts_unready_pods_as_the_eviction_api_does(policy, healthy, desired, exempts):
    budget = {
        "metadata": {"name": "b", "namespace": "ns"},
        "spec": {"unhealthyPodEvictionPolicy": policy},
        "status": {"currentHealthy": healthy, "desiredHealthy": desired},
    }
    assert decode_budget(json.dumps(budget).encode()).exempts_unready == exempts


def test_a_controller_keeps_the_node_that_its_template_names():
    found = {"metadata": {"name": "r"}, "spec": {"template": {"spec": {"nodeName": "n"}}}}
    assert decode_pod_controller("ReplicaSet", json.dumps(found).encode()).node == "n"
