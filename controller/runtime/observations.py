"""Moves what the observer has seen into the log, with the moments at which sight came and went."""

from controller.model.event import Event
from controller.model.events.lifecycle import ViewLost, ViewSynced
from controller.observing.informer import LISTING
from controller.observing.observer import Observer
from controller.runtime.journal import Journal

MOST_BATCHES = 10
"""A flood of changes must leave the planner its turn."""


class ObservationRecorder:
    def __init__(self, observer: Observer, journal: Journal) -> None:
        self._observer = observer
        self._journal = journal
        self._uncommitted: list[Event] = []
        self._reported: set[str] = set()
        """The sources whose trouble has been logged since the view was last current."""

    async def take(self) -> None:
        for _ in range(MOST_BATCHES):
            # The observer hands each change over once, so a failed commit is tried again as it is.
            self._uncommitted = self._uncommitted or self._next_batch()
            await self._journal.record(self._uncommitted)
            self._uncommitted = []
            if self._observer.drained and self._sight() is None:
                return
        self._observer.changed.set()

    def _next_batch(self) -> list[Event]:
        changes = self._observer.changes(self._journal.state.view)
        match sight := self._sight():
            case ViewLost():
                self._reported.add(sight.source)
                return [sight, *changes]
            case ViewSynced():
                self._reported.clear()
                return [*changes, sight]
        return changes

    def _sight(self) -> ViewLost | ViewSynced | None:
        """What the log has yet to be told about the view."""
        stale, synced = self._observer.stale, self._journal.state.ledger.synced
        if stale is None:
            return ViewSynced() if not synced and self._observer.drained else None
        is_news = stale.error != LISTING and stale.source not in self._reported
        return stale if synced or is_news else None
