"""The writer of a log in PostgreSQL. Opening one deposes the one before."""

import asyncio
import uuid
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Self, TypeVar

import psycopg

from store import appending
from store.base_writer import Writer
from store.chains import load_state
from store.errors import LogDeposedError, LogUnavailableError, StoreError
from store.names import NameIds
from store.postgres import schema
from store.postgres.pool import ConnectionPool, shared_pool
from store.postgres.server import Server, explained
from store.postgres.tables import Tables
from store.records import Head, Record
from store.sql import Database
from store.verification import Verifier

T = TypeVar("T")

# The wait for the lock must end with a view of what its holder committed, whatever the default.
_BEGIN = (
    "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT set_config('synchronous_commit', 'on', true) "
    "WHERE current_setting('synchronous_commit') = 'off'"
)


class PostgresWriter(Writer):
    _pool: ConnectionPool

    def __init__(self, url: str, cluster: str, checked_through: int = 0) -> None:
        super().__init__(uuid.uuid4().hex, path=None, cluster=cluster)
        self._url = url
        self._checked_through = checked_through
        self._name = Server(url).name_of(cluster)
        self._db = Tables(cluster)
        self._ids = NameIds()
        self._token = ""
        self._sent = self.head
        """The head that the log has if the last append was committed."""
        self._lock = asyncio.Lock()
        self._failures = 0
        self._failure = ""
        self._resources: ExitStack | None = None

    async def __aenter__(self) -> Self:
        with ExitStack() as resources, explained(self._name):
            self._pool = resources.enter_context(shared_pool(self._url))
            await self._pool.run(self._take_over)
            await self._pool.run(lambda: Verifier(self._transact).check_tail(self._checked_through))
            self._resources = resources.pop_all()
        return self

    async def __aexit__(self, *exception: object) -> None:
        resources, self._resources = self._resources, None
        if resources is not None:
            resources.close()

    async def append(self, records: Sequence[Record]) -> None:
        if records:
            await self._serialized(partial(self._append, tuple(records)))

    async def _run(self, work: Callable[[Database], T]) -> T:
        return await self._serialized(partial(self._transact, work))

    async def _serialized(self, job: Callable[[], T]) -> T:
        failures = self._failures
        async with self._lock:
            if self._resources is None:
                raise StoreError(f"{self._name} is not open for writing.")
            if failures != self._failures:  # Or each call in the queue would wait anew.
                raise LogUnavailableError(self._failure)
            try:
                with explained(self._name):
                    return await self._pool.run(job)
            except LogUnavailableError as error:
                self._failures, self._failure = failures + 1, str(error)
                raise

    def _take_over(self) -> None:
        db, self._token = self._db, uuid.uuid4().hex
        with self._pool.connection() as connection, db.transaction(connection, _BEGIN):
            schema.migrate(db, self._name, schema.migrations(), self.log_id)
            db.execute("UPDATE log SET writer = ?", (self._token,))
            state = load_state(db)
            self._commit()
        self.log_id, self.head, self._sent = state.log_id, state.head, state.head
        self.in_doubt = False
        self._ids.forget()

    def _append(self, records: Sequence[Record]) -> None:
        sent = None

        def add(db: Database) -> Head:
            nonlocal sent
            sent = self._sent = appending.append(db, self._ids, records)
            self.in_doubt = True
            return sent

        try:
            self.head = self._transact(add)
            self.in_doubt = False
        except BaseException as error:
            self._ids.forget()
            if sent is None or not isinstance(error, psycopg.Error):
                raise
            # The commit was on its way. Unless the server has gone, it can say what became of it.
            self._transact(lambda db: None)
            if self.head != sent:
                raise

    def _transact(self, work: Callable[[Database], T]) -> T:
        db = self._db
        with self._pool.connection() as connection, db.transaction(connection, _BEGIN):
            self._lock_log()
            result = work(db)
            self._commit()
        return result

    def _lock_log(self) -> None:
        """The lock is granted only when any earlier transaction of ours has ended."""
        try:
            ((seq,),) = self._db.script(
                f"SET LOCAL capstan.writer = '{self._token}'; SELECT hold_log()"
            )
        except psycopg.errors.UndefinedFunction:
            raise LogDeposedError(f"{self._name} has been dropped. Open it again.") from None
        if self.in_doubt and seq == self._sent.seq:
            self.head = self._sent
        self.in_doubt = False
        if seq != self.head.seq:
            raise LogDeposedError(
                f"{self._name} ends at event {seq}, not at {self.head.seq} where this controller "
                "left it. The database was restored or has failed over. Open it again."
            )

    def _commit(self) -> None:
        ((self.size_bytes,),) = self._db.script("SELECT bytes FROM log; COMMIT")
