"""ReplicaSets, ReplicationControllers, StatefulSets and Jobs."""

from controller.model.facts.pods import PodController
from controller.observing.wire import NodeBinding, ObjectMeta, RawJson, Wire, read


class _Template(Wire, frozen=True):
    spec: NodeBinding = NodeBinding()


class _Spec(Wire, frozen=True):
    replicas: int | None = None
    template: _Template = _Template()


class _Controller(Wire, frozen=True):
    metadata: ObjectMeta
    spec: _Spec = _Spec()


def decode_pod_controller(kind: str, raw: RawJson) -> PodController:
    """The kind is passed in because the items of a list do not state theirs."""
    found = read(raw, _Controller)
    key, spec = f"{kind}/{found.metadata.key}", found.spec
    return PodController(key, spec.replicas, spec.template.spec.node_name)
