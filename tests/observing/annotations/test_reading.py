from dataclasses import replace
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from controller.model import codec
from controller.model.facts.groups import GroupOptions
from controller.model.facts.selectors import Taint
from controller.model.reasons.discovery import MisspeltAnnotation
from controller.observing.annotations.table import ANNOTATIONS, CAPACITY, OPTION, OURS
from controller.observing.cluster_api import ClusterApi
from tests.observing.documents import DECODE, MAX, MIN, scalable, template

ON_GROUPS = [row for row in ANNOTATIONS.values() if row.parse]


def read(annotations, **rest):
    return DECODE.group(scalable(annotations=annotations, **rest))


def test_every_example_of_the_reference_is_understood():
    examples = {row.key: row.example for row in ON_GROUPS}

    group = read(examples, spec={"template": template(failureDomain="b")})

    assert group.mistakes == ()
    assert (group.minimum, group.maximum, group.price) == (1, 10, 0.25)
    assert group.declaration.capacity == {
        "cpu": 4000,
        "memory": 16 * 2**30,
        "ephemeral-storage": 100 * 2**30,
        "pods": 110,
        "nvidia.com/gpu": 2,
    }
    assert group.declaration.reserved == {"cpu": 100, "memory": 1536 * 2**20}
    assert group.declaration.volume_limits == {"ebs.csi.aws.com": 25}
    assert group.declaration.zone_labels == {
        "topology.ebs.csi.aws.com/zone": "b",
        "example.com/rack": "r1",
    }
    assert all(getattr(group.options, name) is not None for name in GroupOptions.__slots__)


def test_values_work_as_people_type_them():
    group = read(
        {
            MAX: "3 ",
            f"{OPTION}scaledownduringrollout": "True",
            f"{OPTION}scaledownminnodeage": " 1h30m\n",
            f"{OPTION}drainby": "Autoscaler",
            f"{CAPACITY}labels": "a=1, b = 2,\r\nc=,",
            f"{CAPACITY}taints": "gpu=true:NoSchedule, spot:noexecute",
            f"{OURS}group-receipt": "u1, u2",
        }
    )

    assert (group.mistakes, group.maximum, group.receipt) == ((), 3, ("u1", "u2"))
    assert group.options == GroupOptions(
        scale_down_during_rollout=True,
        scale_down_min_node_age=timedelta(minutes=90),
        drain_by="autoscaler",
    )
    assert group.declaration.labels == {"a": "1", "b": "2", "c": ""}
    assert group.declaration.taints == (
        Taint("gpu", "NoSchedule", "true"),
        Taint("spot", "NoExecute"),
    )


@pytest.mark.parametrize(
    ("key", "value", "remedy"),
    [
        (f"{CAPACITY}memory", "16GB", "16Gi"),
        (f"{CAPACITY}memory", "16384", "Mi or Gi"),
        (f"{CAPACITY}cpu", "-4", "from 0"),
        (f"{CAPACITY}cpu", "1e99", "from 0"),
        (f"{CAPACITY}cpu", "4000M", "4000m"),
        (f"{CAPACITY}cpu", "4000", "4000m"),
        (f"{CAPACITY}maxPods", "1.5", "whole number"),
        (f"{CAPACITY}labels", "a=1 b=2", "commas"),
        (f"{CAPACITY}labels", "a: 1", "equals sign"),
        (f"{CAPACITY}taints", "gpu=true", "NoSchedule"),
        (f"{CAPACITY}taints", "gpu:Never", "NoExecute"),
        (f"{CAPACITY}gpu-count", "1", "gpu-type"),
        (f"{CAPACITY}gpu-type", "nvidia.com/gpu", "gpu-count"),
        (f"{CAPACITY}gpu-type", "A100", "nvidia.com/gpu"),
        (f"{OPTION}scaledownunneededtime", "10", "10m"),
        (f"{OPTION}scaledownunneededtime", "-1m", "not negative"),
        (f"{OPTION}scaledownutilizationthreshold", "50", "0.5"),
        (f"{OPTION}scaledownduringrollout", "maybe", "true or false"),
        (f"{OURS}price", "nan", "number"),
        (f"{OURS}price", "$1", "currency"),
        (f"{OURS}reserved", "mem=1Gi", "memory"),
        (f"{OURS}zone-labels", "example.com/zone", "failure domain"),
    ],
)
def test_an_unusable_value_disables_only_its_annotation(key, value, remedy):
    others = {f"{CAPACITY}ephemeral-disk": "1Gi", f"{OPTION}drainby": "autoscaler"}

    group = read(others | {key: value})

    [mistake] = group.mistakes
    assert key in mistake.explain()
    assert repr(value) in mistake.explain()
    assert remedy in mistake.remedy()
    assert group.unread_protection == (mistake if "scaledown" in key else None)
    assert replace(group, mistakes=(), unread_protection=None) == read(others)


