"""An infrastructure provider. It keeps Cluster API's contract, so it works with the real core too.

Each SimulatedMachine says in its own spec how long it takes and what goes wrong with it.
"""

from enum import StrEnum

from controller.kube.api import Api, Json, Query
from controller.model.clock import Clock
from controller.simulation import kinds, names
from controller.simulation.cluster_api.pools import pool_keys
from controller.simulation.documents import (
    Key,
    annotations_of,
    by_age,
    condition,
    controller_of,
    dig,
    is_deleting,
    key_of,
    name_of,
    owner_keys,
    with_conditions,
)
from controller.simulation.reconciling import Model, Stopwatches

_FINALIZER = "simulation.capstan/instance"


class BootFault(StrEnum):
    OUT_OF_STOCK = "OutOfStock"
    """No instance, and a condition that says why."""
    NEVER_BOOTS = "NeverBoots"
    """No instance, and no word about it."""
    NO_NODE = "NoNode"
    """An instance with a provider ID, whose kubelet never registers."""
    FAILS = "Fails"
    """No instance, and the deprecated failure fields."""


_MESSAGES: dict[str, str] = {
    BootFault.OUT_OF_STOCK: "InsufficientInstanceCapacity: the zone has no instance of this type",
    BootFault.FAILS: "The machine image does not exist",
}


class Provider(Model):
    def __init__(self, management: Api, clock: Clock) -> None:
        super().__init__()
        self._clock = clock
        self._stopwatches = Stopwatches()
        self._clusters = self.cache(management, Query(kinds.INFRA_CLUSTERS))
        self._instances = self.cache(management, Query(kinds.INFRA_MACHINES))
        self._infra_pools = self.cache(management, Query(kinds.INFRA_POOLS))
        self._pools = self.cache(management, Query(kinds.MACHINE_POOLS))
        self._pool_machines = self.cache(management, Query(kinds.MACHINES, None, names.POOL_NAME))
        self._instances_of = self._instances.index(pool_keys)
        self._machines_of = self._pool_machines.index(pool_keys)
        self.queue(self._reconcile_cluster).follow(self._clusters)
        self.queue(self._reconcile_instance).follow(self._instances)
        pools = self.queue(self._reconcile_pool)
        pools.follow(self._pools)
        pools.follow(self._infra_pools, lambda infra: owner_keys(infra, "MachinePool"))
        pools.follow(self._instances, pool_keys)
        pools.follow(self._pool_machines, pool_keys)

    async def _reconcile_cluster(self, key: Key) -> None:
        if cluster := self._clusters.get(key):
            await self._clusters.patch(cluster, {"status": self._status(cluster, "Ready")})

    async def _reconcile_instance(self, key: Key) -> float | None:
        instance = self._instances.get(key)
        if instance is None:
            return None
        spec = instance["spec"]
        if is_deleting(instance):
            left = self._stopwatches.remaining(instance, "shutdown", spec.get("shutdownSeconds", 0))
            await self._instances.set_finalizer(instance, _FINALIZER, present=left > 0)
            return left or None
        if not controller_of(instance) and not pool_keys(instance):
            return None
        instance = await self._instances.set_finalizer(instance, _FINALIZER, present=True)
        if spec.get("providerID") or spec.get("fault") in (None, BootFault.NO_NODE):
            # The kubelet takes the other half of the boot time.
            left = self._stopwatches.remaining(instance, "boot", spec.get("bootSeconds", 0) / 2)
            if left and not spec.get("providerID"):
                return left
            identity = {"providerID": spec.get("providerID") or f"simulated:///{'/'.join(key)}"}
            patch = {"spec": identity, "status": self._status(instance, "Ready")}
        elif spec["fault"] == BootFault.NEVER_BOOTS:
            return None
        else:
            patch = {"status": self._status(instance, spec["fault"], spec.get("faultMessage"))}
        await self._instances.patch(instance, patch)
        return None

    def _status(self, document: Json, state: str, message: str | None = None) -> Json:
        is_ready, has_failed = state == "Ready", state == BootFault.FAILS
        message = message or _MESSAGES.get(state, "")
        ready = condition("Ready", is_ready, state, message)
        return {
            "ready": is_ready,
            "initialization": {"provisioned": is_ready},
            "conditions": with_conditions(document, self._clock.now(), ready),
            "failureReason": "CreateError" if has_failed else None,
            "failureMessage": message if has_failed else None,
        }

    async def _reconcile_pool(self, key: Key) -> None:
        pool = self._pools.get(key)
        infra_name = dig(pool, "spec.template.spec.infrastructureRef.name", "")
        infra = self._infra_pools.get((key[0], infra_name))
        if pool is None or infra is None:
            return
        staying = [found for found in self._instances_of(key) if not self._is_leaving(found)]
        replicas = pool["spec"]["replicas"]
        labels = {names.CLUSTER_NAME: pool["spec"]["clusterName"], names.POOL_NAME: name_of(pool)}
        metadata = {"generateName": f"{name_of(pool)}-", "namespace": key[0], "labels": labels}
        for _ in range(len(staying), replicas):
            await self._instances.create({"metadata": metadata, "spec": infra["spec"]["template"]})
        staying.sort(key=lambda found: (not self._is_chosen(infra, found), by_age(found)))
        for instance in staying[: max(len(staying) - replicas, 0)]:
            machine = self._pool_machines.get(key_of(instance))
            cache = self._pool_machines if machine else self._instances
            await cache.delete(machine or instance)
        # An instance can be gone before Cluster API has made its Machine.
        for machine in self._machines_of(key):
            if not is_deleting(machine) and not self._instances.get(key_of(machine)):
                await self._pool_machines.delete(machine)
        ids = sorted(filter(None, (dig(i, "spec.providerID") for i in self._instances_of(key))))
        status = self._status(infra, "Ready") | {"replicas": len(ids)}
        if infra["spec"].get("hasMachines"):
            status["infrastructureMachineKind"] = kinds.INFRA_MACHINES.kind
        patch = {"spec": {"providerIDList": ids or None}, "status": status}
        await self._infra_pools.patch(infra, patch)

    def _is_leaving(self, instance: Json) -> bool:
        machine = self._pool_machines.get(key_of(instance))
        return is_deleting(instance) or (machine is not None and is_deleting(machine))

    def _is_chosen(self, infra: Json, instance: Json) -> bool:
        machine = self._pool_machines.get(key_of(instance))
        is_marked = machine is not None and names.DELETE_MACHINE in annotations_of(machine)
        return is_marked and bool(infra["spec"].get("honoursMarks"))
