"""Costs, evictions and waits, from watches alone, so that every contender is judged alike."""

import asyncio
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

from controller.kube.api import Query
from controller.kube.resources import NODES, PODS
from controller.simulation.documents import dig, labels_of, owner_keys
from controller.simulation.reconciling import Model
from tests.benchmarks.bill.catalog import TYPE_LABEL


@dataclass
class Tally:
    evictions: int = 0
    """Pods created beyond those ordered."""
    waits: list[float] = field(default_factory=list)
    """Seconds from each pod's creation to its binding, or to its deletion if that came first."""
    replacement_waits: list[float] = field(default_factory=list)
    """The same, of only the pods that replaced evicted ones."""


class Meter(Model):
    """`billed` is the kind of object that costs money for as long as it exists."""

    def __init__(self, cluster, billed, types):
        super().__init__()
        self._now = cluster.clock.monotonic
        self._prices = {each.name: each.price for each in types}
        self._ordered = Counter()
        self._tally = Tally()
        self._dollars = 0.0
        self._charged_at = self.changed_at = self._now()
        self._changed = asyncio.Event()
        self.fleet = Counter()
        self.waiting = {}
        """By UID: when the pod was created, and whether it replaces an evicted one."""
        pods, nodes, machines = (
            self.cache(cluster.api_for(each), Query(each)) for each in (PODS, NODES, billed)
        )
        pods.listeners += [self._note_change, self._note_pod]
        nodes.listeners.append(self._note_change)
        machines.listeners.append(self._note_machine)

    def expect(self, deployment, more):
        """Call it before the Deployment is scaled."""
        self._ordered[deployment] = max(0, self._ordered[deployment] + more)

    def take_tally(self) -> Tally:
        tally, self._tally = self._tally, Tally()
        return tally

    async def stays_quiet(self, seconds) -> bool:
        """Whether no node or pod changes for this long. It returns at the first that does."""
        self._changed.clear()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._changed.wait(), seconds)
        return not self._changed.is_set()

    async def until_quiet(self, seconds):
        while not await self.stays_quiet(seconds):
            pass

    def hourly_cost(self) -> float:
        return sum(self._prices[name] * count for name, count in self.fleet.items())

    def dollars(self) -> float:
        return self._dollars + self.hourly_cost() * (self._now() - self._charged_at) / 3600

    def _note_change(self, before, after):
        if before != after:
            self.changed_at = self._now()
            self._changed.set()

    def _note_machine(self, before, after):
        if not (before and after):
            self._dollars, self._charged_at = self.dollars(), self._now()
            self.fleet[labels_of(before or after)[TYPE_LABEL]] += 1 if after else -1

    def _note_pod(self, before, after):
        pod = after or before
        if not owner_keys(pod, "ReplicaSet"):
            return
        uid, deployment = pod["metadata"]["uid"], labels_of(pod)["app"]
        if not before:
            is_replacement = not self._ordered[deployment]
            self._ordered[deployment] -= not is_replacement
            self._tally.evictions += is_replacement
            self.waiting[uid] = self._now(), is_replacement
        if uid in self.waiting and (not after or dig(after, "spec.nodeName")):
            created, is_replacement = self.waiting.pop(uid)
            self._tally.waits.append(self._now() - created)
            if is_replacement:
                self._tally.replacement_waits.append(self._now() - created)
