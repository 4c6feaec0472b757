import json
from datetime import UTC, datetime

import pytest

from controller.model.facts.groups import InfraTemplate
from controller.model.facts.selectors import Taint
from controller.model.settings import Settings
from controller.observing.annotations.table import CAPACITY
from controller.observing.cluster_api import ClusterApi
from controller.observing.malformed import Malformed
from controller.observing.management.templates import decode_template
from tests.observing.documents import (
    CREATED,
    DECODE,
    INFRASTRUCTURE,
    MAX,
    MIN,
    document,
    scalable,
    template,
)

MANAGED_BY = "cluster.x-k8s.io/replicas-managed-by"


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({}, None),
        ({"annotations": {MIN: None}}, None),
        ({"annotations": {MIN: None, MAX: None}}, "NoBounds"),
        ({"annotations": {MAX: None}}, "NoBounds"),
        ({"annotations": {MIN: "0", MAX: "0"}}, "ZeroMaximum"),
        ({"annotations": {MIN: "6"}}, "InvertedBounds"),
        ({"annotations": {MIN: "-1"}}, "MalformedAnnotation"),
        ({"annotations": {MAX: "five"}}, "MalformedAnnotation"),
        ({"annotations": {MANAGED_BY: ""}}, "ExternallyScaled"),
        ({"annotations": {MANAGED_BY: "false"}}, None),
        ({"deletionTimestamp": CREATED}, "GroupBeingDeleted"),
        ({"spec": {"replicas": None}}, "ReplicasUnset"),
    ],
)
def test_a_group_that_is_not_ours_says_why(changes, code):
    excluded = DECODE.group(scalable(**changes)).excluded

    assert (excluded and excluded.code) == code


@pytest.mark.parametrize(
    ("flags", "selected"),
    [
        (["namespace=default,clusterName=demo,team=x"], True),
        (["namespace=default,clusterName=other"], False),
        (["namespace=other"], False),
        (["team=y"], False),
        (["tier="], False),
        (["namespace=other", "team=x"], True),
    ],
)
def test_auto_discovery_needs_all_conditions_of_any_one_flag(flags, selected):
    settings = Settings(node_group_auto_discovery=[f"clusterapi:{flag}" for flag in flags])
    api = ClusterApi(settings.capi_group, {}, settings.node_group_auto_discovery)

    excluded = api.group(scalable(labels={"team": "x"})).excluded

    assert (excluded and excluded.code) == (None if selected else "NotSelected")


def test_both_versions_give_the_same_fact():
    strategy = {"type": "OnDelete", "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": 2}}
    old_reference = {
        "apiVersion": f"{INFRASTRUCTURE}/v1alpha7",
        "kind": "SimulatedMachineTemplate",
        "name": "small",
        "namespace": "default",
    }
    old = {
        "strategy": strategy,
        "rolloutAfter": CREATED,
        "template": template(infrastructureRef=old_reference),
    }

    group = DECODE.group(scalable(spec={"rollout": {"strategy": strategy, "after": CREATED}}))

    assert group == DECODE.group(scalable(version="v1beta1", spec=old))
    assert (group.on_delete, group.max_surge, group.max_unavailable) == (True, "25%", 2)
    assert group.rollout_after == datetime(2026, 1, 1, tzinfo=UTC)
    assert group.infrastructure == f"SimulatedMachineTemplate.{INFRASTRUCTURE}/default/small"


@pytest.mark.parametrize(
    ("change", "rolls_out"),
    [
        ({"version": "v1.35.0"}, True),
        ({"failureDomain": "b"}, True),
        ({"infrastructureRef": {"apiGroup": INFRASTRUCTURE, "kind": "K", "name": "small"}}, True),
        ({"bootstrap": {"dataSecretName": "other"}}, True),
        ({"bootstrap": {"configRef": {"kind": "KubeadmConfigTemplate", "name": "b"}}}, True),
        ({"labels": {"team": "x"}}, False),
        ({"taints": [{"key": "a", "effect": "NoSchedule", "propagation": "Always"}]}, False),
        ({"deletion": {"nodeDrainTimeoutSeconds": 5}, "minReadySeconds": 3}, False),
    ],
)
def test_the_revision_changes_with_exactly_the_fields_that_cause_a_rollout(change, rolls_out):
    machine_set = DECODE.machine_set(scalable(kind="MachineSet"))
    group = DECODE.group(scalable(spec={"template": template(**change)}))

    assert (group.revision != machine_set.revision) == rolls_out


