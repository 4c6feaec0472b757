"""An infrastructure provider. It keeps Cluster API's contract, so it works with the real core too.

Each SimulatedMachine says in its own spec how long it takes and what goes wrong with it.
"""

import math
from dataclasses import replace
from enum import StrEnum

from controller.kube.api import Api, Json, Query
from controller.kube.resources import EVENTS
from controller.model.clock import Clock
from controller.simulation import kinds
from controller.simulation.dialects import DIALECTS, Dialect, Words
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
from controller.simulation.reconciling import Model, Stopwatches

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


class Provider(Model):
    def __init__(self, management: Api, clock: Clock) -> None:
        super().__init__()
        self._management = management
        self._clock = clock
        self._stopwatches = Stopwatches()
        self._refused: set[str] = set()
        self._clusters = self.cache(management, Query(kinds.INFRA_CLUSTERS))
        self._instances = self.cache(management, Query(kinds.INFRA_MACHINES))
        self.queue(self._reconcile_cluster).follow(self._clusters)
        self.queue(self._reconcile_instance).follow(self._instances)
        PoolProvider(self, management, self._instances, clock)

    async def _reconcile_cluster(self, key: Key) -> None:
        if cluster := self._clusters.get(key):
            await self._clusters.patch(cluster, {"status": self._ready(cluster)})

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
        dialect, fault = DIALECTS[spec.get("provider", "simulated")], spec.get("fault")
        if spec.get("reclaimed"):
            failure = "The instance no longer exists" if dialect.sets_failure else None
            await self._report(instance, dialect.reclaimed, failure)
            return None
        if not spec.get("providerID"):
            if fault not in (None, BootFault.NO_NODE):
                await self._fail(instance, dialect, fault)
                return None
            if left := self._until_retry(instance, dialect):
                return left if left < math.inf else None
            # The kubelet takes the other half of the boot time.
            if left := self._stopwatches.remaining(
                instance, "boot", spec.get("bootSeconds", 0) / 2
            ):
                if dialect.booting or dig(instance, "status.conditions"):
                    await self._report(instance, dialect.booting or Words("Provisioning", "Info"))
                return left
        identity = {"providerID": spec.get("providerID") or f"simulated:///{'/'.join(key)}"}
        await self._instances.patch(instance, {"spec": identity, "status": self._ready(instance)})
        return None

    async def _fail(self, instance: Json, dialect: Dialect, fault: str) -> None:
        message = instance["spec"].get("faultMessage")
        if fault == BootFault.OUT_OF_STOCK:
            if dialect.no_stock_event and instance["metadata"]["uid"] not in self._refused:
                await self._warn(instance, message or dialect.no_stock_event)
            self._refused.add(instance["metadata"]["uid"])
            words = dialect.no_stock
            await self._report(instance, words and replace(words, message=message or words.message))
        elif fault == BootFault.FAILS:
            message = message or "The machine image does not exist"
            await self._report(instance, Words(fault, "Error", message), message)
        elif message:
            await self._report(instance, Words("Provisioning", "Info", message))

    async def _warn(self, instance: Json, message: str) -> None:
        namespace, name = key_of(instance)
        event = {
            "metadata": {"namespace": namespace, "generateName": f"{name}-"},
            "involvedObject": {"kind": "GCPMachine", "namespace": namespace, "name": name},
            "type": "Warning",
            "reason": "GCPMachineReconcile",
            "message": message,
        }
        await self._management.create(EVENTS, event)

    def _until_retry(self, instance: Json, dialect: Dialect) -> float:
        """At worst the stock returns just after an attempt."""
        if instance["metadata"]["uid"] not in self._refused:
            return 0
        wait = math.inf if dialect.retry_seconds is None else dialect.retry_seconds
        return self._stopwatches.remaining(instance, "retry", wait)

    async def _report(
        self, instance: Json, words: Words | None, failure: str | None = None
    ) -> None:
        status: Json = {"failureReason": failure and "CreateError", "failureMessage": failure}
        if words:
            ready = condition("Ready", False, words.reason, words.message)
            ready |= {"severity": words.severity} if words.severity else {}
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
