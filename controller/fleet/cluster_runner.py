"""One Cluster in the hands of this replica: a controller is kept running until it is released."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import partial
from random import Random
from typing import TypeVar

from controller.acting.removal.guardian import OUTAGE_TOLERATED
from controller.fleet.cluster_access import ClusterAccess
from controller.fleet.cluster_release import ClusterRelease
from controller.fleet.clusters import FleetCluster
from controller.fleet.context import FleetContext
from controller.fleet.failures import FailureReporter, Unhealthy
from controller.fleet.overrides import BadAnnotations, settings_for
from controller.fleet.secret import KubeconfigSecret
from controller.fleet.startup_throttle import StartupThrottle
from controller.kube.access import ConnectionConfigError
from controller.kube.api import ApiError
from controller.kube.lease import Lease
from controller.runtime.journal import Journal
from controller.runtime.service import Service
from controller.telemetry import catalog
from controller.telemetry.meters import Meters, Reading
from controller.telemetry.spans import Span
from controller.telemetry.tracing import SendSpan
from store.base_writer import Writer

logger = logging.getLogger(__name__)

CHECK_SECONDS = 10
FIRST_BACKOFF_SECONDS = 1
LONGEST_BACKOFF_SECONDS = 30
STEADY_SECONDS = 60
"""A controller that has lasted so long starts the backoff anew."""
TIDY_INTERVAL_SECONDS = 600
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
        self._tidy_at: float | None = None

    @property
    def is_removing(self) -> bool:
        removals = self._journal.state.ledger.removals.under_way if self._journal else {}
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
        access = ClusterAccess(self._context, self._key, self._lease)
        secret, stop = access.secret(member), asyncio.Event()
        async with AsyncExitStack() as stack:
            opening = stack.enter_async_context(self._opened(member, access, secret))
            if (service := await self._unless_interrupted(opening)) is None:
                return
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(service.run(stop))
                unusable = await self._unless_interrupted(self._supervise(service, secret, member))
                stop.set()
        if unusable:
            raise unusable

    @asynccontextmanager
    async def _opened(
        self, member: FleetCluster, access: ClusterAccess, secret: KubeconfigSecret
    ) -> AsyncIterator[Service]:
        settings, mistakes = settings_for(member, self._context.settings)
        if mistakes:
            # To go on without, say, a misspelt scale-down-enabled=false would delete Machines.
            raise BadAnnotations(" ".join(mistakes))
        clock, send_span = self._context.clock, self._shared.send_span
        # Only now, with the Lease held: opening the log deposes its last writer.
        async with access.connected(secret) as apis, self._shared.log_of(self._key) as log:
            logger.info("Workload cluster: %s", apis.workload_description)
            await self._shared.throttle.wait()
            self._journal = await Journal.restore(log, clock)
            try:
                yield Service(
                    apis,
                    self._journal,
                    settings=settings,
                    clock=clock,
                    identity=access.identity(member),
                    metrics=self._metrics,
                    send_span=send_span and partial(self._send_span, send_span),
                )
            finally:
                self._journal = None

    async def _supervise(
        self, service: Service, secret: KubeconfigSecret, member: FleetCluster
    ) -> Exception:
        """Returns why the controller should stop in good order, or raises why it cannot."""
        began = self._context.clock.monotonic()
        # A dry run writes nothing, so it would keep what the controller before it left.
        may_bear_traces = settings_for(member, self._context.settings)[0].dry_run
        while True:
            if may_bear_traces:
                may_bear_traces = bool(await self._release(everything=False))
            await asyncio.sleep(CHECK_SECONDS)
            if self._context.clock.monotonic() - began >= STEADY_SECONDS:
                self._failures, self._tidy_at = 0, None
                self._reporter.forget()
            if liveness_failure := service.liveness_failure():
                raise Unhealthy(liveness_failure)
            try:
                with suppress(ApiError):
                    await secret.read()
            except ConnectionConfigError as error:
                return error

    async def _back_off(self) -> None:
        """A controller that stays down would leave its hooks and pauses, so they are taken off."""
        now = self._context.clock.monotonic()
        if self._tidy_at is None:
            self._tidy_at = now + OUTAGE_TOLERATED.total_seconds()
        if self._member and now >= self._tidy_at:
            try:
                is_clean = not await self._release(everything=False)
            except Exception:
                logger.exception("Releasing has crashed, which is a bug")
                is_clean = True
            self._tidy_at = now + (TIDY_INTERVAL_SECONDS if is_clean else 0)
        ceiling = min(FIRST_BACKOFF_SECONDS * 2**self._failures, LONGEST_BACKOFF_SECONDS)
        self._failures += ceiling < LONGEST_BACKOFF_SECONDS
        await asyncio.sleep(Random(f"{self._key} {now}").uniform(ceiling / 2, ceiling))

    async def _leave(self) -> bool:
        if problems := await self._release(everything=True):
            raise ApiError("; ".join(problems))
        logger.info("The Cluster has left the fleet")
        return True

    async def _release(self, *, everything: bool) -> list[str]:
        if self._context.settings.dry_run:
            return []
        leaving = ClusterRelease(
            self._context, self._key, self._lease, RELEASE_WAIT, everything=everything
        )
        findings = await leaving.run()
        for change in findings.changes:
            logger.info("Releasing: %s", change)
        for obstacle in findings.unclaimed:
            logger.warning("Traces of ours stay, because %s", obstacle)
        return findings.problems

    async def _unless_interrupted(self, work: Awaitable[_T]) -> _T | None:
        working = asyncio.ensure_future(work)
        interrupted = asyncio.ensure_future(self._interrupted.wait())
        try:
            await asyncio.wait([working, interrupted], return_when=asyncio.FIRST_COMPLETED)
        finally:
            working.cancel()
            interrupted.cancel()
            await asyncio.wait([working, interrupted])
        return None if working.cancelled() else working.result()

    def _send_span(self, send: SendSpan, span: Span) -> None:
        send(replace(span, attributes={**span.attributes, "capstan.cluster": self._key}))

    def _gauges(self) -> Iterator[Reading]:
        yield catalog.FLEET_SERVING, int(self._journal is not None)
