"""One process of a fleet: it takes Clusters, gives them up, and keeps a tenant for each."""

import asyncio
import logging
import math
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from itertools import chain
from random import Random

from controller.fleet.members import Directory, Member
from controller.fleet.sharing import Sharing
from controller.fleet.tenant import Commons, Tenant
from controller.fleet.wiring import Wiring
from controller.model.durations import format_duration
from controller.runtime.leadership import LeaseLost, while_held
from controller.telemetry import catalog
from controller.telemetry.logs import concerning
from controller.telemetry.meters import Reading

logger = logging.getLogger(__name__)

REVIEW_SECONDS = 0.5
SHEDDING_PAUSE_SECONDS = 2


class Replica:
    """Without Leases, as in a dry run, it takes every Cluster."""

    def __init__(self, wiring: Wiring, commons: Commons, identity: str) -> None:
        settings = wiring.settings
        self._wiring = wiring
        self._commons = commons
        self._rng = Random(identity)
        self._directory = Directory(wiring.management.api, settings)
        self._listings = self._directory.listings()
        elects = settings.leader_elect and not settings.dry_run
        self._sharing = Sharing(wiring, identity) if elects else None
        self._members: dict[str, Member] = {}
        self._tenants: dict[str, Tenant] = {}
        self._may_shed_at = -math.inf
        self._started_at = wiring.clock.monotonic()
        self._healthy_at: float | None = None

    async def run(self, stop: asyncio.Event) -> None:
        """Returns after `stop` is set."""
        with self._commons.meters.panel().showing(self._gauges):
            async with asyncio.TaskGroup() as tasks:
                following = [tasks.create_task(each.run(self._rng)) for each in self._listings]
                if self._sharing:
                    following.append(tasks.create_task(self._sharing.run(self._rng)))
                while not stop.is_set():
                    self._review(tasks)
                    with suppress(TimeoutError):
                        await asyncio.wait_for(stop.wait(), REVIEW_SECONDS)
                for task in following:
                    task.cancel()
                await asyncio.wait(following)
                for tenant in self._tenants.values():
                    tenant.stop()
                if self._sharing:
                    await self._sharing.withdraw()

    def ailment(self) -> str:
        """Only what concerns every Cluster counts, since a restart would disturb them all."""
        settings = self._wiring.settings
        flag, limit, since = "max-failing-time", settings.max_failing_time, self._healthy_at
        if since is None:
            flag, limit, since = "max-startup-time", settings.max_startup_time, self._started_at
        if timedelta(seconds=self._wiring.clock.monotonic() - since) > limit:
            return f"--{flag}={format_duration(limit)} has passed: {self._problem()}"
        return ""

    def unreadiness(self) -> str:
        return self._problem() if self._healthy_at is None else ""

    def _problem(self) -> str:
        problems = [each.problem for each in (*self._listings, self._sharing) if each]
        return next(filter(None, problems), "")

    def _review(self, tasks: asyncio.TaskGroup) -> None:
        if not self._problem():
            self._healthy_at = self._wiring.clock.monotonic()
        if not all(listing.has_listed for listing in self._listings):
            return
        clusters = chain.from_iterable(listing.objects.values() for listing in self._listings)
        self._members = {member.key: member for member in self._directory.among(clusters)}
        for key, tenant in self._tenants.items():
            tenant.update(self._members.get(key))
        wanted, has_too_many = sorted(self._members.keys() - self._tenants.keys()), False
        if self._sharing:
            wanted, has_too_many = self._sharing.review(self._members.keys(), self._tenants.keys())
        for key in wanted:
            lease = self._sharing.lease(key) if self._sharing else None
            tenant = Tenant(self._wiring, self._commons, key, self._members.get(key), lease)
            self._tenants[key] = tenant
            with concerning(key):
                tasks.create_task(self._keep(key, tenant))
        self._shed(has_too_many)

    def _shed(self, has_too_many: bool) -> None:
        """One at a time, and none in the middle of a removal."""
        now = self._wiring.clock.monotonic()
        if any(tenant.is_stopping for tenant in self._tenants.values()):
            self._may_shed_at = now + SHEDDING_PAUSE_SECONDS
        elif has_too_many and now >= self._may_shed_at:
            for key, tenant in self._tenants.items():
                if key in self._members and not tenant.is_removing:
                    with concerning(key):
                        logger.info("Handing the Cluster over to a replica that has fewer")
                    tenant.stop()
                    self._may_shed_at = now + SHEDDING_PAUSE_SECONDS
                    return

    async def _keep(self, key: str, tenant: Tenant) -> None:
        try:
            if self._sharing:
                await self._keep_while_held(self._sharing, key, tenant)
            else:
                await tenant.run()
        finally:
            del self._tenants[key]

    async def _keep_while_held(self, sharing: Sharing, key: str, tenant: Tenant) -> None:
        lease = sharing.lease(key)
        if not await lease.try_to_acquire():
            return
        logger.info("Took the Cluster")
        try:
            has_left = await while_held(lease, tenant.run)
        except LeaseLost:
            logger.warning("Stopped, because the Cluster's Lease could not be renewed")
        else:
            await (sharing.forget(key) if has_left else lease.release())

    def _gauges(self) -> Iterator[Reading]:
        yield catalog.FLEET_CLUSTERS, len(self._members)
        yield catalog.FLEET_REPLICAS, len(self._sharing.replicas) if self._sharing else 1
