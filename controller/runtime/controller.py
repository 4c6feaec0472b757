"""The loop: observe, fold, plan, act."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from importlib.metadata import version
from random import Random

from controller.acting.actors import Actors
from controller.acting.context import RETRY_SECONDS, Context
from controller.kube.api import Api
from controller.kube.lease import Lease
from controller.model.clock import Clock
from controller.model.event import Entry, Event, Outcome
from controller.model.events.lifecycle import ControllerStarted, PassPlanned, Scope
from controller.model.settings import Settings
from controller.observing.observer import Observer
from controller.planning.plan import plan
from controller.runtime.intake import Intake
from controller.runtime.journal import Journal
from controller.runtime.schedule import Schedule
from controller.runtime.upkeep import Upkeep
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
        lease: Lease | None,
    ) -> None:
        self.journal = journal
        self.settings = settings
        self.observer = Observer(workload, management, settings, rng)
        self.context = Context(workload, management, journal, self.observer, lease, settings)
        self._actors = Actors(self.context)
        self._intake = Intake(self.observer, journal)
        self._schedule = Schedule(journal.state, settings.scan_interval)
        self._upkeep = Upkeep(journal, settings, clock)
        journal.subscribe(self._notice)

    async def run(self) -> None:
        """Until it is cancelled, which is safe at any await."""
        await self.context.conclude(ControllerStarted(build(), self.settings))
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.observer.run())
            tasks.create_task(self._upkeep.run())
            while True:
                try:
                    await self._step(tasks)
                except StoreError as error:
                    logger.error("Nothing is decided until the log can be written: %s", error)
                    await asyncio.sleep(RETRY_SECONDS)
                else:
                    await self._rest()

    async def _step(self, tasks: asyncio.TaskGroup) -> None:
        await self._intake.take()
        self._actors.dispatch(tasks)
        for _ in range(MOST_PASSES):
            scope = self._schedule.due(self.journal.now())
            if scope is None:
                break
            await self.journal.record_from(partial(self._plan, scope))
            self._actors.dispatch(tasks)

    def _plan(self, scope: Scope, now: datetime) -> list[Event]:
        state = self.journal.state
        result = plan(state, self.settings, now, scope)
        if not result.decisions:
            self._schedule.planned(scope, now, result.next_deadline)
            return []
        marker = PassPlanned(state.ledger.position, now, scope, len(result.decisions))
        return [marker, *result.decisions]

    def _notice(self, entries: Sequence[Entry]) -> None:
        self._schedule.notice(entries)
        if any(isinstance(entry.event, Outcome) for entry in entries):
            self.observer.changed.set()

    async def _rest(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(self._schedule.seconds_to_wait(self.journal.now())):
                await self.observer.changed.wait()
        await asyncio.sleep(COALESCING_SECONDS)
        self.observer.changed.clear()


def build() -> str:
    return version("capstan-autoscaler")
