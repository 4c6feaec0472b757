"""ReplicaSets, ReplicationControllers, StatefulSets, Jobs and Deployments."""

from dataclasses import replace

from controller.model.facts.pods import PodController
from controller.model.profiles import SchedulerConfig
from controller.observing import wire
from controller.observing.wire import NodeBinding, ObjectMeta, RawJson, Wire, read
from controller.observing.workload.pod_templates import Template

_STOPPED = ("Complete", "Failed", "FailureTarget", "SuccessCriteriaMet", "ReplicaFailure")


class _Template(Wire, frozen=True):
    spec: NodeBinding = NodeBinding()


class _Spec(Wire, frozen=True):
    replicas: int | None = None
    template: _Template = _Template()


class _Controller(Wire, frozen=True):
    metadata: ObjectMeta
    spec: _Spec = _Spec()


class _Metadata(ObjectMeta, frozen=True):
    owner_references: tuple[wire.OwnerReference, ...] = ()


class _FullSpec(Wire, frozen=True):
    template: Template
    replicas: int = 1
    parallelism: int = 1
    completions: int | None = None
    suspend: bool = False
    pod_management_policy: str = ""


class _Status(Wire, frozen=True):
    succeeded: int = 0
    conditions: tuple[wire.StatusCondition, ...] = ()


class _FullController(Wire, frozen=True):
    metadata: _Metadata
    spec: _FullSpec
    status: _Status = _Status()


def decode_pod_controller(kind: str, raw: RawJson) -> PodController:
    """The kind is passed in because the items of a list do not state theirs."""
    found = read(raw, _Controller)
    key, spec = f"{kind}/{found.metadata.key}", found.spec
    return PodController(key, spec.replicas, spec.template.spec.node_name)


def decode_in_full(
    kind: str, raw: RawJson, *, proactive: bool, buffers: bool, scheduler: SchedulerConfig | None
) -> PodController:
    """With what proactive scale-up and buffers need. Without those, it would only grow the log."""
    fact, found = decode_pod_controller(kind, raw), read(raw, _FullController)
    if proactive:
        fact = replace(fact, imminent=_imminent(kind, found))
    if not buffers:
        return fact
    metadata, spec = found.metadata, found.spec
    if kind == "ReplicaSet" and (owner := wire.controller_of(metadata.owner_references)):
        return replace(fact, owner=f"{owner.kind}/{metadata.namespace}/{owner.name}")
    return replace(
        fact,
        replicas=spec.parallelism if kind == "Job" else spec.replicas,
        template=spec.template.shape(metadata, "", scheduler),
    )


def _imminent(kind: str, found: _FullController) -> int:
    spec, status = found.spec, found.status
    is_stopped = any(each.type in _STOPPED and each.status == "True" for each in status.conditions)
    if is_stopped or spec.suspend or found.metadata.deletion_timestamp:
        return 0
    if kind != "Job":
        # A StatefulSet otherwise waits for each pod to be ready.
        is_eager = kind == "ReplicaSet" or spec.pod_management_policy == "Parallel"
        return spec.replicas if is_eager else 0
    if spec.completions is None:
        return 0 if status.succeeded else spec.parallelism
    return max(0, min(spec.parallelism, spec.completions - status.succeeded))
