"""The half of the provider that runs MachinePools.

Like Azure's, it shrinks a pool by deleting Machines: the marked ones if there are any, whatever the
replicas say. In a pool without Machines, the cloud ends the oldest instances undrained.
"""

from controller.kube.api import Api, Json, Query
from controller.model.clock import Clock
from controller.simulation import kinds, names
from controller.simulation.documents import (
    Key,
    annotations_of,
    by_age,
    condition,
    dig,
    is_deleting,
    key_of,
    label_keys,
    name_of,
    owner_keys,
    with_conditions,
)
from controller.simulation.reconciling import Cache, Model


def cloud_pool_keys(instance: Json) -> list[Key]:
    """The pool that it belongs to, whether or not Cluster API has been told."""
    return label_keys(instance, names.CLOUD_POOL)


class PoolProvider:
    def __init__(self, model: Model, management: Api, instances: Cache, clock: Clock) -> None:
        self._clock = clock
        self._instances = instances
        self._infra_pools = model.cache(management, Query(kinds.INFRA_POOLS))
        self._pools = model.cache(management, Query(kinds.MACHINE_POOLS))
        self._machines = model.cache(management, Query(kinds.MACHINES, None, names.POOL_NAME))
        self._instances_of = instances.index(cloud_pool_keys)
        self._machines_of = self._machines.index(lambda found: owner_keys(found, "MachinePool"))
        queue = model.queue(self._reconcile)
        queue.follow(self._pools)
        queue.follow(self._infra_pools, lambda infra: owner_keys(infra, "MachinePool"))
        queue.follow(instances, cloud_pool_keys)
        queue.follow(self._machines, lambda machine: owner_keys(machine, "MachinePool"))

    async def _reconcile(self, key: Key) -> float | None:
        pool = self._pools.get(key)
        infra_name = dig(pool, "spec.template.spec.infrastructureRef.name", "")
        infra = self._infra_pools.get((key[0], infra_name))
        if pool is None or infra is None:
            return None
        await self._grow(pool, infra, pool["spec"]["replicas"])
        running = sorted((i for i in self._instances_of(key) if not is_deleting(i)), key=by_age)
        surplus = running[: max(len(running) - pool["spec"]["replicas"], 0)]
        if self._honours_marks(infra):
            await self._delete_machines(await self._marked(running) or surplus)
        else:
            for instance in surplus:
                await self._instances.delete(instance)
        return await self._report(pool, infra)

    async def _grow(self, pool: Json, infra: Json, size: int) -> None:
        namespace, name = key = key_of(pool)
        labels = {names.CLUSTER_NAME: pool["spec"]["clusterName"], names.CLOUD_POOL: name}
        metadata = {"generateName": f"{name}-", "namespace": namespace, "labels": labels}
        # An instance counts until it has ended, however long its Machine has been deleting.
        for _ in range(len(self._instances_of(key)), size):
            await self._instances.create({"metadata": metadata, "spec": infra["spec"]["template"]})

    def _honours_marks(self, infra: Json) -> bool:
        return bool(infra["spec"].get("hasMachines"))

    async def _marked(self, instances: list[Json]) -> list[Json]:
        """A Machine's mark is copied to its instance, and stays there even if it is taken off."""
        for instance in instances:
            machine = self._machines.get(key_of(instance))
            if machine and names.DELETE_MACHINE in annotations_of(machine):
                mark = {"metadata": {"annotations": {names.DELETE_MACHINE: "true"}}}
                await self._instances.patch(instance, mark)
        current = filter(None, (self._instances.get(key_of(each)) for each in instances))
        return [each for each in current if names.DELETE_MACHINE in annotations_of(each)]

    async def _delete_machines(self, instances: list[Json]) -> None:
        for machine in filter(None, (self._machines.get(key_of(each)) for each in instances)):
            if not is_deleting(machine):
                await self._machines.delete(machine)

    async def _report(self, pool: Json, infra: Json) -> float | None:
        """Until this, Cluster API knows neither of new instances nor of those that have ended."""
        key, known = key_of(pool), {"metadata": {"labels": {names.POOL_NAME: name_of(pool)}}}
        for instance in self._instances_of(key):
            await self._instances.patch(instance, known)
        for machine in self._machines_of(key):
            if not is_deleting(machine) and not self._instances.get(key_of(machine)):
                await self._machines.delete(machine)
        ids = sorted(filter(None, (dig(i, "spec.providerID") for i in self._instances_of(key))))
        ready = condition("Ready", True, "Ready")
        status = {
            "ready": True,
            "initialization": {"provisioned": True},
            "conditions": with_conditions(infra, self._clock.now(), ready),
            "replicas": len(ids),
        }
        if infra["spec"].get("hasMachines"):
            status["infrastructureMachineKind"] = kinds.INFRA_MACHINES.kind
        patch = {"spec": {"providerIDList": ids or None}, "status": status}
        await self._infra_pools.patch(infra, patch)
        return None
