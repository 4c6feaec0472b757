"""The loop: observe, fold, plan, act."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from random import Random

from controller.acting.actors import Actors
from controller.acting.cleanup.watchdog import watchdog
from controller.acting.context import RETRY_SECONDS, Context
from controller.kube.api import Api
from controller.kube.multi_lease import LeaderElector
from controller.model.clock import Clock
from controller.model.event import Entry, Outcome
from controller.model.events.demand import ExpanderAnswered
from controller.model.events.faults import SetAside
from controller.model.events.lifecycle import ControllerStarted, Scope, StillWatching
from controller.model.events.scale_up import ScaleUpDecided
from controller.model.facts.watches import WatchPosition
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
from controller.runtime.rest import Rest
from controller.runtime.schedule import Schedule
from controller.runtime.tasks import wait_at_most
from controller.state.view import View
from store.errors import StoreError

logger = logging.getLogger(__name__)

COALESCING_SECONDS = 0.05
"""Changes come in bursts, and one pass over a burst decides better than several."""
LULL_SECONDS = 0.01
MAX_PASSES = 8
"""The most passes in a row that take in no new observations."""
_ACTIVITIES = {Scope.GROWTH: "scaleUp", Scope.ALL: "scaleDown", Scope.SEARCH: "consolidation"}


def new_observer(
    workload: Api, management: Api, settings: Settings, rng: Random, view: View
) -> Observer:
    """It resumes the watches whose positions are in the view."""
    return Observer(workload, management, settings, rng, build(), view.all(WatchPosition))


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
        observer: Observer | None = None,
    ) -> None:
        """An `observer` is one that the caller runs already."""
        self.journal = journal
        self.settings = settings
        self._runs_observer = observer is None
        view = journal.state.view
        self.observer = observer or new_observer(workload, management, settings, rng, view)
        self.context = Context(workload, management, journal, self.observer, lease, settings)
        self.health = LoopHealth(clock)
        self._actors = Actors(self.context)
        self._observations = ObservationRecorder(self.observer, journal)
        self._schedule = Schedule(journal.state, settings.scan_interval)
        self._rest = Rest(self.observer, clock)
        self._passes = PassRunner(
            journal.state, settings, self._schedule, self.observer.has_demand, self._rest.wake
        )
        self._clock = clock
        self._maintenance = LogMaintenance(journal, settings, clock)
        journal.subscribe(self._on_commit)
        warn = DeclaredWarning(journal.state, settings)
        journal.subscribe(reporting("the template sources")(warn))

    async def run(self) -> None:
        """Until it is cancelled, which is safe at any await."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._maintenance.run())
            tasks.create_task(watchdog(self.context))
            await self.context.conclude(ControllerStarted(build(), self.settings))
            if self._runs_observer:
                tasks.create_task(self.observer.run())
            while True:
                # The journal keeps the error; `LogMaintenance` reports it and tries to make room.
                with self.health.timing("main"), suppress(StoreError):
                    await self._step(tasks)
                self.health.turned(self._trouble())
                self._rest_if_idle()
                await self._wait_for_work()

    def take_over(self) -> None:
        """Until now it has only logged what it saw, since `observer.awaits_lease` was set."""
        self.health.started_at = self._clock.monotonic()
        self.observer.take_over()

    def _rest_if_idle(self) -> None:
        """On its own, a Cluster would rather react a little sooner."""
        if self.health.trouble or not self._actors.are_idle:
            self._rest.wake()
        elif self.settings.fleet:
            self._rest.begin_if_due()

    def _trouble(self) -> str:
        if self.journal.failure:
            return f"the log cannot be written: {self.journal.failure}"
        if stale := self.observer.stale:
            return f"the view of {stale.source} is stale: {stale.error}"
        return "" if self.journal.state.ledger.synced else "the view is not complete yet"

    async def _step(self, tasks: asyncio.TaskGroup) -> None:
        await self._observations.record()
        await self._log_errors_of_fold()
        if self.observer.awaits_lease:
            return
        self._actors.dispatch(tasks)
        # Before any pass, so that idle timers first learn of any time the process was frozen.
        if (heartbeat := self._schedule.heartbeat()) and heartbeat <= self.journal.now():
            await self.journal.record([StillWatching()])
        for _ in range(MAX_PASSES):
            scope = self._schedule.due(self.journal.now())
            if scope is None or self.context.stopping.is_set() or self.observer.is_waking:
                break
            with self.health.timing(_ACTIVITIES[scope]):
                decided = await self.journal.record_after(partial(self._passes.run, scope))
            await self._log_errors_of_fold()
            self._actors.dispatch(tasks)
            grows = any(isinstance(entry.event, ScaleUpDecided) for entry in decided)
            if grows or self._schedule.cursor or scope is Scope.SEARCH:
                # Let the write go out, or let other tasks run between slices.
                break

    async def _log_errors_of_fold(self) -> None:
        """Must run before a pass or an actor relies on a ledger that has missed an event."""
        state = self.journal.state
        if state.ledger.set_aside.unlogged:
            logger.error("An event was not fully folded", exc_info=state.last_error)
            await self.journal.record([*state.ledger.set_aside.unlogged])

    def _on_commit(self, entries: Sequence[Entry]) -> None:
        self._schedule.notice(entries)
        for entry in entries:
            if isinstance(entry.event, SetAside):
                self._actors.give_up(entry.event)
        if any(isinstance(entry.event, Outcome | SetAside | ExpanderAnswered) for entry in entries):
            self.observer.changed.set()

    async def _wait_for_work(self) -> None:
        if self.journal.failure:
            await asyncio.sleep(RETRY_SECONDS)
            return
        seconds = self._schedule.seconds_to_wait(self.journal.now())
        await wait_at_most(self.observer.changed, seconds)
        if self.observer.has_demand():
            self._rest.wake()
            await self._gather_demand()
        else:
            await asyncio.sleep(COALESCING_SECONDS)
        self.observer.changed.clear()

    async def _gather_demand(self) -> None:
        """A pod that comes alone need not wait out the whole window."""
        for _ in range(round(COALESCING_SECONDS / LULL_SECONDS)):
            self.observer.changed.clear()
            await asyncio.sleep(LULL_SECONDS)
            if not self.observer.changed.is_set():
                return
