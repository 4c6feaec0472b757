"""The loop: observe, fold, plan, act."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from random import Random

from controller.acting.actors import Actors
from controller.acting.context import RETRY_SECONDS, Context
from controller.acting.removal.guardian import guard
from controller.kube.api import Api
from controller.kube.leader_elector import LeaderElector
from controller.model.clock import Clock
from controller.model.event import Entry, Outcome
from controller.model.events.faults import SetAside
from controller.model.events.lifecycle import ControllerStarted, Scope, StillWatching
from controller.model.events.scale_up import ScaleUpDecided
from controller.model.settings import Settings
from controller.observing.observer import Observer
from controller.reporting.declared_warning import DeclaredWarning
from controller.reporting.health import LoopHealth
from controller.runtime.build import build
from controller.runtime.exceptions import reporting
from controller.runtime.journal import Journal
from controller.runtime.maintenance import LogMaintenance
from controller.runtime.observations import ObservationRecorder
from controller.runtime.pass_runner import PassRunner
from controller.runtime.schedule import Schedule
from store.errors import StoreError

logger = logging.getLogger(__name__)

COALESCING_SECONDS = 0.05
"""Changes come in bursts, and one pass over a burst decides better than several."""
MOST_PASSES = 8
"""In a row, without looking at the cluster in between."""


class Controller:
    """One workload cluster's autoscaler. It shares nothing with any other in the process."""

    def __init__(
        self,
        workload: Api,
        management: Api,
        journal: Journal,
        *,
        settings: Settings,
        clock: Clock,
        rng: Random,
        lease: LeaderElector | None,
    ) -> None:
        self.journal = journal
        self.settings = settings
        self.observer = Observer(workload, management, settings, rng)
        self.context = Context(workload, management, journal, self.observer, lease, settings)
        self.health = LoopHealth(clock)
        self._actors = Actors(self.context)
        self._observations = ObservationRecorder(self.observer, journal)
        self._schedule = Schedule(journal.state, settings.scan_interval)
        self._passes = PassRunner(journal.state, settings, self._schedule)
        self._maintenance = LogMaintenance(journal, settings, clock)
        journal.subscribe(self._notice)
        journal.subscribe(
            reporting("the template sources")(DeclaredWarning(journal.state, settings))
        )

    async def run(self) -> None:
        """Until it is cancelled, which is safe at any await."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._maintenance.run())
            tasks.create_task(guard(self.context))
            await self.context.conclude(ControllerStarted(build(), self.settings))
            tasks.create_task(self.observer.run())
            while True:
                # The journal keeps the error, and the upkeep reports it and tries to make room.
                with self.health.timing("main"), suppress(StoreError):
                    await self._step(tasks)
                self.health.turned(self._trouble())
                await (asyncio.sleep(RETRY_SECONDS) if self.journal.failure else self._rest())

    def _trouble(self) -> str:
        if self.journal.failure:
            return f"the log cannot be written: {self.journal.failure}"
        if stale := self.observer.stale:
            return f"the view of {stale.source} is stale: {stale.error}"
        return "" if self.journal.state.ledger.synced else "the view is not complete yet"

    async def _step(self, tasks: asyncio.TaskGroup) -> None:
        await self._observations.take()
        await self._log_errors_of_fold()
        self._actors.dispatch(tasks)
        # It comes before any pass, so that a timer first learns of a time in which we were frozen.
        if (heartbeat := self._schedule.heartbeat()) and heartbeat <= self.journal.now():
            await self.journal.record([StillWatching()])
        for _ in range(MOST_PASSES):
            scope = self._schedule.due(self.journal.now())
            if scope is None or self.context.stopping.is_set():
                break
            with self.health.timing("scaleUp" if scope is Scope.GROWTH else "scaleDown"):
                decided = await self.journal.record_after(partial(self._passes.make, scope))
            await self._log_errors_of_fold()
            self._actors.dispatch(tasks)
            grows = any(isinstance(entry.event, ScaleUpDecided) for entry in decided)
            if grows or self._schedule.cursor:
                # A write goes out before the next pass, and anything may between a scan's slices.
                break

    async def _log_errors_of_fold(self) -> None:
        """Before any pass or actor relies on a part of the ledger that has missed an event."""
        state = self.journal.state
        if state.ledger.set_aside.unlogged:
            logger.error("An event was not fully folded", exc_info=state.last_error)
            await self.journal.record([*state.ledger.set_aside.unlogged])

    def _notice(self, entries: Sequence[Entry]) -> None:
        self._schedule.notice(entries)
        for entry in entries:
            if isinstance(entry.event, SetAside):
                self._actors.give_up(entry.event)
        if any(isinstance(entry.event, Outcome | SetAside) for entry in entries):
            self.observer.changed.set()

    async def _rest(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(self._schedule.seconds_to_wait(self.journal.now())):
                await self.observer.changed.wait()
        await asyncio.sleep(COALESCING_SECONDS)
        self.observer.changed.clear()
