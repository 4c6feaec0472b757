"""The tables of one log, on whichever connection is lent for a transaction."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import count
from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Loader

from store.postgres.server import PostgresConnection
from store.sql import Dialect, number

SCHEMA_PATTERN = "^capstan(_[a-z0-9_]+_[0-9a-f]{16})?$"


def schema_of(cluster: str) -> str:
    """Safe as an identifier, within PostgreSQL's 63 bytes, and recognisable in `psql`."""
    if not cluster:
        return "capstan"
    digest = hashlib.sha256(cluster.encode()).hexdigest()[:16]
    return f"capstan_{re.sub('[^a-z0-9]', '_', cluster)[:38]}_{digest}"


class Tables:
    dialect = Dialect(
        ids="(SELECT unnest(translate(?, '[]', '{}')::bigint[]) AS value)",
        subjects_contain="position(? IN subjects) > 0",
        name_bytes="octet_length(name)",
        events_by_decision="events",
        page=(
            "SELECT seq, time, type, version, retention, subjects, decision, trace, link, body "
            "FROM (SELECT *, sum(length(body)) OVER ({order}) - length(body) AS preceding_bytes "
            "FROM ({query} LIMIT {rows}) AS found) AS measured "
            "WHERE preceding_bytes <= {bytes} {order}"
        ),
    )
    _connection: PostgresConnection

    def __init__(self, cluster: str) -> None:
        self.cluster = cluster
        self.schema = schema_of(cluster)

    @contextmanager
    def transaction(self, connection: PostgresConnection, begin: str) -> Iterator[None]:
        """Rolled back unless the block commits. Settings are local, so a pooler may be between."""
        self._connection = connection
        timeout = f"'{connection.timeout_seconds}s'"
        try:
            self.script(
                f"{begin}; SET LOCAL search_path = {self.schema}, pg_temp; SET LOCAL jit = off; "
                f"SET LOCAL statement_timeout = {timeout}; "
                # A writer that freezes with the lock in hand must not keep its successor out.
                f"SET LOCAL idle_in_transaction_session_timeout = {timeout}"
            )
            yield
        finally:
            _roll_back(connection)

    def script(self, sql: str) -> list[Any]:
        """Statements without parameters, in one round trip. Returns the rows that they select."""
        cursor = self._connection.execute(sql.encode())
        return [row for each in cursor.results() if each.description for row in each.fetchall()]

    def execute(self, sql: str, values: Sequence[Any] = (), /) -> psycopg.RawCursor[Any]:
        places = count(1)
        numbered = re.sub(r"\?", lambda _: f"${next(places)}", sql)
        cursor = psycopg.RawCursor(self._connection)
        cursor.adapters.register_loader("text", _TextLoader)
        return cursor.execute(numbered.encode(), _escaped(values), binary=True)

    def insert(self, table: str, rows: Sequence[Sequence[object]]) -> None:
        with self._connection.cursor().copy(f"COPY {table} FROM STDIN".encode()) as copy:
            for row in rows:
                copy.write_row(_escaped(row))

    def add_names(self, role: int, names: Sequence[str]) -> Iterable[tuple[str, int]]:
        sql = "INSERT INTO names (role, name) SELECT ?, unnest(?::text[]) RETURNING name, id"
        return self.execute(sql, (role, _escaped(names)))

    def writing(self) -> AbstractContextManager[None]:
        """Here every unit of work is a transaction already."""
        return nullcontext()

    def checkpoint_sized_rows(self) -> AbstractContextManager[None]:
        return nullcontext()

    def used_bytes(self) -> int:
        return number(self, "SELECT bytes FROM log") or 0

    def release_space(self, max_bytes: int) -> Iterator[None]:
        """Autovacuum does that."""
        return iter(())

    def check_pages(self) -> None:
        """The server looks after its own pages."""


def _roll_back(connection: PostgresConnection) -> None:
    try:
        connection.rollback()
    except psycopg.Error:
        connection.close()


def _escaped(values: Sequence[object]) -> list[object]:
    """PostgreSQL's text cannot hold a NUL. This way of writing one keeps the order of names."""
    return [
        value.replace("\1", "\1\2").replace("\0", "\1\1") if isinstance(value, str) else value
        for value in values
    ]


class _TextLoader(Loader):
    format = psycopg.pq.Format.BINARY

    def load(self, data: Buffer) -> str:
        return str(data, "utf-8").replace("\1\1", "\0").replace("\1\2", "\1")
