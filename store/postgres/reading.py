"""Reads the logs of a database over one connection, in transactions that cannot write."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TypeVar

from store.errors import LogMissingError
from store.postgres import schema
from store.postgres.server import PostgresConnection, Server, explained
from store.postgres.tables import SCHEMA_PATTERN, Tables
from store.reader import LogReader
from store.sql import Database, select
from store.sqlite import as_damage

T = TypeVar("T")


class PostgresLogs:
    def __init__(self, url: str) -> None:
        self._server = Server(url)
        self.name = self._server.name
        self._connection: PostgresConnection | None = None

    def clusters(self) -> list[str]:
        with explained(self.name):
            return self.read(Tables(""), _clusters)

    def reader(self, cluster: str) -> LogReader:
        return LogReader(_Log(self, Tables(cluster), self._server.name_of(cluster)))

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()

    def read(self, db: Tables, work: Callable[[Tables], T]) -> T:
        if self._connection is None or self._connection.was_hung_up():
            self.close()
            self._connection = self._server.connect()
        with db.transaction(self._connection, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"):
            return work(db)


def _clusters(db: Tables) -> list[str]:
    schemas = select(
        db,
        tuple[str],
        "SELECT nspname::text FROM pg_namespace JOIN pg_class ON relnamespace = pg_namespace.oid "
        "WHERE nspname ~ ? AND relname = 'log' AND has_schema_privilege(relnamespace, 'USAGE') "
        "AND has_table_privilege(pg_class.oid, 'SELECT')",
        SCHEMA_PATTERN,
    )
    queries = "; ".join(f"SELECT cluster FROM {name}.log" for (name,) in schemas)
    return sorted(cluster for (cluster,) in db.script(queries)) if queries else []


class _Log:
    def __init__(self, logs: PostgresLogs, db: Tables, name: str) -> None:
        self.name = name
        self._logs = logs
        self._db = db

    def open(self) -> tuple[str, ...]:
        newest = len(schema.migrations())
        if not self._logs.read(self._db, lambda db: schema.recognise(db, self.name, newest)):
            raise LogMissingError(f"{self.name} does not exist. Check --store and --cluster.")
        return ()

    def read(self, work: Callable[[Database], T], /) -> T:
        with as_damage():
            return self._logs.read(self._db, work)

    def explained(self) -> AbstractContextManager[None]:
        return explained(self.name)

    def close(self) -> None:
        """The connection belongs to all the logs."""
