"""A log in a database. Opening it deposes the leader, so a replica that waits only follows it."""

import asyncio
import logging
from contextlib import AsyncExitStack

from controller.model.clock import Clock
from controller.model.event import Fact, Gone
from controller.model.settings import Settings
from controller.observing.observer import Observer
from controller.runtime.journal import Journal
from controller.runtime.log_tail import LogTail
from controller.state.view import View
from store.errors import LogUnavailableError
from store.locations import writer_at

logger = logging.getLogger(__name__)

REOPEN_SECONDS = 2
GATHERING_SECONDS = 0.05
READY_CHECK_SECONDS = 0.5


class SharedLog:
    def __init__(self, settings: Settings, clock: Clock, resources: AsyncExitStack) -> None:
        """`resources` closes the log, once it has been opened."""
        self._settings = settings
        self._clock = clock
        self._resources = resources
        self._tail = LogTail(settings.store)

    async def follow(self, observer: Observer, seen: View) -> None:
        """Folds what the leader logs, and keeps `seen` current. Cancel it before `open`."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._tail.run())
            tasks.create_task(self._announce(observer))
            while True:
                await observer.changed.wait()
                observer.changed.clear()
                for event in observer.changes(seen):
                    if isinstance(event, Fact):
                        seen.put(event, 0)
                    elif isinstance(event, Gone):
                        seen.remove(event.kind, event.key)
                await asyncio.sleep(GATHERING_SECONDS if observer.drained else 0)

    async def open(self) -> Journal:
        """Retries for as long as the database is unavailable."""
        reported = ""
        while True:
            try:
                async with AsyncExitStack() as attempt:
                    journal = await self._open(attempt)
                    self._resources.push_async_exit(attempt.pop_all())
                    return journal
            except LogUnavailableError as error:
                if str(error) != reported:
                    logger.error("Nothing is acted on until the log can be opened: %s", error)
                reported = str(error)
            await asyncio.sleep(REOPEN_SECONDS)

    async def _announce(self, observer: Observer) -> None:
        while observer.stale or not (observer.drained and self._tail.head.seq):  # noqa: ASYNC110
            await asyncio.sleep(READY_CHECK_SECONDS)
        logger.info("Ready to take over")

    async def _open(self, attempt: AsyncExitStack) -> Journal:
        settings, tail = self._settings, self._tail
        writer = writer_at(settings.store, dry_run=settings.dry_run, checked_through=tail.head.seq)
        log = await attempt.enter_async_context(writer)
        if tail.head.seq:
            await tail.catch_up()
        if tail.head == log.head:
            return Journal(log, self._clock, tail.state, tail.checkpointed)
        return await Journal.restore(log, self._clock)
