"""The controller in a test: it keeps what it logs, may need the Lease, and can lose its log."""

import asyncio
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from random import Random
from typing import Any, TypeVar

from controller.kube.rate_limit import limited
from controller.model.event import Entry, Event
from controller.runtime.controller import Controller
from controller.runtime.journal import Journal
from controller.runtime.leadership import LeaseLost, as_leader, lease_for
from controller.simulation.process import LOG_ID_PREFIX, ControllerProcess, delete_log
from store.drivers import InlineDriver
from store.writer import LogWriter
from tests.simulator.embedded import EmbeddedCluster

E = TypeVar("E", bound=Event)

QUIET_SECONDS = 120


class Autoscaler(ControllerProcess):
    """Its connections, driver and clock outlive a restart, so that faults set on them do too."""

    def __init__(self, cluster: EmbeddedCluster, store: Path, name: str = "capstan") -> None:
        super().__init__(cluster, store)
        self.workload = self.management = cluster.workload_server.client(name)
        if cluster.management_server is not cluster.workload_server:
            self.management = cluster.management_server.client(name)
        self.entries: list[Entry] = []
        """Everything that was committed, in this log or in one that was lost."""
        self.driver = InlineDriver()
        self.clock = cluster.clock
        self._name = name
        self.subscribe(self.entries.extend)

    @property
    def identity(self) -> str:
        return f"{self._name}-{self._starts}"

    @property
    def is_running(self) -> bool:
        return self._process is not None and not self._process.done()

    def events(self, kind: type[E]) -> list[E]:
        return [entry.event for entry in self.entries if isinstance(entry.event, kind)]

    async def restart(self, *, lose_log: bool = False, **changes: Any) -> None:
        if lose_log:
            await self.kill()
            self.lose_log()
        await super().restart(**changes)

    def lose_log(self) -> None:
        delete_log(self.store)

    async def until(
        self, kind: type[E], count: int = 1, *, within: timedelta = timedelta(minutes=30)
    ) -> E:
        """Waits until that many events of a kind have been logged, and returns the last of them."""
        await self._until(lambda: len(self.events(kind)) >= count, within)
        return self.events(kind)[count - 1]

    async def settle(self, *, within: timedelta = timedelta(hours=1)) -> None:
        """Waits for two minutes in which nothing is logged."""
        async with asyncio.timeout(within.total_seconds()):
            logged = -1
            while logged < len(self.entries):
                logged = len(self.entries)
                await self.run_for(timedelta(seconds=QUIET_SECONDS))

    async def _run(self) -> None:
        clock, identity = self.clock, self.identity
        log_id = f"{LOG_ID_PREFIX}{self.cluster.seed}-{identity}"
        async with LogWriter(self.store, driver=self.driver, new_log_id=log_id) as log:
            journal = await Journal.restore(log, clock)
            journal.subscribe(self._publish)
            lease = lease_for(self.workload, clock, self.settings, identity)
            rate = self.settings.kube_client_qps, self.settings.kube_client_burst
            self.controller = Controller(
                limited(self.workload, *rate)[0],
                limited(self.management, *rate)[0],
                journal,
                settings=self.settings,
                clock=clock,
                rng=Random(log_id),
                lease=lease,
            )
            with suppress(LeaseLost):
                await as_leader(lease, self.controller.run)
