"""What an action has to work with."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Protocol

from controller.acting.guard import GuardedApi, WritesSuspended, lease_permit
from controller.kube.api import Api
from controller.kube.multi_lease import LeaderElector
from controller.model.event import Entry, Event
from controller.model.settings import Settings
from controller.observing.cluster_api import ClusterApi
from controller.observing.observer import Observer
from controller.state.state import State
from store.errors import StoreError

RETRY_SECONDS = 1.0


class Recorder(Protocol):
    """The journal, as far as an action may use it."""

    state: State
    failure: StoreError | None

    def now(self) -> datetime: ...

    async def record(self, events: Sequence[Event]) -> list[Entry]: ...

    async def record_from(self, produce: Callable[[datetime], Sequence[Event]]) -> list[Entry]: ...

    async def until(self, condition: Callable[[], object]) -> None: ...


class Context:
    def __init__(
        self,
        workload: Api,
        management: Api,
        journal: Recorder,
        observer: Observer,
        lease: LeaderElector | None,
        settings: Settings,
    ) -> None:
        self.journal = journal
        self.settings = settings
        self.stopping = asyncio.Event()
        """Set when the process is to end: undo what can be undone, and finish the rest."""
        self._observer = observer
        self._lease = lease
        self.workload = GuardedApi(workload, self._permit_action)
        self.management = GuardedApi(management, self._permit_action)
        # Removing our own traces, and reporting, need neither a log nor a fresh view.
        self.workload_upkeep = GuardedApi(workload, self._permit_upkeep)
        self.management_upkeep = GuardedApi(management, self._permit_upkeep)

    @property
    def state(self) -> State:
        return self.journal.state

    @property
    def awaits_lease(self) -> bool:
        return self._observer.awaits_lease

    @property
    def cluster_api(self) -> ClusterApi:
        if found := self._observer.cluster_api:
            return found
        raise WritesSuspended("Cluster API's resources have not been discovered")

    async def conclude(self, *outcomes: Event) -> None:
        """Logs the outcomes, however long the log takes to accept them."""
        while True:
            try:
                await self.journal.record(outcomes)
            except StoreError:
                await asyncio.sleep(RETRY_SECONDS)
            else:
                return

    async def let_view_catch_up(self, has_caught_up: Callable[[], object], seconds: float) -> None:
        """Waits for at most `seconds`. From a view that is behind, the planner repeats itself."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.journal.until(has_caught_up)

    def _permit_upkeep(self) -> float | None:
        if self.settings.dry_run:
            raise WritesSuspended("this is a dry run")
        return lease_permit(self._lease)

    def _permit_action(self) -> float | None:
        if self.journal.failure:
            raise WritesSuspended(f"the log cannot be written: {self.journal.failure}")
        if self._observer.stale or self._observer.is_resting or not self.state.ledger.synced:
            raise WritesSuspended("the view of the cluster is stale")
        return self._permit_upkeep()
