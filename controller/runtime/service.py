"""One controller's lifetime: it waits for the Lease, runs, reports, and shuts down cleanly."""

import asyncio
import logging
import os
from collections.abc import Iterator
from functools import partial
from random import Random

from controller.kube.connections import Connections
from controller.model.clock import Clock
from controller.model.events.lifecycle import ControllerStopped
from controller.model.settings import Settings
from controller.runtime.build import build, release
from controller.runtime.controller import Controller
from controller.runtime.journal import Journal
from controller.runtime.leadership import as_leader, lease_for
from controller.runtime.maintenance import disk_usage_of, size_limit
from controller.runtime.reporting import Reporting
from controller.runtime.shared_log import SharedLog
from controller.runtime.standby import ask_standbys_to_hand_back
from controller.runtime.status_socket import offering_status
from controller.runtime.tasks import race
from controller.runtime.warmup import Warmup
from controller.state.state import Ledger
from controller.telemetry import catalog
from controller.telemetry.meters import MetricScope, Reading
from controller.telemetry.tracing import SendSpan
from store.backup import restored_beside
from store.errors import StoreError

logger = logging.getLogger(__name__)

SHUTDOWN_SECONDS = 15
"""With what follows it, this must fit into Kubernetes' default grace period of 30 seconds."""
BACKUP_CHECK_SECONDS = 3
BROKEN_VOLUME_SECONDS = 120
"""Then the health check fails, so that a replica with a volume that works can take over."""


class Service:
    def __init__(
        self,
        apis: Connections,
        log: Journal | SharedLog,
        *,
        settings: Settings,
        clock: Clock,
        identity: str,
        metrics: MetricScope,
        send_span: SendSpan | None,
        may_lead: asyncio.Event | None = None,
    ) -> None:
        """The Lease is not asked for before `may_lead` is set."""
        self._apis = apis
        self._journal = log if isinstance(log, Journal) else None
        self._may_lead = may_lead
        self._settings = settings
        self._clock = clock
        self._identity = identity
        self._metrics = metrics
        self._send_span = send_span
        self._lease = lease_for(apis.workload, clock, settings, identity)
        self._warmup = Warmup(
            apis, log, settings=settings, clock=clock, rng=Random(identity), lease=self._lease
        )
        self._controller: Controller | None = None
        """Once it leads."""
        self._has_made_way = False

    async def run(self, stop: asyncio.Event) -> None:
        """Returns after `stop` is set, or to let a backup take the log's place.

        Errors, such as LeaseLost, come in an exception group.
        """
        ending = asyncio.Event()
        with self._metrics.showing(self._gauges):
            async with asyncio.TaskGroup() as tasks:
                leading = tasks.create_task(self._take_turn(tasks, ending))
                asking = tasks.create_task(self._ask_standbys())
                await race(stop.wait(), self._backup_arrives())
                ending.set()
                asking.cancel()
                if self._controller is None:
                    leading.cancel()
                    await self._warmup.stop()
            if self._controller is None and (waiting := self._warmup.controller):
                await _log_stop(waiting.journal)
            if self._lease:
                await self._lease.release()
        self._has_made_way = not stop.is_set()

    def liveness_failure(self) -> str:
        """A replica that waits for the Lease is always live."""
        if self._has_made_way:
            return "its log is being restored from a backup"
        if self._controller is None:
            return ""
        health, journal = self._controller.health, self._controller.journal
        failing_seconds = self._clock.monotonic() - (health.succeeded_at or health.started_at)
        # A database would fail a successor too.
        if journal.failure and journal.log.path and failing_seconds > BROKEN_VOLUME_SECONDS:
            return f"the log cannot be written: {journal.failure}"
        return health.liveness_failure(self._settings)

    def readiness_failure(self) -> str:
        if self._controller is None:
            return "" if self._lease and self._lease.holder else "the Lease has not been read yet"
        return self._controller.health.readiness_failure()

    async def _backup_arrives(self) -> None:
        path = self._journal.log.path if self._journal else None
        restored = path and restored_beside(path)
        while not (restored and os.path.lexists(restored)):  # noqa: ASYNC110, ASYNC240
            await asyncio.sleep(BACKUP_CHECK_SECONDS)
        logger.info("Changing over to a restored log")

    async def _ask_standbys(self) -> None:
        if (lease := self._lease) and not self._settings.standby:
            await ask_standbys_to_hand_back(self._apis.workload, self._settings, self._clock, lease)

    async def _take_turn(self, tasks: asyncio.TaskGroup, stop: asyncio.Event) -> None:
        if self._may_lead and not self._may_lead.is_set():
            self._warmup.stand_by(tasks)
            await self._may_lead.wait()
        else:
            self._warmup.stand_by_for_rival(tasks)
        await as_leader(self._lease, partial(self._lead, tasks, stop))

    async def _lead(self, background: asyncio.TaskGroup, stop: asyncio.Event) -> None:
        self._controller = controller = await self._warmup.prepare()
        self._journal = journal = controller.journal
        apis, clock = self._apis, self._clock
        reporting = Reporting(
            controller,
            apis,
            self._lease,
            clock=clock,
            identity=self._identity,
            metrics=self._metrics,
            send_span=self._send_span,
        )
        await reporting.attach()
        with self._metrics.showing(reporting.gauges):
            status = offering_status(journal, self._settings.status_sockets)
            async with status, asyncio.TaskGroup() as tasks:
                self._warmup.lead(background, controller)
                reports = tasks.create_task(reporting.run())
                await stop.wait()
                await self._finish_writes(controller)
                await self._warmup.stop()
                await reporting.flush()
                reports.cancel()
            await _log_stop(journal)
            await reporting.withdraw()

    async def _finish_writes(self, controller: Controller) -> None:
        controller.context.stopping.set()
        ledger = controller.journal.state.ledger
        try:
            async with asyncio.timeout(SHUTDOWN_SECONDS):
                await controller.journal.until(lambda: not _groups_being_written(ledger))
        except TimeoutError:
            logger.warning(
                "Stopping in the middle of a write to %s. The next start finishes it. If there is "
                "none, run 'capstan release' to clear any taint, pause or hook.",
                ", ".join(_groups_being_written(ledger)),
            )

    def _gauges(self) -> Iterator[Reading]:
        yield catalog.INFO, 1, release(), build(), str(self._settings.dry_run).lower()
        leads = self._controller is not None
        yield catalog.LEADER, int(leads)
        yield catalog.STANDING_IN, int(leads and self._settings.standby)
        if not self._journal:
            return
        log = self._journal.log
        yield catalog.LOG_SIZE, log.size_bytes
        yield catalog.LOG_MAX_SIZE, size_limit(log, self._settings)
        yield catalog.LOG_WRITABLE, int(self._journal.failure is None)
        yield catalog.LOG_POSITION, log.head.seq
        if volume := disk_usage_of(log):
            yield catalog.VOLUME_SIZE, volume.size_bytes
            yield catalog.VOLUME_AVAILABLE, volume.available_bytes


async def _log_stop(journal: Journal) -> None:
    try:
        await journal.record([ControllerStopped()])
        await journal.checkpoint()
    except StoreError as error:
        logger.warning("The next start will take this stop for a crash: %s", error)


def _groups_being_written(ledger: Ledger) -> list[str]:
    """A removal that has released its group needs us no more: Cluster API does the rest."""
    changes = ledger.changes
    writing = {key for key in ledger.growth.groups if changes.writer(key)}
    return sorted(writing | {each.group for each in changes.removals.values() if each.step})
