"""One pod of the controller: its process, its volume, its node's clock, and its restarts."""

import asyncio
import math
import shutil
import sqlite3
from contextlib import contextmanager, suppress
from itertools import count

from controller.simulation.process import delete_log
from controller.simulation.virtual_time import VirtualClock
from store.drivers import InlineDriver
from tests.seeded.checker.history import now
from tests.seeded.loop import Process
from tests.seeded.serving import ServingAutoscaler


class Volume(InlineDriver):
    """When it is full, SQLite itself refuses the first write that needs another page."""

    def __init__(self, latency_seconds):
        super().__init__()
        self.is_full = False
        self._latency_seconds = latency_seconds
        self._is_limited = False

    async def open(self, connect):
        await super().open(connect)
        self._is_limited = False

    async def run(self, work):
        if self._latency_seconds:
            await asyncio.sleep(self._latency_seconds)
        if self._is_limited != self.is_full:
            self._is_limited = self.is_full
            with suppress(sqlite3.ProgrammingError):
                self._db.execute(f"PRAGMA max_page_count = {1 if self.is_full else 2**30}")
        return work(self._db)


def copy_log(source, target):
    """As a snapshot of the volume would."""
    delete_log(target)
    for suffix in ("", "-wal"):
        with suppress(FileNotFoundError):
            shutil.copyfile(f"{source}{suffix}", f"{target}{suffix}")


class Replica:
    def __init__(self, world, name):
        self._world = world
        self._numbers = count()
        self._downtime_seconds = None
        self._backup = None
        self._next_log = None
        store, is_scraped = world.folder / f"{name[-1]}.db", world.design.is_scraped
        self.autoscaler = ServingAutoscaler(world.cluster, store, name, is_scraped=is_scraped)
        self.autoscaler.driver = self.volume = Volume(world.design.disk_latency_seconds)
        self.autoscaler.clock = self.clock = VirtualClock()
        self.connections = list(
            dict.fromkeys((self.autoscaler.workload, self.autoscaler.management))
        )
        for connection in self.connections:
            connection.latency_seconds = world.design.api_latency_seconds
        self.testimony = world.checker.follow(self.autoscaler)
        self.testimony.lagged_until = -math.inf
        self._lags = 0
        self.process = Process()
        self._former_logs = []
        self._head = 0
        self.autoscaler.subscribe(self._note_head)

    @property
    def logs(self):
        """Each file that it has written to, with the last event that was reported committed."""
        logs = [*self._former_logs, (self.autoscaler.store, self._head)]
        return [(path, head) for path, head in logs if head]

    def _note_head(self, entries):
        self._head = entries[-1].seq

    async def supervise(self):
        """Restarts it whenever it ends, and raises any error that a process should not end with."""
        world = self._world
        while True:
            self.process = process = Process()
            process.context.run(self.autoscaler.launch, **world.design.flags)
            try:
                await asyncio.wait([next(iter(process.tasks))])
            finally:
                process.crash()
                while process.tasks:
                    await asyncio.wait(list(process.tasks))
                await self.autoscaler.kill()
            world.tally["restarts"] += 1
            with world.checker.traces.impairment():
                await asyncio.sleep(world.downtime_seconds())
            self._replace_log()

    @contextmanager
    def lagging(self):
        """At any other time the checker expects a view that is seconds old at most."""
        self._lags += 1
        self.testimony.lagged_until = math.inf
        yield self.connections
        self._lags -= 1
        if not self._lags:
            self.testimony.lagged_until = now()

    def back_up(self):
        self._backup = self._spare_path(), self._head
        copy_log(self.autoscaler.store, self._backup[0])

    def lose_log(self):
        """At the next start."""
        self._next_log, self._backup = (self._spare_path(), 0), None

    def restore_log(self):
        """At the next start. Returns whether there is a backup."""
        self._next_log = self._backup or self._next_log
        return self._backup is not None

    def _replace_log(self):
        if self._next_log:
            self._former_logs.append((former := self._spare_path(), self._head))
            copy_log(self.autoscaler.store, former)
            source, self._head = self._next_log
            copy_log(source, self.autoscaler.store)
            self._next_log = self._backup = None

    def _spare_path(self):
        return self.autoscaler.store.with_suffix(f".{next(self._numbers)}.db")