@pytest.mark.parametrize(
    ("key", "good", "bad"),
    [
        (f"{CAPACITY}taints", "gpu=true:NoSchedule", "spot=true"),
        (f"{CAPACITY}labels", "pool=gpu", "disk"),
        (f"{CAPACITY}labels", "pool=gpu", "pool=cpu"),
        (f"{CAPACITY}csi-driver", "ebs.csi.aws.com=25", "efs.csi.aws.com=many"),
        (f"{OURS}reserved", "cpu=100m", "mem=1Gi"),
        (f"{OURS}zone-labels", "example.com/rack=r1", "a b=c"),
    ],
)
def test_a_bad_entry_is_named_and_the_good_ones_hold(key, good, bad):
    group = read({key: f"{good},{bad}"})

    assert group.declaration == read({key: good}).declaration != read({}).declaration
    assert f"The entry {bad!r} is left out" in group.mistakes[0].remedy()


def test_a_misspelt_minimum_protects_unless_the_right_one_is_there_too():
    typed = {MIN.replace("min-size", "minsize"): "3"}

    assert read(typed | {MIN: None}).unread_protection.nearest == MIN
    assert read(typed | {MIN: "1"}).unread_protection is None


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (f"{CAPACITY}maxpods", f"{CAPACITY}maxPods"),
        (f"{CAPACITY}ephemeral-storage", f"{CAPACITY}ephemeral-disk"),
        ("cluster-autoscaler.kubernetes.io/memory", f"{CAPACITY}memory"),
        (f"{OPTION}scale-down-unneeded-time", f"{OPTION}scaledownunneededtime"),
        ("cluster.x-k8s.io/cluster-api-autoscaler-nodegroup-max-size", MAX),
        ("cluster.k8s.io/cluster-api-autoscaler-node-group-min-size", MIN),
        ("cluster.x-k8s.io/pause", "cluster.x-k8s.io/paused"),
    ],
)
def test_a_misspelt_key_is_reported_with_the_nearest(typed, meant):
    assert read({typed: "1"}).mistakes == (MisspeltAnnotation(typed, "1", meant),)


def test_other_peoples_annotations_are_not_mistakes():
    keys = [
        "cluster.x-k8s.io/cloned-from-name",
        "cluster.x-k8s.io/managed-by",
        "cluster.x-k8s.io/disable-machine-create",
        "machinedeployment.clusters.x-k8s.io/max-replicas",
        "kubectl.kubernetes.io/last-applied-configuration",
        "example.com/labels",
    ]

    assert read(dict.fromkeys(keys, "x")).mistakes == ()


def test_another_api_group_replaces_the_prefix():
    api = ClusterApi("cluster.example.com", {})
    ours = {MAX.replace("cluster.x-k8s.io", "cluster.example.com"): "7", MIN: None, MAX: None}

    assert api.group(scalable(annotations=ours)).maximum == 7
    assert api.group(scalable()).excluded.code == "NoBounds"
    assert api.names.paused == "cluster.example.com/paused"
    assert api.names.group_receipt == "capstan.cluster.x-k8s.io/group-receipt"
    assert api.group(scalable(annotations={"cluster.x-k8s.io/paused": ""})).pause == ""


@settings(max_examples=60, deadline=None)
@given(st.text() | st.text("0123456789.,:=-+eEmGihs/ a\n"))
def test_any_text_in_every_annotation_gives_a_fact_that_survives_the_log(text):
    group = read({row.key: text for row in ON_GROUPS})

    assert codec.decode("Group", group.version, codec.encode(group)) == group
