"""Which Clusters this replica should take, and when it should give one up.

This only balances the load. Replicas may disagree about it all: the Leases alone say who acts.
"""

import asyncio
import math
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from hashlib import blake2b
from random import Random

from controller.fleet.context import FleetContext
from controller.fleet.leases import FleetLeases
from controller.fleet.object_cache import ObjectCache
from controller.kube.api import Json, Query
from controller.kube.lease import Lease

RETRIES_UNTIL_ORPHANED = 3
"""A Cluster that nobody has held for this many retry periods is taken, fair share or not."""
NO_SHEDDING_AFTER_ORPHAN_SECONDS = 300
"""A replica that is alive and takes nothing must not make the others shed again and again."""
_WITHDRAWAL_SECONDS = 2


def fair_share(held: Mapping[str, int], total: int, replica: str) -> int:
    """The remainder goes to those who hold most, so that nothing moves without need."""
    ranked = sorted(held, key=lambda each: (-held[each], each))
    return total // len(held) + (ranked.index(replica) < total % len(held))


class Sharding:
    def __init__(self, context: FleetContext, identity: str) -> None:
        self._clock = context.clock
        self._identity = identity
        self._retry_seconds = context.settings.leader_elect_retry_period.total_seconds()
        self._leases = FleetLeases(context, identity)
        self._cache: ObjectCache[Json] = ObjectCache(
            context.management.api, "Leases", self._query, lambda lease: lease
        )
        self._own_lease = self._leases.lease(self._leases.own_name)
        self._joined_at = math.inf
        self._known: dict[str, Lease] = {}
        self._documents: dict[str, Json] = {}
        self._vacant_since: dict[str, float] = {}
        self._no_shedding_until = -math.inf

    async def run(self, rng: Random) -> None:
        """Until it is cancelled. Call `withdraw` then."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._cache.run(rng))
            tasks.create_task(self._delete_expired_replicas())
            while True:
                await self._own_lease.acquire()
                self._joined_at = self._clock.monotonic()
                await self._own_lease.keep()

    async def withdraw(self) -> None:
        """Deletes this replica's Lease, so that the others take its Clusters at once."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._leases.delete(self._leases.own_name), _WITHDRAWAL_SECONDS)

    @property
    def problem(self) -> str:
        return self._cache.problem or ("" if self._own_lease.held else "no Lease can be renewed")

    @property
    def replicas(self) -> list[str]:
        others = (self._known[name] for name in self._documents if self._is_replica(name))
        return [self._identity, *(lease.holder for lease in others if lease.held_by_rival)]

    def lease(self, cluster: str) -> Lease:
        return self._lease(self._leases.name_for(cluster))

    async def forget(self, cluster: str) -> None:
        name = self._leases.name_for(cluster)
        # If the Cluster came back, the time left on the old Lease would pass for holding the new.
        self._known.pop(name, None)
        await self._leases.delete(name)

    def rebalance(self, members: Collection[str], ours: Collection[str]) -> tuple[list[str], bool]:
        """The Clusters to take now, and whether to give one up.

        A Lease without a member is taken too. It shows that a Cluster has left the fleet, and that
        nobody has finished clearing up after it.
        """
        self._refresh(members, ours)
        now = self._clock.monotonic()
        # Replicas that start together first get the time to see each other.
        if self.problem or now < self._joined_at + self._retry_seconds:
            self._vacant_since.clear()
            return [], False
        leased = filter(None, map(self._leases.cluster_of, self._documents))
        vacant = [
            cluster
            for cluster in {*members, *leased}
            if cluster not in ours and not self.lease(cluster).held_by_rival
        ]
        self._vacant_since = {cluster: self._vacant_since.get(cluster, now) for cluster in vacant}
        shortfall, taken = self._shortfall(members, ours), []
        for cluster in sorted(vacant, key=self._preference):
            waited = now - self._vacant_since[cluster]
            if cluster not in members:
                taken.append(cluster)
            elif shortfall > 0 or waited >= RETRIES_UNTIL_ORPHANED * self._retry_seconds:
                if shortfall <= 0:
                    self._no_shedding_until = now + NO_SHEDDING_AFTER_ORPHAN_SECONDS
                taken.append(cluster)
                shortfall -= 1
        return taken, shortfall < 0 and not vacant and now >= self._no_shedding_until

    def _shortfall(self, members: Collection[str], ours: Collection[str]) -> int:
        """How many Clusters this replica lacks for its fair share; negative if it has too many."""
        holders = Counter(self.lease(cluster).holder for cluster in members)
        held = {replica: holders[replica] for replica in self.replicas}
        held[self._identity] = sum(cluster in members for cluster in ours)
        return fair_share(held, len(members), self._identity) - held[self._identity]

    def _refresh(self, members: Collection[str], ours: Collection[str]) -> None:
        self._documents = {each["metadata"]["name"]: each for each in self._cache.objects.values()}
        in_use = set(map(self._leases.name_for, ours))
        wanted = {*self._documents, *in_use, *map(self._leases.name_for, members)}
        self._known = {name: lease for name, lease in self._known.items() if name in wanted}
        for name, document in self._documents.items():
            if name not in in_use:
                self._lease(name).notice(document)

    async def _delete_expired_replicas(self) -> None:
        while True:
            await asyncio.sleep(self._retry_seconds)
            for name, document in self._documents.items():
                is_expired = self._is_replica(name) and not self._lease(name).held_by_rival
                if is_expired and not self.problem:
                    await self._leases.delete(name, unless_changed_since=document)

    def _is_replica(self, name: str) -> bool:
        return name != self._leases.own_name and self._leases.cluster_of(name) is None

    def _lease(self, name: str) -> Lease:
        if name not in self._known:
            self._known[name] = self._leases.lease(name)
        return self._known[name]

    def _preference(self, cluster: str) -> bytes:
        """A sort key that differs between replicas, so that they seldom try the same Lease."""
        return blake2b(f"{self._identity} {cluster}".encode(), digest_size=8).digest()

    async def _query(self) -> Query:
        return self._leases.query
