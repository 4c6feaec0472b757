"""Keeps one Cluster's controller running in this replica, and releases the Cluster if it leaves."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import partial
from random import Random
from typing import TypeVar

from controller.acting.cleanup.watchdog import OUTAGE_TOLERATED
from controller.fleet.cluster_access import ClusterAccess
from controller.fleet.cluster_release import release_cluster
from controller.fleet.clusters import FleetCluster
from controller.fleet.context import FleetContext
from controller.fleet.failures import FailureReporter, Unhealthy
from controller.fleet.overrides import BadAnnotations, settings_for
from controller.fleet.startup_throttle import StartupThrottle
from controller.kube.access import ConnectionConfigError
from controller.kube.api import ApiError
from controller.kube.lease import Lease
from controller.model.backoff import exponential_backoff
from controller.model.settings import Settings
from controller.runtime.journal import Journal
from controller.runtime.service import Service
from controller.runtime.tasks import race
from controller.telemetry import catalog
from controller.telemetry.meters import Meters, Reading
from controller.telemetry.spans import Span
from controller.telemetry.tracing import SendSpan
from store.base_writer import Writer

logger = logging.getLogger(__name__)

CHECK_SECONDS = 10
FIRST_BACKOFF_SECONDS = 1
MAX_BACKOFF_SECONDS = 30
STEADY_SECONDS = 60
"""Once a controller has run for this long, its backoff is reset."""
CLEANUP_INTERVAL_SECONDS = 600
RELEASE_WAIT = timedelta(seconds=90)

_T = TypeVar("_T")


@dataclass(frozen=True, slots=True)
class SharedResources:
    """What the controllers of a process have in common, other than the clusters."""

    log_of: Callable[[str], AbstractAsyncContextManager[Writer]]
    meters: Meters
    send_span: SendSpan | None
    throttle: StartupThrottle = field(default_factory=StartupThrottle)


class ClusterRunner:
    """`member` is None once the Cluster has left the fleet. No failure gets out of `run`."""

    def __init__(
        self,
        context: FleetContext,
        shared: SharedResources,
        key: str,
        member: FleetCluster | None,
        lease: Lease | None,
    ) -> None:
        self.is_stopping = False
        self._context = context
        self._shared = shared
        self._key = key
        self._member = member
        self._lease = lease
        self._metrics = shared.meters.scope(cluster=key)
        self._reporter = FailureReporter(context, self._metrics)
        self._interrupted = asyncio.Event()
        self._journal: Journal | None = None
        self._failures = 0
        self._cleanup_at: float | None = None

    @property
    def is_removing(self) -> bool:
        removals = self._journal.state.ledger.changes.removals if self._journal else {}
        return any(removal.step for removal in removals.values())

    def update(self, member: FleetCluster | None) -> None:
        if member != self._member:
            self._failures = 0
            self._interrupted.set()
        self._member = member

    def stop(self) -> None:
        self.is_stopping = True
        self._interrupted.set()

    async def run(self) -> bool:
        """Until it is stopped, or has released a Cluster that left. Returns whether it has."""
        with self._metrics.showing(self._gauges):
            while not self.is_stopping:
                self._interrupted.clear()
                try:
                    if self._member:
                        await self._serve(self._member)
                    elif await self._unless_interrupted(self._leave()):
                        return True
                except Exception as error:
                    await self._reporter.report(error, self._member)
                    await self._unless_interrupted(self._back_off())
        return False

    async def _serve(self, member: FleetCluster) -> None:
        settings, mistakes = settings_for(member, self._context.settings)
        if mistakes:
            # To go on without, say, a misspelt scale-down-enabled=false would delete Machines.
            raise BadAnnotations(" ".join(mistakes))
        access, stop = ClusterAccess(self._context, member, self._lease), asyncio.Event()
        async with AsyncExitStack() as stack:
            opening = stack.enter_async_context(self._opened(access, settings))
            if (service := await self._unless_interrupted(opening)) is None:
                return
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(service.run(stop))
                unusable = await self._unless_interrupted(self._monitor(service, access, settings))
                stop.set()
        if unusable:
            raise unusable

    @asynccontextmanager
    async def _opened(self, access: ClusterAccess, settings: Settings) -> AsyncIterator[Service]:
        clock, send_span = self._context.clock, self._shared.send_span
        # Only now, with the Lease held: opening the log deposes its last writer.
        async with access.connected() as apis, self._shared.log_of(self._key) as log:
            logger.info("Workload cluster: %s", apis.workload_description)
            await self._shared.throttle.wait()
            self._journal = await Journal.restore(log, clock)
            try:
                yield Service(
                    apis,
                    self._journal,
                    settings=settings,
                    clock=clock,
                    identity=access.identity,
                    metrics=self._metrics,
                    send_span=send_span and partial(self._send_span, send_span),
                )
            finally:
                self._journal = None

    async def _monitor(
        self, service: Service, access: ClusterAccess, settings: Settings
    ) -> Exception:
        """Returns the error once the Secret is unusable, for a clean stop. Raises `Unhealthy`."""
        began = self._context.clock.monotonic()
        # A dry run writes nothing, so it would keep what the controller before it left.
        may_bear_traces = settings.dry_run
        while True:
            if may_bear_traces:
                may_bear_traces = bool(await self._release(everything=False))
            await asyncio.sleep(CHECK_SECONDS)
            if self._context.clock.monotonic() - began >= STEADY_SECONDS:
                self._failures, self._cleanup_at = 0, None
                self._reporter.reset()
            if failure := service.liveness_failure():
                raise Unhealthy(failure)
            try:
                with suppress(ApiError):
                    await access.secret.read()
            except ConnectionConfigError as error:
                return error

    async def _back_off(self) -> None:
        """A controller that stays down would leave its hooks and pauses, so they are taken off."""
        now = self._context.clock.monotonic()
        if self._cleanup_at is None:
            self._cleanup_at = now + OUTAGE_TOLERATED.total_seconds()
        if self._member and now >= self._cleanup_at:
            try:
                is_clean = not await self._release(everything=False)
            except Exception:
                logger.exception("Releasing has crashed, which is a bug")
                is_clean = True
            self._cleanup_at = now + (CLEANUP_INTERVAL_SECONDS if is_clean else 0)
        ceiling = exponential_backoff(FIRST_BACKOFF_SECONDS, self._failures, MAX_BACKOFF_SECONDS)
        self._failures += 1
        await asyncio.sleep(Random(f"{self._key} {now}").uniform(ceiling / 2, ceiling))

    async def _leave(self) -> bool:
        if problems := await self._release(everything=True):
            raise ApiError("; ".join(problems))
        logger.info("The Cluster has left the fleet")
        return True

    async def _release(self, *, everything: bool) -> list[str]:
        if self._context.settings.dry_run:
            return []
        findings = await release_cluster(
            self._context, self._key, self._lease, RELEASE_WAIT, everything=everything
        )
        for change in findings.changes:
            logger.info("Releasing: %s", change)
        for blocker in findings.unclaimed:
            logger.warning("Traces of ours stay, because %s", blocker)
        return findings.problems

    async def _unless_interrupted(self, work: Awaitable[_T]) -> _T | None:
        working, _ = await race(work, self._interrupted.wait())
        return None if working.cancelled() else working.result()

    def _send_span(self, send: SendSpan, span: Span) -> None:
        send(replace(span, attributes={**span.attributes, "capstan.cluster": self._key}))

    def _gauges(self) -> Iterator[Reading]:
        yield catalog.FLEET_SERVING, int(self._journal is not None)
