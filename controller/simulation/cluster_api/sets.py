"""The MachineSet controller: it creates, deletes, moves and remediates Machines."""

import asyncio
from datetime import datetime

from controller.kube.api import Json
from controller.simulation import names
from controller.simulation.cluster_api.context import (
    ControllerContext,
    counters,
    flag,
    is_updating,
    scaling_conditions,
)
from controller.simulation.documents import (
    Key,
    annotations_of,
    beside,
    count_or_percent,
    dig,
    is_deleting,
    is_false,
    key_of,
    labels_of,
    merge,
    name_of,
    owned_by,
    owner_keys,
    random_suffix,
)
from controller.simulation.kinds import INFRA_MACHINES, MACHINE_SETS

_FINALIZER = "cluster.x-k8s.io/machineset"
_LOWEST_PRIORITY = 4
"""Of a Machine to which none of the four reasons in `_deletion_rank` applies."""


class MachineSetController:
    def __init__(self, context: ControllerContext) -> None:
        self._context = context
        queue = context.controller(context.sets, self._reconcile)
        queue.follow(context.machines, lambda machine: owner_keys(machine, "MachineSet"))
        for cache in (context.control_planes, *context.templates.values()):
            queue.follow(cache, self._sets_beside)

    def _sets_beside(self, document: Json) -> list[Key]:
        return [key for key in self._context.sets.objects if key[0] == key_of(document)[0]]

    async def _reconcile(self, key: Key) -> None:
        context = self._context
        machine_set, machines = context.sets.objects[key], context.machines_of_set(key)
        if is_deleting(machine_set):
            for machine in machines:
                await self._delete(machine)
            await context.sets.set_finalizer(machine_set, _FINALIZER, present=bool(machines))
            return
        if not machine_set["metadata"].get("finalizers"):
            await context.sets.set_finalizer(machine_set, _FINALIZER, present=True)
            return
        replicas, blocker = machine_set["spec"]["replicas"], self._creation_blocker(machine_set)
        # Machines that are being deleted are in this count, and so absorb a decrement.
        if len(machines) > replicas:
            await self._shrink(machine_set, machines)
        elif not blocker and annotations_of(machine_set).get(names.DISABLE_CREATE) != "true":
            await asyncio.gather(
                *(self._create(machine_set) for _ in range(len(machines), replicas))
            )
        if not blocker and context.is_current(machine_set):
            await self._remediate(machine_set, machines)
        for machine in context.machines_of_set(key):
            await context.machines.patch(machine, self._inherited(machine_set, machine))
        machines = context.machines_of_set(key)
        await context.report(
            context.sets,
            machine_set,
            counters(machines),
            *scaling_conditions(len(machines), replicas, blocker),
            flag("Remediating", any(is_false(machine, "OwnerRemediated") for machine in machines)),
            flag("Deleting", False),
        )

    def _template(self, machine_set: Json) -> Json | None:
        name = dig(machine_set, "spec.template.spec.infrastructureRef.name")
        found = (each.get(beside(machine_set, name)) for each in self._context.templates.values())
        return next(filter(None, found), None)

    def _creation_blocker(self, machine_set: Json) -> str:
        name = dig(self._context.cluster_of(machine_set), "spec.controlPlaneRef.name", "")
        plane = self._context.control_planes.get(beside(machine_set, name))
        if plane and dig(plane, "spec.version") != dig(plane, "status.version"):
            subject = f"{plane['kind']} {'/'.join(key_of(plane))}"
            return f'{subject} is upgrading ("ControlPlaneIsStable" preflight check failed)'
        if self._template(machine_set) is None:
            return f"{dig(machine_set, 'spec.template.spec.infrastructureRef.kind')} does not exist"
        return ""

    async def _create(self, machine_set: Json) -> None:
        context, template = self._context, machine_set["spec"]["template"]
        name = f"{name_of(machine_set)}-{random_suffix(context.random)}"
        labels = _machine_labels(machine_set)
        metadata: Json = {"name": name, "namespace": key_of(machine_set)[0], "labels": labels}
        infra_spec = dig(self._template(machine_set), "spec.template.spec", {})
        await context.infra_machines.create({"metadata": metadata, "spec": infra_spec})
        metadata |= {
            "annotations": dig(template, "metadata.annotations"),
            "finalizers": [names.MACHINE_FINALIZER],
            "ownerReferences": owned_by(MACHINE_SETS, machine_set),
        }
        own = {"infrastructureRef": {"kind": INFRA_MACHINES.kind, "name": name}}
        await context.machines.create({"metadata": metadata, "spec": merge(template["spec"], own)})

    async def _delete(self, machine: Json) -> None:
        if not is_deleting(machine):
            await self._context.machines.delete(machine)
            await self._context.machines.until_deleting(machine)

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
            "labels": {names.TEMPLATE_HASH: labels_of(target)[names.TEMPLATE_HASH]},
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

    def _inherited(self, machine_set: Json, machine: Json) -> Json:
        """The patch for all that reaches a Machine without replacing it."""
        template, propagate = machine_set["spec"]["template"], self._context.propagate
        spec = {field: template["spec"].get(field) for field in ("deletion", "taints")}
        if is_deleting(machine):
            return {"spec": spec}
        annotations = propagate(machine, "annotations", dig(template, "metadata.annotations", {}))
        labels = propagate(machine, "labels", _machine_labels(machine_set))
        if names.MOVE_PENDING in annotations_of(machine):
            notes = annotations_of(machine_set)
            counted = name_of(machine) in notes.get(names.MOVE_ACKNOWLEDGED, "").split(",")
            if counted or names.RECEIVE_FROM not in notes:
                annotations |= {names.MOVE_PENDING: None, names.PENDING_HOOKS: "UpdateMachine"}
                spec["version"] = template["spec"].get("version")
        return {"metadata": {"labels": labels, "annotations": annotations}, "spec": spec}


def _machine_labels(machine_set: Json) -> dict[str, str]:
    spec = machine_set["spec"]
    own = {names.CLUSTER_NAME: spec["clusterName"], names.SET_NAME: name_of(machine_set)}
    for _, deployment in owner_keys(machine_set, "MachineDeployment"):
        own[names.DEPLOYMENT_NAME] = deployment
    return labels_of(spec["template"]) | own


def _must_go(machine: Json) -> bool:
    return is_deleting(machine) or is_false(machine, "OwnerRemediated")


def _can_move(machine: Json) -> bool:
    return bool(dig(machine, "status.nodeRef")) and not is_updating(machine)


def _old_deletion_rank(machine: Json, order: str | None) -> tuple[int, float, str]:
    """By age, a Machine that is being deleted merely ties with the marked and the unhealthy."""
    priority, age, name = _deletion_rank(machine, order)
    return (
        0 if priority < _LOWEST_PRIORITY and order in ("Oldest", "Newest") else priority,
        age,
        name,
    )


def _deletion_rank(machine: Json, order: str | None) -> tuple[int, float, str]:
    is_unhealthy = not dig(machine, "status.nodeRef") or any(
        is_false(machine, kind) for kind in ("NodeHealthy", "HealthCheckSucceeded")
    )
    is_marked = names.DELETE_MACHINE in annotations_of(machine)
    reasons = [is_deleting(machine), is_marked, is_updating(machine), is_unhealthy]
    if any(reasons):
        return reasons.index(True), 0, name_of(machine)
    # The order called Random is by name.
    created = datetime.fromisoformat(machine["metadata"]["creationTimestamp"]).timestamp()
    age = {"Oldest": created, "Newest": -created}.get(order or "", 0)
    return _LOWEST_PRIORITY, age, name_of(machine)
