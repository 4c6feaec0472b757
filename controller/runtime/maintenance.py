"""Takes checkpoints, applies retention, and makes room when the log cannot be written."""

import asyncio
import logging
import math
from contextlib import suppress

from controller.model.clock import Clock
from controller.model.events.lifecycle import EventsDropped, StillWatching
from controller.model.settings import Settings
from controller.runtime.journal import Journal
from controller.runtime.tasks import wait_at_most
from store.base_writer import Writer
from store.errors import LogDeposedError, StoreError
from store.reserve import DiskUsage, disk_usage_at
from store.retention import RetentionPolicy

logger = logging.getLogger(__name__)

INTERVAL_SECONDS = 60
EXPIRY_INTERVAL_SECONDS = 900
"""How often old events are dropped. The log's size is checked in every round."""
RECOVERY_SECONDS = 5
LARGEST_SHARE_OF_VOLUME = 0.8
"""Retention needs room to work in, so it has to start before the volume is full."""
FEWEST_EVENTS_PER_CHECKPOINT = 10_000
LONGEST_CHECKPOINT_GAP_SECONDS = 6 * 3600
"""Retention can drop only what lies behind a checkpoint, so a quiet log needs some too."""


def disk_usage_of(log: Writer) -> DiskUsage | None:
    return disk_usage_at(log.path) if log.path else None


def size_limit(log: Writer, settings: Settings) -> int:
    """Zero for no limit. Other files on the volume lower it only once that is nearly full."""
    if (volume := disk_usage_of(log)) is None:
        return settings.store_max_size
    limits = [settings.store_max_size, int(volume.size_bytes * LARGEST_SHARE_OF_VOLUME)]
    if log.reserve:
        room = log.size_bytes + volume.available_bytes + log.reserve.size_bytes
        # Once for the reserve, and twice for the write-ahead log and growth until the next round.
        # Half of the reserve is ours whatever others take.
        limits.append(max(room - 3 * volume.reserve_bytes, volume.reserve_bytes // 2))
    return min(filter(None, limits))


class LogMaintenance:
    def __init__(self, journal: Journal, settings: Settings, clock: Clock) -> None:
        self._journal = journal
        self._clock = clock
        self._checkpointed_at = clock.monotonic()
        self._retained_at = -math.inf
        self._settings = settings
        self._unlogged: list[EventsDropped] = []

    async def run(self) -> None:
        """Raises LogDeposedError, the one failure of the log that waiting does not end."""
        while True:
            await wait_at_most(self._journal.failed, INTERVAL_SECONDS)
            if self._journal.failure:
                await self._recover()
            self._journal.failed.clear()
            try:
                if self._retention_is_due():
                    await self._retain()
                if self._checkpoint_is_due():
                    await self._checkpoint()
            except StoreError as error:
                logger.error("Upkeep of the log failed: %s", error)

    async def _recover(self) -> None:
        logger.error("Nothing is acted on until the log can be written: %s", self._journal.failure)
        while self._journal.failure:
            if isinstance(self._journal.failure, LogDeposedError):
                raise self._journal.failure
            with suppress(StoreError):
                await self._retain()
            self._journal.failed.clear()
            await asyncio.sleep(RECOVERY_SECONDS)
            if self._journal.failure and not self._journal.failed.is_set():
                # Only an append shows that the trouble is over, and nobody else has one to make.
                with suppress(StoreError):
                    await self._journal.record([StillWatching()])
        logger.info("The log can be written again")

    def _retention_is_due(self) -> bool:
        log = self._journal.log
        is_too_large = 0 < size_limit(log, self._settings) < log.size_bytes
        gap_seconds = self._clock.monotonic() - self._retained_at
        return is_too_large or bool(self._unlogged) or gap_seconds >= EXPIRY_INTERVAL_SECONDS

    def _checkpoint_is_due(self) -> bool:
        state = self._journal.state
        tail = state.ledger.position - self._journal.checkpointed
        # A checkpoint costs about as much as folding one event for each object.
        worthwhile = tail >= max(FEWEST_EVENTS_PER_CHECKPOINT, len(state.view.pods))
        gap_seconds = self._clock.monotonic() - self._checkpointed_at
        return worthwhile or gap_seconds >= LONGEST_CHECKPOINT_GAP_SECONDS

    async def _checkpoint(self) -> None:
        try:
            await self._journal.checkpoint()
        except StoreError:
            raise
        except Exception as error:
            # Scaling needs no checkpoint, so an error of our own here must not end the process.
            logger.exception("Making a checkpoint failed")
            raise StoreError("Capstan failed to make a checkpoint. Please report this.") from error
        self._checkpointed_at = self._clock.monotonic()

    async def _retain(self) -> None:
        self._retained_at = self._clock.monotonic()
        if await self._drop_old_events():
            await self._checkpoint()
            await self._drop_old_events()

    async def _drop_old_events(self) -> bool:
        """Returns whether the log is still too large."""
        log, settings = self._journal.log, self._settings
        policy = RetentionPolicy(
            settings.observation_retention, settings.decision_retention, size_limit(log, settings)
        )
        if dropped := await log.retain(policy, self._journal.now()):
            observations = dropped.observations, dropped.observations_through
            decisions = dropped.decisions, dropped.decisions_through
            self._unlogged.append(EventsDropped(*observations, *decisions))
        await self._journal.record(self._unlogged)
        self._unlogged = []
        return dropped.over_size
