"""Checkpoints and retention."""

import asyncio
import logging

from controller.model.clock import Clock
from controller.model.events.lifecycle import EventsDropped
from controller.model.settings import Settings
from controller.runtime.journal import Journal
from store.errors import StoreError
from store.retention import Dropped, RetentionPolicy

logger = logging.getLogger(__name__)

INTERVAL_SECONDS = 60
FEWEST_EVENTS_PER_CHECKPOINT = 10_000
LONGEST_CHECKPOINT_GAP_SECONDS = 6 * 3600
"""Retention can drop only what lies behind a checkpoint, so a quiet log needs some too."""


class Upkeep:
    def __init__(self, journal: Journal, settings: Settings, clock: Clock) -> None:
        self._journal = journal
        self._clock = clock
        self._checkpointed_at = clock.monotonic()
        self._policy = RetentionPolicy(
            settings.observation_retention,
            settings.decision_retention,
            settings.store_max_size,
        )

    async def run(self) -> None:
        while True:
            await asyncio.sleep(INTERVAL_SECONDS)
            try:
                await self._retain()
                if self._checkpoint_is_due():
                    await self._checkpoint()
            except StoreError as error:
                logger.error("Upkeep of the log failed: %s", error)

    def _checkpoint_is_due(self) -> bool:
        state = self._journal.state
        tail = state.ledger.position - self._journal.checkpointed
        # A checkpoint costs about as much as folding one event for each object.
        worthwhile = tail >= max(FEWEST_EVENTS_PER_CHECKPOINT, len(state.view.pods))
        gap_seconds = self._clock.monotonic() - self._checkpointed_at
        return worthwhile or gap_seconds >= LONGEST_CHECKPOINT_GAP_SECONDS

    async def _checkpoint(self) -> None:
        await self._journal.checkpoint()
        self._checkpointed_at = self._clock.monotonic()

    async def _retain(self) -> None:
        if await self._drop_old_events():
            await self._checkpoint()
            await self._drop_old_events()

    async def _drop_old_events(self) -> bool:
        """Returns whether the log is still too large."""
        dropped = await self._journal.log.retain(self._policy, self._journal.now())
        if dropped:
            await self._journal.record([_as_event(dropped)])
        return dropped.over_size


def _as_event(dropped: Dropped) -> EventsDropped:
    return EventsDropped(
        dropped.observations,
        dropped.observations_through,
        dropped.decisions,
        dropped.decisions_through,
    )