def test_only_labels_that_reach_nodes_count_and_annotations_win():
    reaching = [
        "node-role.kubernetes.io/batch",
        "node.cluster.x-k8s.io/pool",
        "my.node-restriction.kubernetes.io/a",
    ]
    staying = ["team", "my.node-role.kubernetes.io/a", "mynode.cluster.x-k8s.io/a"]
    taints = [{"key": "a", "value": "1", "effect": e} for e in ("NoSchedule", "NoExecute")]
    annotations = {f"{CAPACITY}labels": f"{reaching[1]}=y", f"{CAPACITY}taints": "a=2:NoSchedule"}
    spec = {"template": template(dict.fromkeys(reaching + staying, "x"), taints=taints)}

    declaration = DECODE.group(scalable(annotations=annotations, spec=spec)).declaration

    assert declaration.labels == dict(zip(reaching, "xyx", strict=True))
    assert declaration.taints == (Taint("a", "NoSchedule", "2"), Taint("a", "NoExecute", "1"))


def test_the_manager_of_replicas_is_named():
    def entry(manager, time, field):
        return {"manager": manager, "time": time, "fieldsV1": {"f:spec": {field: {}}}}

    entries = [
        entry("argocd", "2026-01-02T00:00:00Z", "f:replicas"),
        entry("helm", "2026-01-01T00:00:00Z", "f:replicas"),
        entry("kubectl", "2026-01-03T00:00:00Z", "f:paused"),
    ]

    assert DECODE.group(scalable(managedFields=entries)).replicas_manager == "argocd"


def test_a_topology_entry_that_sets_replicas_can_be_matched_with_its_group():
    workers = {"machineDeployments": [{"name": "md-0", "replicas": 0}, {"name": "md-1"}]}
    cluster = DECODE.cluster(document("Cluster", spec={"topology": {"workers": workers}}))
    group = DECODE.group(scalable(labels={"topology.cluster.x-k8s.io/deployment-name": "md-0"}))

    assert cluster.fixed_replicas == (group.topology_entry,) == ("MachineDeployment/md-0",)


def test_the_three_pauses_are_told_apart():
    annotated = DECODE.group(scalable(annotations={"cluster.x-k8s.io/paused": "false"}))
    held = DECODE.group(scalable(spec={"paused": True}))

    assert (annotated.pause, annotated.rollout_paused) == ("false", False)
    assert (held.pause, held.rollout_paused) == (None, True)
    assert DECODE.cluster(document("Cluster", spec={"paused": True})).paused


@pytest.mark.parametrize(("domains", "domain"), [(["b"], "b"), (["a", "b"], "")])
def test_a_pool_has_instances_and_an_infrastructure_object(domains, domain):
    spec = {"providerIDList": ["p://2", "p://1"], "failureDomains": domains}

    pool = DECODE.group(scalable(kind="MachinePool", spec=spec))

    assert pool.provider_ids == ("p://1", "p://2")
    assert pool.infrastructure.endswith("/default/small")
    assert pool.declaration.failure_domain == domain


@pytest.mark.parametrize(
    ("kind", "claim", "honours"),
    [
        ("AzureMachinePool", None, True),
        ("AzureMachinePool", "false", False),
        ("AzureManagedMachinePool", None, False),
        ("AWSMachinePool", None, False),
        ("OtherMachinePool", "true", True),
        ("OtherMachinePool", "perhaps", False),
    ],
)
def test_only_azure_s_pools_are_known_to_honour_marks(kind, claim, honours):
    reference = {"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": kind, "name": "p"}
    spec = {"template": {"spec": {"infrastructureRef": reference}}}
    annotations = {"capstan.cluster.x-k8s.io/provider-honours-marks": claim}

    pool = DECODE.group(scalable(kind="MachinePool", annotations=annotations, spec=spec))

    assert pool.honours_marks is honours


def test_a_malformed_field_is_named_with_its_value():
    with pytest.raises(Malformed, match=r"spec\.replicas is 'two'"):
        DECODE.group(scalable(spec={"replicas": "two"}))


def test_a_template_gives_capacity_and_architecture():
    status = {"capacity": {"cpu": 4, "memory": "1Gi"}, "nodeInfo": {"architecture": "arm64"}}

    fact = decode_template(json.dumps(document("T", status=status)).encode(), "T.example.com")

    assert fact == InfraTemplate("T.example.com/default/a", {"cpu": 4000, "memory": 2**30}, "arm64")


def test_a_null_in_a_providers_pool_is_no_error_and_no_edit():
    def decoded(spec, **fields):
        return decode_template(json.dumps(document("P", spec=spec, **fields)).encode(), "APool.x")

    plain = decoded({"template": {"size": "large"}})
    assert decoded({"template": {"size": "large", "image": None}}, status=None) == plain
    assert decoded({"template": {"size": "small"}}).revision != plain.revision
