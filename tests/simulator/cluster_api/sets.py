"""A MachineSet's preflight check, remediation, deletion orders, and moving of Machines."""

import asyncio
from datetime import datetime

from controller.kube.api import Json
from controller.simulation.cluster_api.sets import (
    HEALTHY,
    MARKED,
    UNHEALTHY,
    MachineSetController,
    deletion_priority,
)
from controller.simulation.documents import (
    annotations_of,
    beside,
    count_or_percent,
    dig,
    is_deleting,
    is_false,
    key_of,
    labels_of,
    name_of,
    owned_by,
)
from controller.simulation.kinds import MACHINE_SETS
from controller.simulation.names import TEMPLATE_HASH
from tests.simulator.cluster_api import names
from tests.simulator.cluster_api.context import is_updating

_UPDATING = (MARKED + UNHEALTHY) / 2
"""The deletion priority of a Machine that is being updated in place."""


class FullSetController(MachineSetController):
    def __init__(self, context):
        super().__init__(context)
        self._queue.follow(context.control_planes, self._sets_beside)

    def _creation_blocker(self, machine_set):
        name = dig(self._context.cluster_of(machine_set), "spec.controlPlaneRef.name", "")
        plane = self._context.control_planes.get(beside(machine_set, name))
        if plane and dig(plane, "spec.version") != dig(plane, "status.version"):
            subject = f"{plane['kind']} {'/'.join(key_of(plane))}"
            return f'{subject} is upgrading ("ControlPlaneIsStable" preflight check failed)'
        return super()._creation_blocker(machine_set)

    async def _scale(self, machine_set, machines, blocker):
        await super()._scale(machine_set, machines, blocker)
        if not blocker and self._context.is_current(machine_set):
            await self._remediate(machine_set, machines)

    async def _shrink(self, machine_set: Json, machines: list[Json]) -> None:
        annotations = annotations_of(machine_set)
        surplus = len(machines) - machine_set["spec"]["replicas"]
        if names.RECEIVE_FROM in annotations:
            surplus -= sum(names.MOVE_PENDING in annotations_of(machine) for machine in machines)
        order = dig(machine_set, "spec.deletion.order")
        rank = _old_deletion_rank if names.OLD_RANKING in annotations else _deletion_rank
        ranked = sorted(machines, key=lambda machine: rank(machine, order))
        if names.MOVE_TO not in annotations:
            await asyncio.gather(*map(self._delete, ranked[: max(surplus, 0)]))
            return
        target = self._context.sets.get(beside(machine_set, annotations[names.MOVE_TO]))
        sources = annotations_of(target).get(names.RECEIVE_FROM, "") if target else ""
        if target is None or name_of(machine_set) not in sources.split(","):
            return
        for machine in [m for m in ranked if _must_go(m) or _can_move(m)][: max(surplus, 0)]:
            await (self._delete(machine) if _must_go(machine) else self._move(machine, target))

    async def _move(self, machine: Json, target: Json) -> None:
        metadata = {
            "ownerReferences": owned_by(MACHINE_SETS, target),
            "labels": {TEMPLATE_HASH: labels_of(target)[TEMPLATE_HASH]},
            "annotations": {names.UPDATE_IN_PROGRESS: "", names.MOVE_PENDING: ""},
        }
        await self._context.machines.patch(machine, {"metadata": metadata})

    async def _remediate(self, machine_set: Json, machines: list[Json]) -> None:
        unhealthy = [machine for machine in machines if is_false(machine, "OwnerRemediated")]
        owner = self._context.deployment_of(machine_set) or machine_set
        limit = dig(owner, "spec.remediation.maxInFlight", len(machines))
        in_flight = count_or_percent(limit, owner["spec"]["replicas"], round_up=True)
        unhealthy.sort(key=lambda machine: (not is_deleting(machine), name_of(machine)))
        for machine in unhealthy[:in_flight]:
            await self._delete(machine)

    def _inherited(self, machine_set, machine):
        patch = super()._inherited(machine_set, machine)
        if names.MOVE_PENDING in annotations_of(machine) and not is_deleting(machine):
            notes = annotations_of(machine_set)
            counted = name_of(machine) in notes.get(names.MOVE_ACKNOWLEDGED, "").split(",")
            if counted or names.RECEIVE_FROM not in notes:
                begun = {names.MOVE_PENDING: None, names.PENDING_HOOKS: "UpdateMachine"}
                patch["metadata"]["annotations"] |= begun
                patch["spec"]["version"] = dig(machine_set, "spec.template.spec.version")
        return patch


def _must_go(machine: Json) -> bool:
    return is_deleting(machine) or is_false(machine, "OwnerRemediated")


def _can_move(machine: Json) -> bool:
    return bool(dig(machine, "status.nodeRef")) and not is_updating(machine)


def _old_deletion_rank(machine: Json, order: str | None) -> tuple[float, float, str]:
    """By age, a Machine that is being deleted merely ties with the marked and the unhealthy."""
    priority, age, name = _deletion_rank(machine, order)
    return (
        0 if priority < HEALTHY and order in ("Oldest", "Newest") else priority,
        age,
        name,
    )


def _deletion_rank(machine: Json, order: str | None) -> tuple[float, float, str]:
    priority = deletion_priority(machine)
    if is_updating(machine):
        priority = min(priority, _UPDATING)
    if is_false(machine, "HealthCheckSucceeded"):
        priority = min(priority, UNHEALTHY)
    if priority < HEALTHY:
        return priority, 0, name_of(machine)
    created = datetime.fromisoformat(machine["metadata"]["creationTimestamp"]).timestamp()
    return priority, {"Oldest": created, "Newest": -created}.get(order or "", 0), name_of(machine)
