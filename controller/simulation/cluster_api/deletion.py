"""The steps from a Machine's deletion timestamp to its end. None can be taken back."""

from dataclasses import dataclass, field

from controller.kube.api import Json
from controller.simulation import names
from controller.simulation.cluster_api.context import ControllerContext
from controller.simulation.cluster_api.drain import drain
from controller.simulation.documents import annotations_of, dig, is_deleting, timestamp

RETRY_SECONDS = 20
_JUST_EVICTED_SECONDS = 1


@dataclass(frozen=True, slots=True)
class DeletionStep:
    """Where a deletion stands, as the Deleting condition reports it."""

    reason: str
    message: str
    retry_seconds: float | None = None
    status: Json = field(default_factory=dict)
    is_last: bool = False


class MachineDeletion:
    def __init__(self, context: ControllerContext) -> None:
        self._context = context

    async def advance(self, machine: Json, infra: Json | None, node: Json | None) -> DeletionStep:
        if node and (hooks := _hooks(machine, names.PRE_DRAIN_HOOK)):
            message = f"Waiting for pre-drain hooks to succeed (hooks: {hooks})"
            return DeletionStep("WaitingForPreDrainHook", message)
        if node and (step := await self._empty_node(machine, node)):
            return step
        if hooks := _hooks(machine, names.PRE_TERMINATE_HOOK):
            message = f"Waiting for pre-terminate hooks to succeed (hooks: {hooks})"
            return DeletionStep("WaitingForPreTerminateHook", message)
        if infra:
            if not is_deleting(infra):
                await self._context.infra_machines.delete(infra)
            message = f"Waiting for {infra['kind']} to be deleted"
            return DeletionStep("WaitingForInfrastructureDeletion", message)
        if node:
            await self._context.nodes.delete(node)
        return DeletionStep("DeletionCompleted", "Deletion completed", is_last=True)

    async def _empty_node(self, machine: Json, node: Json) -> DeletionStep | None:
        now = timestamp(self._context.clock.now())
        started = dig(machine, "status.deletion.nodeDrainStartTime", now)
        if (remaining := await drain(self._context, machine, node)) is None:
            return None
        return DeletionStep(
            "DrainingNode",
            f"Drain not completed yet (started at {started}):\n{remaining.description}",
            _JUST_EVICTED_SECONDS if remaining.just_evicted else RETRY_SECONDS,
            {"deletion": {"nodeDrainStartTime": started}},
        )


def _hooks(machine: Json, prefix: str) -> str:
    return ",".join(sorted(key for key in annotations_of(machine) if key.startswith(prefix)))
