"""DaemonSets, with the pod that their controller would make."""

from msgspec import field
from msgspec.structs import replace

from controller.model.facts.pods import DaemonSet
from controller.model.facts.selectors import NODE_NAME_FIELD
from controller.observing.wire import ObjectMeta, RawJson, Wire, read
from controller.observing.workload.pod_spec import (
    Annotations,
    NodeAffinity,
    PodSpec,
    ShapeInputs,
    TolerationSpec,
)
from controller.observing.workload.selectors import Expression, NodeSelector, NodeSelectorTerm
from controller.observing.workload.shapes import shape_of

_NODE_CRITICAL = "system-node-critical"
# A template has no priority, only a class. These two classes are built in.
_PRIORITIES = {_NODE_CRITICAL: 2_000_001_000, "system-cluster-critical": 2_000_000_000}

_ALWAYS_TOLERATED = (
    ("not-ready", "NoExecute"),
    ("unreachable", "NoExecute"),
    ("disk-pressure", "NoSchedule"),
    ("memory-pressure", "NoSchedule"),
    ("pid-pressure", "NoSchedule"),
    ("unschedulable", "NoSchedule"),
)
_TOLERATED_ON_HOST_NETWORK = (("network-unavailable", "NoSchedule"),)


class _TemplateMetadata(Wire, frozen=True):
    labels: dict[str, str] = field(default_factory=dict)
    annotations: Annotations = Annotations()


class _Template(Wire, frozen=True):
    spec: PodSpec
    metadata: _TemplateMetadata = _TemplateMetadata()


class _Spec(Wire, frozen=True):
    template: _Template


class _DaemonSet(Wire, frozen=True):
    metadata: ObjectMeta
    spec: _Spec


def decode_daemon_set(raw: RawJson) -> DaemonSet:
    found = read(raw, _DaemonSet)
    metadata, template = found.metadata, found.spec.template
    labels, annotations = template.metadata.labels, template.metadata.annotations
    spec = _as_created(template.spec)
    inputs = ShapeInputs(metadata.namespace, "DaemonSet", metadata.name, labels, annotations, spec)
    shape = shape_of(inputs)
    critical = template.spec.priority_class_name == _NODE_CRITICAL and shape.preempts
    return DaemonSet(f"DaemonSet/{metadata.key}", shape, critical)


def _as_created(spec: PodSpec) -> PodSpec:
    tolerated = _ALWAYS_TOLERATED + (_TOLERATED_ON_HOST_NETWORK if spec.host_network else ())
    added = tuple(
        TolerationSpec(f"node.kubernetes.io/{name}", "Exists", effect=effect)
        for name, effect in tolerated
    )
    affinity = spec.affinity
    if spec.node_name:
        by_name = Expression(NODE_NAME_FIELD, "In", (spec.node_name,))
        only = NodeSelectorTerm(match_fields=(by_name,))
        affinity = replace(affinity, node_affinity=NodeAffinity(NodeSelector((only,))))
    return replace(
        spec,
        affinity=affinity,
        tolerations=tuple(dict.fromkeys(spec.tolerations + added)),
        priority=_PRIORITIES.get(spec.priority_class_name, spec.priority),
    )
