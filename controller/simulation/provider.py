"""An infrastructure provider. It keeps Cluster API's contract, so it works with the real core too.

Each SimulatedMachine says in its own spec how long it takes and what goes wrong with it.
"""

from dataclasses import dataclass, replace
from enum import StrEnum

from controller.kube.api import Api, Json, Query
from controller.model.clock import Clock
from controller.simulation import kinds
from controller.simulation.documents import (
    Key,
    condition,
    controller_of,
    dig,
    is_deleting,
    key_of,
    with_conditions,
)
from controller.simulation.pool_provider import PoolProvider, cloud_pool_keys
from controller.simulation.reconciling import Model, StageTimers

_FINALIZER = "simulation.capstan/instance"


class BootFault(StrEnum):
    OUT_OF_STOCK = "OutOfStock"
    """No instance, and whatever the provider says then."""
    NEVER_BOOTS = "NeverBoots"
    """No instance, and no error: at most a message about its progress."""
    NO_NODE = "NoNode"
    """An instance with a provider ID, whose kubelet never registers."""
    FAILS = "Fails"
    """No instance, and the deprecated failure fields."""


@dataclass(frozen=True, slots=True)
class NotReady:
    """What a provider puts in a machine's `Ready` condition while it is false."""

    reason: str
    severity: str = ""
    """Only old-style conditions have one."""
    message: str = ""


OUT_OF_STOCK = NotReady(
    "OutOfStock", "Error", "InsufficientInstanceCapacity: the zone has no instance of this type"
)


class Provider(Model):
    _pool_provider = PoolProvider

    def __init__(self, management: Api, clock: Clock) -> None:
        super().__init__()
        self._clock = clock
        self._timers = StageTimers()
        self._clusters = self.cache(management, Query(kinds.INFRA_CLUSTERS))
        self._instances = self.cache(management, Query(kinds.INFRA_MACHINES))
        self.queue(self._reconcile_cluster).follow(self._clusters)
        self.queue(self._reconcile_instance).follow(self._instances)
        self._pool_provider(self, management, self._instances, clock)

    async def _reconcile_cluster(self, key: Key) -> None:
        if cluster := self._clusters.get(key):
            await self._clusters.patch(cluster, {"status": self._ready(cluster)})

    async def _reconcile_instance(self, key: Key) -> float | None:
        instance = self._instances.get(key)
        if instance is None:
            return None
        if is_deleting(instance):
            seconds = instance["spec"].get("shutdownSeconds", 0)
            left = self._timers.remaining(instance, "shutdown", seconds)
            await self._instances.set_finalizer(instance, _FINALIZER, present=left > 0)
            return left or None
        if not controller_of(instance) and not cloud_pool_keys(instance):
            return None
        instance = await self._instances.set_finalizer(instance, _FINALIZER, present=True)
        return await self._provision(instance)

    async def _provision(self, instance: Json) -> float | None:
        spec = instance["spec"]
        if not spec.get("providerID"):
            if spec.get("fault") not in (None, BootFault.NO_NODE):
                await self._fail(instance, spec["fault"], spec.get("faultMessage"))
                return None
            # The kubelet takes the other half of the boot time.
            seconds = spec.get("bootSeconds", 0) / 2
            if left := self._timers.remaining(instance, "boot", seconds):
                await self._report_booting(instance)
                return left
        provider_id = spec.get("providerID") or f"simulated:///{'/'.join(key_of(instance))}"
        patch = {"spec": {"providerID": provider_id}, "status": self._ready(instance)}
        await self._instances.patch(instance, patch)
        return None

    async def _fail(self, instance: Json, fault: str, message: str | None) -> None:
        if fault == BootFault.OUT_OF_STOCK:
            message = message or OUT_OF_STOCK.message
            await self._report(instance, replace(OUT_OF_STOCK, message=message))
        elif fault == BootFault.FAILS:
            message = message or "The machine image does not exist"
            await self._report(instance, NotReady(fault, "Error", message), message)
        elif message:
            await self._report(instance, NotReady("Provisioning", "Info", message))

    async def _report_booting(self, instance: Json) -> None:
        """A healthy boot reports nothing, unless an earlier error has to be replaced."""
        if dig(instance, "status.conditions"):
            await self._report(instance, NotReady("Provisioning", "Info"))

    async def _report(
        self, instance: Json, why: NotReady | None, failure: str | None = None
    ) -> None:
        status: Json = {"failureReason": failure and "CreateError", "failureMessage": failure}
        if why:
            ready = condition("Ready", False, why.reason, why.message)
            ready |= {"severity": why.severity} if why.severity else {}
            conditions = with_conditions(instance, self._clock.now(), ready)
            status |= {"ready": False, "conditions": conditions}
        await self._instances.patch(instance, {"status": status})

    def _ready(self, document: Json) -> Json:
        ready = condition("Ready", True, "Ready")
        return {
            "ready": True,
            "initialization": {"provisioned": True},
            "conditions": with_conditions(document, self._clock.now(), ready),
            "failureReason": None,
            "failureMessage": None,
        }
