"""A provider that reports and retries as the real one named in each instance's spec does."""

import asyncio
import math
from dataclasses import replace

from controller.kube.api import Json
from controller.kube.resources import EVENTS
from controller.simulation.documents import is_deleting, key_of
from controller.simulation.pool_provider import PoolProvider
from controller.simulation.provider import BootFault, Provider
from tests.simulator.dialects import DIALECTS


class DialectPoolProvider(PoolProvider):
    """A pool may be short of capacity, report late, or like AWS and GCP ignore marks."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._next_poll = {}

    async def _grow(self, pool, infra, size):
        if not infra["spec"].get("honoursMarks"):
            # Such a cloud also replaces what it has reclaimed.
            for instance in self._instances_of(key_of(pool)):
                if instance["spec"].get("reclaimed") and not is_deleting(instance):
                    await self._instances.delete(instance)
        await super()._grow(pool, infra, min(size, infra["spec"].get("capacity", size)))

    def _honours_marks(self, infra):
        return infra["spec"].get("honoursMarks") and super()._honours_marks(infra)

    async def _report(self, pool, infra):
        key, now = key_of(pool), asyncio.get_running_loop().time()
        if (wait := self._next_poll.get(key, now) - now) > 0:
            return wait
        self._next_poll[key] = now + infra["spec"].get("pollSeconds", 0)
        return await super()._report(pool, infra)


class DialectProvider(Provider):
    _pool_provider = DialectPoolProvider

    def __init__(self, management, clock):
        super().__init__(management, clock)
        self._management = management
        self._out_of_stock = set()
        """The UIDs of the instances that have met a stock-out."""

    async def _provision(self, instance):
        spec, dialect = instance["spec"], _dialect(instance)
        if spec.get("reclaimed"):
            failure = "The instance no longer exists" if dialect.sets_failure else None
            await self._report(instance, dialect.reclaimed, failure)
            return None
        can_boot = not spec.get("providerID") and spec.get("fault") in (None, BootFault.NO_NODE)
        if can_boot and (left := self._until_retry(instance, dialect)):
            return left if left < math.inf else None
        return await super()._provision(instance)

    async def _fail(self, instance, fault, message):
        if fault != BootFault.OUT_OF_STOCK:
            await super()._fail(instance, fault, message)
            return
        uid, dialect = instance["metadata"]["uid"], _dialect(instance)
        if dialect.no_stock_event and uid not in self._out_of_stock:
            await self._warn(instance, message or dialect.no_stock_event)
        self._out_of_stock.add(uid)
        why = dialect.no_stock
        await self._report(instance, why and replace(why, message=message or why.message))

    async def _report_booting(self, instance):
        if booting := _dialect(instance).booting:
            await self._report(instance, booting)
        else:
            await super()._report_booting(instance)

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

    def _until_retry(self, instance, dialect):
        """At worst the stock returns just after an attempt."""
        if instance["metadata"]["uid"] not in self._out_of_stock:
            return 0
        wait = math.inf if dialect.retry_seconds is None else dialect.retry_seconds
        return self._timers.remaining(instance, "retry", wait)


def _dialect(instance):
    return DIALECTS[instance["spec"].get("provider", "simulated")]
