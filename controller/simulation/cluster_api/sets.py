"""The MachineSet controller: it creates and deletes Machines."""

import asyncio

from controller.kube.api import Json
from controller.simulation import names
from controller.simulation.cluster_api.context import ControllerContext, flag, scaling_conditions
from controller.simulation.documents import (
    Key,
    annotations_of,
    beside,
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

DELETING, MARKED, UNHEALTHY, HEALTHY = range(4)
"""The order in which a set gives up its Machines."""


class MachineSetController:
    def __init__(self, context: ControllerContext) -> None:
        self._context = context
        queue = self._queue = context.controller(context.sets, self._reconcile)
        queue.follow(context.machines, lambda machine: owner_keys(machine, "MachineSet"))
        for cache in context.templates:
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
        await self._scale(machine_set, machines, blocker)
        for machine in context.machines_of_set(key):
            await context.machines.patch(machine, self._inherited(machine_set, machine))
        machines = context.machines_of_set(key)
        await context.report(
            context.sets,
            machine_set,
            context.counters(machines),
            *scaling_conditions(len(machines), replicas, blocker),
            flag("Remediating", any(is_false(machine, "OwnerRemediated") for machine in machines)),
            flag("Deleting", False),
        )

    async def _scale(self, machine_set: Json, machines: list[Json], blocker: str) -> None:
        replicas = machine_set["spec"]["replicas"]
        # Machines that are being deleted are in this count, and so absorb a decrement.
        if len(machines) > replicas:
            await self._shrink(machine_set, machines)
        elif not blocker and annotations_of(machine_set).get(names.DISABLE_CREATE) != "true":
            await asyncio.gather(
                *(self._create(machine_set) for _ in range(len(machines), replicas))
            )

    def _template(self, machine_set: Json) -> Json | None:
        name = dig(machine_set, "spec.template.spec.infrastructureRef.name")
        found = (each.get(beside(machine_set, name)) for each in self._context.templates)
        return next(filter(None, found), None)

    def _creation_blocker(self, machine_set: Json) -> str:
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
        # The default order, which is called Random, is by name.
        ranked = sorted(machines, key=lambda each: (deletion_priority(each), name_of(each)))
        surplus = len(machines) - machine_set["spec"]["replicas"]
        await asyncio.gather(*map(self._delete, ranked[:surplus]))

    def _inherited(self, machine_set: Json, machine: Json) -> Json:
        """The patch for all that reaches a Machine without replacing it."""
        template, propagate = machine_set["spec"]["template"], self._context.propagate
        spec = {field: template["spec"].get(field) for field in ("deletion", "taints")}
        if is_deleting(machine):
            return {"spec": spec}
        annotations = propagate(machine, "annotations", dig(template, "metadata.annotations", {}))
        labels = propagate(machine, "labels", _machine_labels(machine_set))
        return {"metadata": {"labels": labels, "annotations": annotations}, "spec": spec}


def _machine_labels(machine_set: Json) -> dict[str, str]:
    spec = machine_set["spec"]
    own = {names.CLUSTER_NAME: spec["clusterName"], names.SET_NAME: name_of(machine_set)}
    for _, deployment in owner_keys(machine_set, "MachineDeployment"):
        own[names.DEPLOYMENT_NAME] = deployment
    return labels_of(spec["template"]) | own


def deletion_priority(machine: Json) -> int:
    if is_deleting(machine):
        return DELETING
    if names.DELETE_MACHINE in annotations_of(machine):
        return MARKED
    is_healthy = dig(machine, "status.nodeRef") and not is_false(machine, "NodeHealthy")
    return HEALTHY if is_healthy else UNHEALTHY
