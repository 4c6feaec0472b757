"""The log and the state that is folded from it, kept in step."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from io import BytesIO
from typing import Self

from controller.model.clock import Clock
from controller.model.event import Entry, Event
from controller.model.events.lifecycle import ClockJumped
from controller.runtime.log_clock import LogClock
from controller.runtime.records import numbered, to_entry, to_records
from controller.state.checkpoint import dump_in_pieces, load_in_pieces
from controller.state.state import State
from store.base_writer import Writer
from store.errors import StoreError
from store.records import Checkpoint

Listener = Callable[[Sequence[Entry]], None]

LATE_BATCHES_KEPT = 16
"""Plenty: each needs an outage in the middle of a commit, and callers retry within seconds."""


async def restore_checkpoint(checkpoint: Checkpoint) -> State:
    for state in load_in_pieces(checkpoint.body):  # noqa: B007
        # A standby that takes over, or a fleet, has Leases to renew meanwhile.
        await asyncio.sleep(0)
    return state


class Journal:
    """Nothing enters the state before it is committed, so nothing is acted on before that."""

    def __init__(self, log: Writer, clock: Clock, state: State, checkpointed: int) -> None:
        self.log = log
        self.state = state
        self.checkpointed = checkpointed
        """The position of the latest checkpoint."""
        self.failure: StoreError | None = None
        """Set from a failed append until the next that succeeds."""
        self.failed = asyncio.Event()
        """Set by each append that fails. Whoever tries to make room clears it."""
        self._clock = LogClock(clock, state.ledger.time)
        self._turn = asyncio.Lock()
        self._folded = asyncio.Event()
        self._listeners: list[Listener] = []
        self._in_doubt: list[Entry] = []
        self._late: deque[dict[int, Entry]] = deque(maxlen=LATE_BATCHES_KEPT)
        """What was committed though its caller was told of a failure, by the `id` of the event."""

    @classmethod
    async def restore(cls, log: Writer, clock: Clock) -> Self:
        checkpoint = await log.latest_checkpoint()
        state = await restore_checkpoint(checkpoint) if checkpoint else State()
        checkpointed = state.ledger.position
        async for page in log.read(after=checkpointed):
            for record in page:
                state.apply(to_entry(record))
        return cls(log, clock, state, checkpointed)

    def now(self) -> datetime:
        """The log's time never goes back, though the clock may."""
        return self._clock.now()

    def subscribe(self, listener: Listener) -> None:
        """Called with each committed batch, after the fold. It must not block."""
        self._listeners.append(listener)

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self._folded.wait()

    async def record(self, events: Sequence[Event]) -> list[Entry]:
        """After a failure, the same events can be given again: none is logged twice."""
        logged: list[Entry] = []

        def unlogged(now: datetime) -> Sequence[Event]:
            rest = events
            for late in self._late:
                found = {id(event): late.pop(id(event)) for event in rest if id(event) in late}
                logged.extend(found.values())
                rest = [event for event in rest if id(event) not in found]
            return rest

        fresh = await self.record_from(unlogged)
        return logged + fresh

    async def record_from(self, produce: Callable[[datetime], Sequence[Event]]) -> list[Entry]:
        """Nothing else is logged between the state that `produce` sees and its events."""

        async def at_once(now: datetime) -> Sequence[Event]:
            return produce(now)

        return await self.record_after(at_once)

    async def record_after(
        self, produce: Callable[[datetime], Awaitable[Sequence[Event]]]
    ) -> list[Entry]:
        """The same for work that takes a while. The state stands still until it is done."""
        async with self._turn:
            if self._in_doubt:
                await self._settle()
            now = self.now()
            if skipped := self._clock.skipped:
                # First, so that no timer is judged by the new time before it has been moved.
                await self._commit([ClockJumped(skipped.total_seconds())], now)
                self._clock.skipped -= skipped
            return await self._commit(await produce(now), now)

    async def _commit(self, events: Sequence[Event], now: datetime) -> list[Entry]:
        entries = numbered(events, self.state.ledger.position, now)
        if not entries:
            return entries
        try:
            with self._noting_failure():
                await self.log.append(to_records(entries, self.state.view, self.log.log_id))
        finally:
            # A cancelled append may have committed all the same.
            if self.log.head.seq == entries[-1].seq:
                self._fold(entries)
            elif self.log.in_doubt:
                self._in_doubt = entries
        return entries

    async def _settle(self) -> None:
        """Catch up with a commit whose reply was lost."""
        with self._noting_failure():
            await self.log.settle()
        entries, self._in_doubt = self._in_doubt, []
        if self.log.head.seq == entries[-1].seq:
            if isinstance(jump := entries[0].event, ClockJumped):
                self._clock.skipped -= timedelta(seconds=jump.seconds)
            self._late.append({id(entry.event): entry for entry in entries})
            self._fold(entries)

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except StoreError as error:
            self.failure = error
            self.failed.set()
            raise

    async def checkpoint(self) -> None:
        position, time = self.state.ledger.position, self.state.ledger.time
        if time and position > self.checkpointed:
            body = BytesIO()
            for piece in dump_in_pieces(self.state):
                body.write(piece)
                # In one go, a large cluster would hold up a scale-up or the Lease for a second.
                await asyncio.sleep(0)
            await self.log.save_checkpoint(Checkpoint(position, time, body.getvalue()))
            self.checkpointed = position

    def _fold(self, entries: Sequence[Entry]) -> None:
        self.failure = None
        for entry in entries:
            self.state.apply(entry)
        for listener in self._listeners:
            listener(entries)
        self._folded.set()
        self._folded.clear()
