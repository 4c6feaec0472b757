"""Logs what the observer has seen, and when its view became stale or current."""

from controller.model.event import Event
from controller.model.events.lifecycle import ViewLost, ViewSynced
from controller.observing.informer import LISTING
from controller.observing.observer import Observer
from controller.runtime.journal import Journal

MAX_BATCHES = 10
"""A flood of changes must leave the planner its turn."""


class ObservationRecorder:
    def __init__(self, observer: Observer, journal: Journal) -> None:
        self._observer = observer
        self._journal = journal
        self._uncommitted: list[Event] = []
        self._reported: set[str] = set()
        """The sources whose trouble has been logged since the view was last current."""

    async def record(self) -> None:
        for _ in range(MAX_BATCHES):
            # The observer hands each change over once, so a failed commit is tried again as it is.
            self._uncommitted = self._uncommitted or self._next_batch()
            await self._journal.record(self._uncommitted)
            self._uncommitted = []
            if self._observer.drained and self._view_event() is None:
                return
        self._observer.changed.set()

    def _next_batch(self) -> list[Event]:
        changes = self._observer.changes(self._journal.state.view)
        match view_event := self._view_event():
            case ViewLost():
                self._reported.add(view_event.source)
                return [view_event, *changes]
            case ViewSynced():
                self._reported.clear()
                return [*changes, view_event]
        return changes

    def _view_event(self) -> ViewLost | ViewSynced | None:
        """The change in the view's freshness that is not in the log yet, if any."""
        stale, synced = self._observer.stale, self._journal.state.ledger.synced
        if stale is None:
            return ViewSynced() if not synced and self._observer.drained else None
        is_news = stale.error != LISTING and stale.source not in self._reported
        return stale if synced or is_news else None
