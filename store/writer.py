"""The one writer of a log."""

import asyncio
import sqlite3
import uuid
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, closing, suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Self, TypeVar

from store import appending, checkpoints, schema
from store.chains import load_state
from store.database import connect, explained, transaction
from store.drivers import Driver, ThreadDriver
from store.errors import StoreError
from store.limits import MAX_SEQ
from store.lock import sole_writer
from store.names import NameIds, NameTexts
from store.query import Query
from store.read_only import ReadOnlyFile
from store.records import Checkpoint, Head, Record
from store.retention import Dropped, RetentionPolicy, RetentionRun, file_bytes
from store.scan import Page, Scan
from store.verification import Verifier, check_pages

T = TypeVar("T")

IN_MEMORY = ":memory:"

_WAL_KEPT_BYTES = 16 * 2**20
_CACHE_KIB = 16 * 2**10
# Checking every page of a larger log would delay the first decision; `verify` does that.
_MAX_BYTES_CHECKED_ON_OPEN = 32 * 2**20


class LogWriter:
    """Use it in an `async with` block, which creates or migrates the log.

    A call that raises `StoreError` has written nothing. A call that is cancelled finishes its
    transaction first, so `head` always says what is in the log.
    """

    def __init__(
        self, path: Path | str, *, driver: Driver | None = None, new_log_id: str | None = None
    ) -> None:
        """`new_log_id` is the id that a new log gets; by default a random one."""
        self.path = Path(path)
        self.log_id = new_log_id or uuid.uuid4().hex
        self.head = Head(0, None)
        self.size_bytes = 0
        """The size of the database, without its WAL, after the last call."""
        self._driver = driver or ThreadDriver()
        self._ids = NameIds()
        self._resources: AsyncExitStack | None = None

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as resources:
            with explained(self.path):
                if str(self.path) != IN_MEMORY:
                    resources.enter_context(sole_writer(self.path))
                await self._driver.open(self._connect)
                resources.push_async_callback(self._driver.close)
                await self._driver.run(self._prepare)
            resources.push_async_callback(self._driver.run, _mark_closed)
            self._resources = resources.pop_all()
        return self

    async def __aexit__(self, *exception: object) -> None:
        resources, self._resources = self._resources, None
        if resources is not None:
            await resources.aclose()

    async def append(self, records: Sequence[Record]) -> None:
        """Commit all of the records or none. The first has the number `head.seq + 1`."""
        if records:
            await self._run(partial(self._append, tuple(records)))

    async def save_checkpoint(self, checkpoint: Checkpoint) -> None:
        # On another thread than the connection's, where appends would have to wait for it.
        packed = await asyncio.to_thread(checkpoints.pack, checkpoint)

        def save(db: sqlite3.Connection) -> None:
            with transaction(db, write=True):
                checkpoints.save(db, checkpoint, packed)

        await self._run(save)

    async def latest_checkpoint(self, at_or_before: int = MAX_SEQ) -> Checkpoint | None:
        return await self._run(lambda db: checkpoints.load(db, at_or_before))

    async def read(
        self, after: int = 0, *, decision: int | None = None
    ) -> AsyncIterator[list[Record]]:
        """Pages of the events after `after`, up to the present head: all, or one decision's."""
        query = Query(after=after, decision=decision)
        scan = await self._run(lambda db: Scan(db, load_state(db), NameTexts(), query))

        def page(span: range, db: sqlite3.Connection) -> Page:
            return scan.page(db, load_state(db), span)

        span = scan.span
        while span:
            records, _, span = await self._run(partial(page, span))
            if records:
                yield records

    async def retain(self, policy: RetentionPolicy, now: datetime) -> Dropped:
        """Apply the policy. Other tasks may append meanwhile; the caller logs the result."""
        run = RetentionRun(policy, now)
        while (dropped := await self._run(run.step)) is None:
            pass
        return dropped

    async def _run(self, work: Callable[[sqlite3.Connection], T]) -> T:
        def measured(db: sqlite3.Connection) -> T:
            result = work(db)
            with suppress(
                sqlite3.Error
            ):  # The work is committed, and must not seem to have failed.
                self.size_bytes = file_bytes(db)
            return result

        if self._resources is None:
            raise StoreError(f"{self.path} is not open for writing.")
        with explained(self.path):
            return await self._driver.run(measured)

    def _append(self, records: Sequence[Record], db: sqlite3.Connection) -> None:
        try:
            with transaction(db, write=True):
                head = appending.append(db, self._ids, records)
        except BaseException:
            self._ids.forget()
            raise
        self.head = head

    def _connect(self) -> sqlite3.Connection:
        if str(self.path) == IN_MEMORY:
            return connect(IN_MEMORY)
        if self.path.exists():
            _inspect(self.path)
        return connect(self.path.resolve().as_uri())

    def _prepare(self, db: sqlite3.Connection) -> None:
        db.execute(f"PRAGMA synchronous = {'FULL' if self._driver.durable else 'OFF'}")
        db.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
        db.execute(f"PRAGMA journal_size_limit = {_WAL_KEPT_BYTES}")
        schema.migrate(db, schema.migrations(), self.log_id, wal=True)
        db.execute("UPDATE log SET writing = 1")
        # The mark must be in the main file, where a copy made without the WAL will show it.
        db.execute("PRAGMA wal_checkpoint(FULL)").fetchall()
        state = load_state(db)
        self.log_id, self.head, self.size_bytes = state.log_id, state.head, file_bytes(db)


def _inspect(path: Path) -> None:
    """Refuse a file before opening it for writing, since that alone can change it."""
    with closing(ReadOnlyFile(path)) as file:
        file.read(lambda db: None)
        if file.format == 0:
            return
        if file.read(load_state).origin is not None:
            raise StoreError(f"{path} is an export, which is only read. Choose another --store.")
        if file.read(file_bytes) <= _MAX_BYTES_CHECKED_ON_OPEN:
            file.read(lambda db: check_pages(db, "quick_check"))
        Verifier(file.read).check_tail()


def _mark_closed(db: sqlite3.Connection) -> None:
    # On a full disk the mark stays, and then so does the WAL.
    with suppress(sqlite3.Error):
        db.execute("UPDATE log SET writing = 0")
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
