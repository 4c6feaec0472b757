"""One process of a fleet: it takes Clusters, gives them up, and keeps a tenant for each."""

import asyncio
import logging
import math
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from itertools import chain
from random import Random

from controller.fleet.cluster_runner import ClusterRunner, SharedResources
from controller.fleet.clusters import ClusterLister, FleetCluster
from controller.fleet.context import FleetContext
from controller.fleet.sharding import Sharding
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

    def __init__(self, context: FleetContext, shared: SharedResources, identity: str) -> None:
        settings = context.settings
        self._context = context
        self._shared = shared
        self._rng = Random(identity)
        self._lister = ClusterLister(context.management.api, settings)
        self._caches = self._lister.caches()
        elects = settings.leader_elect and not settings.dry_run
        self._sharding = Sharding(context, identity) if elects else None
        self._members: dict[str, FleetCluster] = {}
        self._runners: dict[str, ClusterRunner] = {}
        self._may_shed_at = -math.inf
        self._started_at = context.clock.monotonic()
        self._healthy_at: float | None = None

    async def run(self, stop: asyncio.Event) -> None:
        """Returns after `stop` is set."""
        with self._shared.meters.scope().showing(self._gauges):
            async with asyncio.TaskGroup() as tasks:
                following = [tasks.create_task(each.run(self._rng)) for each in self._caches]
                if self._sharding:
                    following.append(tasks.create_task(self._sharding.run(self._rng)))
                while not stop.is_set():
                    self._review(tasks)
                    with suppress(TimeoutError):
                        await asyncio.wait_for(stop.wait(), REVIEW_SECONDS)
                for task in following:
                    task.cancel()
                await asyncio.wait(following)
                for runner in self._runners.values():
                    runner.stop()
                if self._sharding:
                    await self._sharding.withdraw()

    def liveness_failure(self) -> str:
        """Only what concerns every Cluster counts, since a restart would disturb them all."""
        settings = self._context.settings
        flag, limit, since = "max-failing-time", settings.max_failing_time, self._healthy_at
        if since is None:
            flag, limit, since = "max-startup-time", settings.max_startup_time, self._started_at
        if timedelta(seconds=self._context.clock.monotonic() - since) > limit:
            return f"--{flag}={format_duration(limit)} has passed: {self._problem()}"
        return ""

    def readiness_failure(self) -> str:
        return self._problem() if self._healthy_at is None else ""

    def _problem(self) -> str:
        problems = [each.problem for each in (*self._caches, self._sharding) if each]
        return next(filter(None, problems), "")

    def _review(self, tasks: asyncio.TaskGroup) -> None:
        if not self._problem():
            self._healthy_at = self._context.clock.monotonic()
        if not all(cache.has_listed for cache in self._caches):
            return
        clusters = chain.from_iterable(cache.objects.values() for cache in self._caches)
        self._members = {member.key: member for member in self._lister.among(clusters)}
        for key, runner in self._runners.items():
            runner.update(self._members.get(key))
        wanted, has_too_many = sorted(self._members.keys() - self._runners.keys()), False
        if self._sharding:
            wanted, has_too_many = self._sharding.review(self._members.keys(), self._runners.keys())
        for key in wanted:
            lease = self._sharding.lease(key) if self._sharding else None
            runner = ClusterRunner(self._context, self._shared, key, self._members.get(key), lease)
            self._runners[key] = runner
            with concerning(key):
                tasks.create_task(self._keep(key, runner))
        self._shed(has_too_many)

    def _shed(self, has_too_many: bool) -> None:
        """One at a time, and none in the middle of a removal."""
        now = self._context.clock.monotonic()
        if any(runner.is_stopping for runner in self._runners.values()):
            self._may_shed_at = now + SHEDDING_PAUSE_SECONDS
        elif has_too_many and now >= self._may_shed_at:
            for key, runner in self._runners.items():
                if key in self._members and not runner.is_removing:
                    with concerning(key):
                        logger.info("Handing the Cluster over to a replica that has fewer")
                    runner.stop()
                    self._may_shed_at = now + SHEDDING_PAUSE_SECONDS
                    return

    async def _keep(self, key: str, runner: ClusterRunner) -> None:
        try:
            if self._sharding:
                await self._keep_while_held(self._sharding, key, runner)
            else:
                await runner.run()
        finally:
            del self._runners[key]

    async def _keep_while_held(self, sharding: Sharding, key: str, runner: ClusterRunner) -> None:
        lease = sharding.lease(key)
        if not await lease.try_to_acquire():
            return
        logger.info("Took the Cluster")
        try:
            has_left = await while_held(lease, runner.run)
        except LeaseLost:
            logger.warning("Stopped, because the Cluster's Lease could not be renewed")
        else:
            await (sharding.forget(key) if has_left else lease.release())

    def _gauges(self) -> Iterator[Reading]:
        yield catalog.FLEET_CLUSTERS, len(self._members)
        yield catalog.FLEET_REPLICAS, len(self._sharding.replicas) if self._sharding else 1
