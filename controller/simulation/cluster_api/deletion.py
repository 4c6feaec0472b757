"""The steps from a Machine's deletion timestamp to its end. None can be taken back."""

from dataclasses import dataclass, field

from controller.kube.api import Json
from controller.simulation import names
from controller.simulation.cluster_api.context import ControllerContext
from controller.simulation.cluster_api.drain import drain
from controller.simulation.documents import (
    annotations_of,
    beside,
    dig,
    is_deleting,
    labels_of,
    seconds_since,
    timestamp,
)

_RETRY_SECONDS = 20
_JUST_EVICTED_SECONDS = 1


@dataclass(frozen=True, slots=True)
class DeletionStep:
    """Where a deletion stands, as the Deleting condition reports it."""

    reason: str
    message: str
    retry_seconds: float | None = None
    status: Json = field(default_factory=dict)
    is_last: bool = False


async def advance_deletion(
    context: ControllerContext, machine: Json, infra: Json | None, node: Json | None
) -> DeletionStep:
    if not _has_control_plane(context, machine):
        # The Node is then out of reach, for all that Cluster API knows: no drain, no deletion.
        node = None
    if node and (step := await _empty_node(context, machine, node)):
        return step
    if hooks := _hooks(machine, names.PRE_TERMINATE_HOOK):
        message = f"Waiting for pre-terminate hooks to succeed (hooks: {hooks})"
        return DeletionStep("WaitingForPreTerminateHook", message)
    if infra:
        if not is_deleting(infra):
            await context.infra_machines.delete(infra)
        message = f"Waiting for {infra['kind']} to be deleted"
        return DeletionStep("WaitingForInfrastructureDeletion", message)
    if node:
        await context.nodes.delete(node)
    return DeletionStep("DeletionCompleted", "Deletion completed", is_last=True)


def _has_control_plane(context: ControllerContext, machine: Json) -> bool:
    name = dig(context.cluster_of(machine), "spec.controlPlaneRef.name", "")
    plane = context.control_planes.get(beside(machine, name))
    return bool(dig(plane, "status.externalManagedControlPlane")) or any(
        names.CONTROL_PLANE in labels_of(other)
        and context.cluster_of(other) is context.cluster_of(machine)
        and not is_deleting(other)
        for other in context.machines.objects.values()
    )


async def _empty_node(context: ControllerContext, machine: Json, node: Json) -> DeletionStep | None:
    if hooks := _hooks(machine, names.PRE_DRAIN_HOOK):
        message = f"Waiting for pre-drain hooks to succeed (hooks: {hooks})"
        return DeletionStep("WaitingForPreDrainHook", message)
    started = _running_since(context, machine, names.SKIP_DRAIN, "nodeDrain", "nodeDrain")
    if started and (remaining := await drain(context, machine, node)):
        return DeletionStep(
            "DrainingNode",
            f"Drain not completed yet (started at {started}):\n{remaining.description}",
            _JUST_EVICTED_SECONDS if remaining.just_evicted else _RETRY_SECONDS,
            {"deletion": {"nodeDrainStartTime": started}},
        )
    started = _running_since(
        context, machine, names.SKIP_VOLUME_DETACH, "waitForNodeVolumeDetach", "nodeVolumeDetach"
    )
    if started and dig(node, "status.volumesAttached"):
        return DeletionStep(
            "WaitingForVolumeDetach",
            f"Waiting for Node volumes to be detached (started at {started})",
            _RETRY_SECONDS,
            {"deletion": {"waitForNodeVolumeDetachStartTime": started}},
        )
    return None


def _running_since(
    context: ControllerContext, machine: Json, skip: str, start: str, timeout: str
) -> str | None:
    """When a step began, or None if it is skipped or has timed out."""
    now = context.clock.now()
    started: str = dig(machine, f"status.deletion.{start}StartTime", timestamp(now))
    limit = dig(machine, f"spec.deletion.{timeout}TimeoutSeconds")
    if skip in annotations_of(machine) or (limit and seconds_since(started, now) >= limit):
        return None
    return started


def _hooks(machine: Json, prefix: str) -> str:
    return ",".join(sorted(key for key in annotations_of(machine) if key.startswith(prefix)))
