"""Folds a log in a database while another process writes it."""

import asyncio
import logging

from controller.model.codec import UnreadableEvent
from controller.runtime.journal import restore_checkpoint
from controller.runtime.records import to_entry
from controller.state.state import State
from store.errors import LogMissingError, LogUnavailableError, StoreError
from store.locations import logs_at
from store.query import LogQuery
from store.records import Checkpoint, Head, Record

logger = logging.getLogger(__name__)

POLL_SECONDS = 2
START_OVER_SECONDS = 60
MOST_RECORDS = 10_000


class LogTail:
    def __init__(self, store: str) -> None:
        self.state = State()
        self.checkpointed = 0
        self._store = store

    @property
    def head(self) -> Head:
        return Head(self.state.ledger.position, self.state.ledger.time)

    async def run(self) -> None:
        while True:
            is_sound = await self.catch_up()
            await asyncio.sleep(POLL_SECONDS if is_sound else START_OVER_SECONDS)

    async def catch_up(self) -> bool:
        """False if it has had to drop its state. Safe to cancel at any await."""
        try:
            while await self._read_on() == MOST_RECORDS:
                pass
        except (LogMissingError, LogUnavailableError):
            pass  # The leader reports an outage, and creates the log.
        except (StoreError, UnreadableEvent) as error:
            logger.warning("A takeover will be slow until the log can be followed: %s", error)
            self.state, self.checkpointed = State(), 0
            return False
        return True

    async def _read_on(self) -> int:
        checkpoint, records = await asyncio.to_thread(_read, self._store, self.head)
        if checkpoint:
            self.state, self.checkpointed = await restore_checkpoint(checkpoint), checkpoint.seq
        for record in records:
            self.state.apply(to_entry(record))
        return len(records)


def _read(store: str, known: Head) -> tuple[Checkpoint | None, list[Record]]:
    """With a connection of its own, so that a takeover need not wait for it."""
    with logs_at(store) as logs:
        log = logs.reader("")
        checkpoint = None if known.seq else log.latest_checkpoint()
        after = checkpoint.seq if checkpoint else known.seq
        records = [*log.query(LogQuery(after=after, limit=MOST_RECORDS))]
        if known.seq and (log.get(known.seq) or log.head).time != known.time:
            raise StoreError("the database was restored")
        if log.state.complete_after > after:
            raise StoreError("retention has dropped events that this replica had yet to read")
        if records and (damage := log.damage_in([(after, records[-1].seq)])):
            raise StoreError(damage.message)
        return checkpoint, records
