"""Has a controller ready for the moment at which this replica gets the Lease."""

import asyncio
import logging
from collections.abc import Coroutine
from functools import partial
from random import Random
from typing import Any

from controller.kube.connections import Connections
from controller.kube.multi_lease import LeaderElector
from controller.model.clock import Clock
from controller.model.settings import Settings
from controller.observing.observer import Observer
from controller.reporting.console import print_events
from controller.runtime.controller import Controller, new_observer
from controller.runtime.exceptions import reporting
from controller.runtime.journal import Journal
from controller.runtime.shared_log import SharedLog
from controller.state.view import View

logger = logging.getLogger(__name__)

RIVAL_CHECK_SECONDS = 0.5


class Warmup:
    """With a log of its own, the controller runs meanwhile and only logs what it sees.

    With a shared one, the watches fill a view that is not logged, and at the takeover only its
    differences from the leader's are.
    """

    def __init__(
        self,
        apis: Connections,
        log: Journal | SharedLog,
        *,
        settings: Settings,
        clock: Clock,
        rng: Random,
        lease: LeaderElector | None,
    ) -> None:
        self.controller: Controller | None = None
        self._apis, self._log, self._settings = apis, log, settings
        self._clock, self._rng, self._lease = clock, rng, lease
        self._tasks: list[asyncio.Task[None]] = []
        self._preliminary: list[asyncio.Task[None]] = []
        """They end when the Lease is won."""
        self._watching: tuple[Observer, View] | None = None

    def stand_by_for_rival(self, tasks: asyncio.TaskGroup) -> None:
        """Not during an outage: at its end, a fresh start is sooner than watches that back off."""

        async def once_it_leads(lease: LeaderElector) -> None:
            while not lease.held_by_rival:  # noqa: ASYNC110
                await asyncio.sleep(RIVAL_CHECK_SECONDS)
            self.stand_by(tasks)

        if self._lease:
            self._preliminary.append(tasks.create_task(once_it_leads(self._lease)))

    def stand_by(self, tasks: asyncio.TaskGroup) -> None:
        if isinstance(self._log, Journal):
            self.controller = self._new_controller(self._log)
            self.controller.observer.awaits_lease = True
            self._start(tasks, self.controller.run())
        else:
            apis, seen = self._apis, View()
            observer = new_observer(apis.workload, apis.management, self._settings, self._rng, seen)
            self._watching = observer, seen
            self._start(tasks, observer.run())
            self._preliminary.append(tasks.create_task(self._log.follow(observer, seen)))

    async def prepare(self) -> Controller:
        """Call once the Lease is held, and `lead` next."""
        await _cancel(self._preliminary)
        if isinstance(self._log, Journal):
            self.controller = self.controller or self._new_controller(self._log)
            return self.controller
        journal, observer = await self._log.open(), None
        if self._watching and self._watching[0].stale:
            # The leader's watches can be resumed sooner than these will be current.
            await self.stop()
        elif self._watching:
            logger.info("Taking over with current watches")
            observer, seen = self._watching
            observer.rebase(seen, journal.state.view)
            observer.awaits_lease = True
        self._watching = None
        self.controller = self._new_controller(journal, observer)
        return self.controller

    def lead(self, tasks: asyncio.TaskGroup, controller: Controller) -> None:
        is_running = isinstance(self._log, Journal) and controller.observer.awaits_lease
        if controller.observer.awaits_lease:
            controller.take_over()
        if not is_running:
            self._start(tasks, controller.run())

    async def stop(self) -> None:
        await _cancel([*self._preliminary, *self._tasks])

    def _start(self, tasks: asyncio.TaskGroup, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.append(tasks.create_task(work))

    def _new_controller(self, journal: Journal, observer: Observer | None = None) -> Controller:
        journal.subscribe(reporting("the events")(partial(print_events, journal.log.log_id)))
        return Controller(
            self._apis.workload,
            self._apis.management,
            journal,
            settings=self._settings,
            clock=self._clock,
            rng=self._rng,
            lease=self._lease,
            observer=observer,
        )


async def _cancel(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    if tasks:
        await asyncio.wait(tasks)
