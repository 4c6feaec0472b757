"""When a deletion skips the drain or gives up on it, and how it waits for volumes."""

from controller.kube.api import Json
from controller.simulation.cluster_api.context import ControllerContext
from controller.simulation.cluster_api.deletion import RETRY_SECONDS, DeletionStep, MachineDeletion
from controller.simulation.documents import (
    annotations_of,
    beside,
    dig,
    is_deleting,
    labels_of,
    seconds_since,
    timestamp,
)
from tests.simulator.cluster_api import names


class FullDeletion(MachineDeletion):
    async def advance(self, machine, infra, node):
        if not _has_control_plane(self._context, machine):
            # The Node is then out of reach, for all that Cluster API knows: no drain, no deletion.
            node = None
        return await super().advance(machine, infra, node)

    async def _empty_node(self, machine, node):
        context = self._context
        is_draining = _running_since(context, machine, names.SKIP_DRAIN, "nodeDrain", "nodeDrain")
        if is_draining and (step := await super()._empty_node(machine, node)):
            return step
        started = _running_since(
            context,
            machine,
            names.SKIP_VOLUME_DETACH,
            "waitForNodeVolumeDetach",
            "nodeVolumeDetach",
        )
        if started and dig(node, "status.volumesAttached"):
            return DeletionStep(
                "WaitingForVolumeDetach",
                f"Waiting for Node volumes to be detached (started at {started})",
                RETRY_SECONDS,
                {"deletion": {"waitForNodeVolumeDetachStartTime": started}},
            )
        return None


def _has_control_plane(context: ControllerContext, machine: Json) -> bool:
    name = dig(context.cluster_of(machine), "spec.controlPlaneRef.name", "")
    plane = context.control_planes.get(beside(machine, name))
    return bool(dig(plane, "status.externalManagedControlPlane")) or any(
        names.CONTROL_PLANE in labels_of(other)
        and context.cluster_of(other) is context.cluster_of(machine)
        and not is_deleting(other)
        for other in context.machines.objects.values()
    )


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
