"""One process of a fleet: it takes Clusters, runs a controller for each, and hands them over."""

import asyncio
import logging
import math
from collections.abc import Iterator
from itertools import chain
from random import Random

from controller.fleet.cluster_runner import ClusterRunner, SharedResources
from controller.fleet.clusters import ClusterLister, FleetCluster
from controller.fleet.context import FleetContext
from controller.fleet.sharding import Sharding
from controller.reporting.health import LoopHealth
from controller.runtime.leadership import LeaseLost, uses_leases, while_held
from controller.runtime.tasks import wait_at_most
from controller.telemetry import catalog
from controller.telemetry.logs import concerning
from controller.telemetry.meters import Reading

logger = logging.getLogger(__name__)

RECONCILE_SECONDS = 0.5
SHEDDING_PAUSE_SECONDS = 2


class Replica:
    """Without Leases, as in a dry run, it takes every Cluster."""

    def __init__(self, context: FleetContext, shared: SharedResources, identity: str) -> None:
        self._context = context
        self._shared = shared
        self._rng = Random(identity)
        self._lister = ClusterLister(context)
        self._caches = self._lister.caches()
        self._sharding = Sharding(context, identity) if uses_leases(context.settings) else None
        self._members: dict[str, FleetCluster] = {}
        self._runners: dict[str, ClusterRunner] = {}
        self._may_shed_at = -math.inf
        self._health = LoopHealth(context.clock)
        self._health.turned(self._problem())

    async def run(self, stop: asyncio.Event) -> None:
        """Returns after `stop` is set."""
        with self._shared.meters.scope().showing(self._gauges):
            async with asyncio.TaskGroup() as tasks:
                following = [tasks.create_task(each.run(self._rng)) for each in self._caches]
                if self._sharding:
                    following.append(tasks.create_task(self._sharding.run(self._rng)))
                while not stop.is_set():
                    self._reconcile(tasks)
                    await wait_at_most(stop, RECONCILE_SECONDS)
                for task in following:
                    task.cancel()
                await asyncio.wait(following)
                for runner in self._runners.values():
                    runner.stop()
                if self._sharding:
                    await self._sharding.withdraw()

    def liveness_failure(self) -> str:
        """Only what concerns every Cluster counts, since a restart would disturb them all."""
        return self._health.liveness_failure(self._context.settings, check_inactivity=False)

    def readiness_failure(self) -> str:
        return self._health.readiness_failure()

    def _problem(self) -> str:
        problems = [each.problem for each in (*self._caches, self._sharding) if each]
        return next(filter(None, problems), "")

    def _reconcile(self, tasks: asyncio.TaskGroup) -> None:
        self._health.turned(self._problem())
        if not all(cache.has_listed for cache in self._caches):
            return
        clusters = chain.from_iterable(cache.objects.values() for cache in self._caches)
        self._members = {member.key: member for member in self._lister.members_among(clusters)}
        for key, runner in self._runners.items():
            runner.update(self._members.get(key))
        wanted, has_too_many = sorted(self._members.keys() - self._runners.keys()), False
        if self._sharding:
            wanted, has_too_many = self._sharding.rebalance(
                self._members.keys(), self._runners.keys()
            )
        for key in wanted:
            lease = self._sharding.lease(key) if self._sharding else None
            runner = ClusterRunner(self._context, self._shared, key, self._members.get(key), lease)
            self._runners[key] = runner
            with concerning(key):
                tasks.create_task(self._run_cluster(key, runner))
        self._shed(has_too_many)

    def _shed(self, has_too_many: bool) -> None:
        """Gives up one Cluster at a time, and none in the middle of a removal."""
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

    async def _run_cluster(self, key: str, runner: ClusterRunner) -> None:
        try:
            if self._sharding:
                await self._run_under_lease(self._sharding, key, runner)
            else:
                await runner.run()
        finally:
            del self._runners[key]

    async def _run_under_lease(self, sharding: Sharding, key: str, runner: ClusterRunner) -> None:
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
