"""The real controller and its real log, run like a process in the embedded cluster."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from random import Random
from typing import Any, TypeVar

from controller.kube.rate_limit import limited
from controller.model.event import Entry, Event
from controller.model.settings import Settings
from controller.runtime.controller import Controller
from controller.runtime.journal import Journal, Listener
from controller.runtime.leadership import LeaseLost, as_leader, lease_for
from controller.simulation.embedded import EmbeddedCluster
from controller.state.state import State
from store.drivers import InlineDriver
from store.writer import LogWriter

E = TypeVar("E", bound=Event)

LOG_ID_PREFIX = "simulated-"
QUIET_SECONDS = 120


def delete_log(store: Path) -> None:
    for suffix in ("", "-wal", "-shm"):
        store.with_name(store.name + suffix).unlink(missing_ok=True)


class Autoscaler:
    """Its connections, driver and clock outlive a restart, so that faults set on them do too."""

    def __init__(self, cluster: EmbeddedCluster, store: Path, name: str = "capstan") -> None:
        self.cluster = cluster
        self.store = store
        self.settings = Settings(leader_elect=False)
        self.workload = self.management = cluster.workload_server.client(name)
        if cluster.management_server is not cluster.workload_server:
            self.management = cluster.management_server.client(name)
        self.entries: list[Entry] = []
        """Everything that was committed, in this log or in one that was lost."""
        self.controller: Controller | None = None
        self.driver = InlineDriver()
        self.clock = cluster.clock
        self._name = name
        self._starts = 0
        self._listeners: list[Listener] = [self.entries.extend]
        self._process: asyncio.Task[None] | None = None

    @property
    def state(self) -> State:
        if self.controller is None:
            raise RuntimeError("The controller has not been started.")
        return self.controller.journal.state

    @property
    def identity(self) -> str:
        return f"{self._name}-{self._starts}"

    @property
    def is_running(self) -> bool:
        return self._process is not None and not self._process.done()

    def subscribe(self, listener: Listener) -> None:
        self._listeners.append(listener)

    def events(self, kind: type[E]) -> list[E]:
        return [entry.event for entry in self.entries if isinstance(entry.event, kind)]

    def launch(self, **changes: Any) -> None:
        """`changes` are settings by name, given as values or as a flag's text."""
        self.settings = Settings.model_validate(self.settings.model_dump() | changes)
        self._starts += 1
        self.controller = None
        self._process = asyncio.create_task(self._run())

    async def start(self, **changes: Any) -> None:
        """Launches the controller and waits until it sees the cluster."""
        logged = len(self.entries)
        self.launch(**changes)
        await self._until(lambda: len(self.entries) > logged and self.state.ledger.synced)

    async def kill(self) -> None:
        """Stops it at whatever await it has reached. If it had crashed, raises that error."""
        if process := self._process:
            self._process = None
            process.cancel()
            await asyncio.wait([process])
            with suppress(asyncio.CancelledError):
                process.result()

    async def restart(self, *, lose_log: bool = False, **changes: Any) -> None:
        await self.kill()
        if lose_log:
            self.lose_log()
        await self.start(**changes)

    def lose_log(self) -> None:
        delete_log(self.store)

    async def until(
        self, kind: type[E], count: int = 1, *, within: timedelta = timedelta(minutes=30)
    ) -> E:
        """Waits until that many events of a kind have been logged, and returns the last of them."""
        await self._until(lambda: len(self.events(kind)) >= count, within)
        return self.events(kind)[count - 1]

    async def run_for(self, duration: timedelta) -> None:
        await asyncio.sleep(duration.total_seconds())
        self._raise_crash()

    async def settle(self, *, within: timedelta = timedelta(hours=1)) -> None:
        """Waits for two minutes in which nothing is logged."""
        async with asyncio.timeout(within.total_seconds()):
            logged = -1
            while logged < len(self.entries):
                logged = len(self.entries)
                await self.run_for(timedelta(seconds=QUIET_SECONDS))

    async def _until(
        self, condition: Callable[[], object], within: timedelta = timedelta(minutes=10)
    ) -> None:
        def holds() -> object:
            self._raise_crash()
            return condition()

        await self.cluster.until(holds, within=within)

    def _raise_crash(self) -> None:
        if self._process and self._process.done():
            self._process.result()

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

    def _publish(self, entries: Sequence[Entry]) -> None:
        for listener in self._listeners:
            listener(entries)
