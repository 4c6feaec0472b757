"""Machines to facts."""

import math

from controller.model.durations import DurationError, parse_duration
from controller.model.facts.machines import Machine
from controller.model.names import OUR_MARK
from controller.observing.annotations.parsing import AnnotationKeys
from controller.observing.annotations.table import PRE_DRAIN_HOOKS, PRE_TERMINATE_HOOKS
from controller.observing.malformed import Malformed
from controller.observing.management.objects import MachineObject, MachineSpec, cluster_name
from controller.observing.management.providers import final_failure, retried_failure
from controller.observing.messages import stable_message
from controller.observing.wire import RawJson, read

AWAITS_MOVE = "in-place-updates.internal.cluster.x-k8s.io/pending-acknowledge-move"
_UPDATE_IN_PROGRESS = "in-place-updates.internal.cluster.x-k8s.io/update-in-progress"
_PENDING_HOOKS = "runtime.cluster.x-k8s.io/pending-hooks"
_HOOKS = (PRE_DRAIN_HOOKS, PRE_TERMINATE_HOOKS)

# In the order in which a Machine comes up. Each waits for the one before.
_STAGES = ("BootstrapConfigReady", "InfrastructureReady", "NodeHealthy")
_LEGACY_STAGES = ("BootstrapReady", "InfrastructureReady", "NodeHealthy")
_NODE_DELETED = ("NodeDeleted", "NodeNotFound")

# Before the Deleting condition, each step had a condition that was False while it ran.
_LEGACY_DELETION_STEPS = {
    "PreDrainDeleteHookSucceeded": "WaitingForPreDrainHook",
    "DrainingSucceeded": "DrainingNode",
    "VolumeDetachSucceeded": "WaitingForVolumeDetach",
    "PreTerminateDeleteHookSucceeded": "WaitingForPreTerminateHook",
}


def decode_machine(raw: RawJson, names: AnnotationKeys) -> Machine:
    source = read(raw, MachineObject)
    metadata, annotations = source.metadata, source.metadata.annotations
    if metadata.creation_timestamp is None:
        raise Malformed("it has no metadata.creationTimestamp, which an API server always sets.")
    node, deleting = source.status.node_ref.name, metadata.deletion_timestamp
    phase, message = _deletion(source) if deleting else ("", "")
    health = source.conditions if source.reports_conditions else source.legacy_conditions
    return Machine(
        key=metadata.key,
        uid=metadata.uid,
        cluster=f"{metadata.namespace}/{cluster_name(source, names.group)}",
        created=metadata.creation_timestamp,
        owner=metadata.owner("MachineSet", "MachinePool"),
        labels=metadata.labels,
        provider_id=source.spec.provider_id,
        node=node,
        available=bool(node) and not deleting and _is_available(source),
        unhealthy=health["HealthCheckSucceeded"].status == "False",
        failure=stable_message(final_failure(source)),
        refusal="" if node or source.spec.provider_id else stable_message(retried_failure(source)),
        node_deleted=bool(node) and health["NodeHealthy"].reason in _NODE_DELETED,
        progress="" if node or deleting else stable_message(_progress(source)),
        updating=_is_updating(source),
        paused=names.pause(annotations) is not None,
        marked=names.delete_machine in annotations,
        marked_by_us=annotations.get(names.delete_machine) == OUR_MARK,
        hooks=tuple(sorted(key for key in annotations if key.startswith(_HOOKS))),
        skips_drain=names.of("skip_drain") in annotations,
        drain_timeout_seconds=_drain_timeout_seconds(source.spec),
        deleting=deleting,
        deletion_phase=stable_message(phase),
        deletion_message=stable_message(message),
    )


def _is_available(source: MachineObject) -> bool:
    if source.reports_conditions:
        return source.conditions["Available"].status == "True"
    return source.legacy_conditions["NodeHealthy"].status == "True"


def _is_updating(source: MachineObject) -> bool:
    annotations = source.metadata.annotations
    return (
        _UPDATE_IN_PROGRESS in annotations
        or AWAITS_MOVE in annotations
        or "UpdateMachine" in annotations.get(_PENDING_HOOKS, "").split(",")
        or source.conditions["Updating"].status == "True"
    )


def _progress(source: MachineObject) -> str:
    new = source.reports_conditions
    conditions = source.conditions if new else source.legacy_conditions
    for stage in _STAGES if new else _LEGACY_STAGES:
        condition = conditions[stage]
        if condition.status in ("False", "Unknown"):
            return condition.message or f"{stage} is {condition.status}: {condition.reason}"
    return ""


def _deletion(source: MachineObject) -> tuple[str, str]:
    if source.reports_conditions:
        condition = source.conditions["Deleting"]
        return (condition.reason, condition.message) if condition.status == "True" else ("", "")
    conditions = source.legacy_conditions
    for name, phase in _LEGACY_DELETION_STEPS.items():
        if conditions[name].status == "False":
            return phase, conditions[name].message
    return ("Deleting" if source.status.phase == "Deleting" else ""), ""


def _drain_timeout_seconds(spec: MachineSpec) -> int:
    if not spec.node_drain_timeout:
        return spec.deletion.node_drain_timeout_seconds
    try:
        return max(0, math.ceil(parse_duration(spec.node_drain_timeout).total_seconds()))
    except DurationError as error:
        raise Malformed(f"spec.nodeDrainTimeout: {error}") from None
