"""An infrastructure provider. It keeps Cluster API's contract, so it works with the real core too.

Each SimulatedMachine says in its own spec how long it takes and what goes wrong with it.
"""

from enum import StrEnum

from controller.kube.api import Api, Json, Query
from controller.model.clock import Clock
from controller.simulation import kinds
from controller.simulation.documents import (
    Key,
    condition,
    controller_of,
    is_deleting,
    with_conditions,
)
from controller.simulation.pool_provider import PoolProvider, cloud_pool_keys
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
        self.queue(self._reconcile_cluster).follow(self._clusters)
        self.queue(self._reconcile_instance).follow(self._instances)
        PoolProvider(self, management, self._instances, clock)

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
        if not controller_of(instance) and not cloud_pool_keys(instance):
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
