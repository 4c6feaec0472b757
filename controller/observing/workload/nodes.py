"""Nodes."""

from sys import intern

from msgspec import field

from controller.model.facts.nodes import Node
from controller.model.facts.selectors import Taint
from controller.model.names import OUR_TRACES
from controller.observing.workload.wire import (
    UNKNOWN_TIME,
    Condition,
    Json,
    Labelled,
    Quantities,
    Reader,
    Time,
    Wire,
    amounts,
    interned,
    is_true,
)

_SCALE_DOWN_DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
_DELAY_DELETION_PREFIX = "delay-deletion.cluster-autoscaler.kubernetes.io/"


class _Metadata(Labelled, frozen=True):
    creation_timestamp: Time = UNKNOWN_TIME
    annotations: dict[str, str] = field(default_factory=dict)


class _Taint(Wire, frozen=True):
    key: str
    effect: str
    value: str = ""


class _Spec(Wire, frozen=True):
    provider_id: str = field(default="", name="providerID")
    unschedulable: bool = False
    taints: tuple[_Taint, ...] = ()


class _Status(Wire, frozen=True):
    capacity: Quantities = field(default_factory=dict)
    allocatable: Quantities = field(default_factory=dict)
    conditions: tuple[Condition, ...] = ()


class _Node(Wire, frozen=True):
    metadata: _Metadata
    spec: _Spec = _Spec()
    status: _Status = _Status()


_read = Reader(_Node)


def decode_node(raw: Json, capi_group: str = "cluster.x-k8s.io") -> Node:
    found = _read(raw)
    metadata, spec, status = found.metadata, found.spec, found.status
    notes = metadata.annotations
    holds = {condition.type for condition in status.conditions if condition.status == "True"}
    cluster = [notes.get(f"{capi_group}/cluster-{part}", "") for part in ("namespace", "name")]
    return Node(
        key=intern(metadata.name),
        uid=metadata.uid,
        created=metadata.creation_timestamp,
        provider_id=spec.provider_id,
        labels=interned(metadata.labels),
        taints=tuple(Taint(intern(t.key), intern(t.effect), t.value) for t in spec.taints),
        capacity=amounts("status.capacity", status.capacity),
        allocatable=amounts("status.allocatable", status.allocatable),
        ready="Ready" in holds and holds.isdisjoint(("DiskPressure", "NetworkUnavailable")),
        cordoned=spec.unschedulable,
        deleting=metadata.deletion_timestamp is not None,
        cluster=intern("/".join(cluster)) if all(cluster) else "",
        scale_down_disabled=is_true(notes.get(_SCALE_DOWN_DISABLED)),
        deletion_delayed=any(key.startswith(_DELAY_DELETION_PREFIX) for key in notes),
        our_traces=tuple(filter(None, notes.get(OUR_TRACES, "").split(","))),
    )
