"""The real controller and its real log, run like a process in the in-memory cluster."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from random import Random
from typing import Any

from controller.kube.rate_limit import limited
from controller.model.event import Entry
from controller.model.settings import Settings
from controller.runtime.controller import Controller
from controller.runtime.journal import Journal, Listener
from controller.simulation.cluster import SEED, InMemoryCluster
from controller.simulation.server.connection import BOOKMARK_SECONDS, InMemoryApi
from controller.state.state import State
from store.drivers import InlineDriver
from store.writer import LogWriter

LOG_ID_PREFIX = "simulated-"


def delete_log(store: Path) -> None:
    for suffix in ("", "-wal", "-shm"):
        store.with_name(store.name + suffix).unlink(missing_ok=True)


class ControllerProcess:
    def __init__(self, cluster: InMemoryCluster, store: Path) -> None:
        self.cluster = cluster
        self.store = store
        self.settings = Settings(leader_elect=False)
        self.controller: Controller | None = None
        self._starts = 0
        self._logged = 0
        self._listeners: list[Listener] = []
        self._process: asyncio.Task[None] | None = None

    @property
    def state(self) -> State:
        if self.controller is None:
            raise RuntimeError("The controller has not been started.")
        return self.controller.journal.state

    def subscribe(self, listener: Listener) -> None:
        self._listeners.append(listener)

    def launch(self, **changes: Any) -> None:
        """`changes` are settings by name, given as values or as a flag's text."""
        self.settings = Settings.model_validate(self.settings.model_dump() | changes)
        self._starts += 1
        self.controller = None
        self._process = asyncio.create_task(self._run())

    async def start(self, **changes: Any) -> None:
        """Launches the controller and waits until it sees the cluster."""
        logged = self._logged
        self.launch(**changes)
        await self._until(lambda: self._logged > logged and self.state.ledger.synced)

    async def kill(self) -> None:
        """Stops it at whatever await it has reached. If it had crashed, raises that error."""
        if process := self._process:
            self._process = None
            process.cancel()
            await asyncio.wait([process])
            with suppress(asyncio.CancelledError):
                process.result()

    async def restart(self, **changes: Any) -> None:
        await self.kill()
        await self.start(**changes)

    async def run_for(self, duration: timedelta) -> None:
        await asyncio.sleep(duration.total_seconds())
        self._raise_crash()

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

    def _publish(self, entries: Sequence[Entry]) -> None:
        self._logged += len(entries)
        for listener in self._listeners:
            listener(entries)

    async def _run(self) -> None:
        api = InMemoryApi("capstan", self.cluster.registry, BOOKMARK_SECONDS)
        log_id = f"{LOG_ID_PREFIX}{SEED}-capstan-{self._starts}"
        async with LogWriter(self.store, driver=InlineDriver(), new_log_id=log_id) as log:
            journal = await Journal.restore(log, self.cluster.clock)
            journal.subscribe(self._publish)
            rate = self.settings.kube_client_qps, self.settings.kube_client_burst
            self.controller = Controller(
                limited(api, *rate)[0],
                limited(api, *rate)[0],
                journal,
                settings=self.settings,
                clock=self.cluster.clock,
                rng=Random(log_id),
                lease=None,
            )
            await self.controller.run()
