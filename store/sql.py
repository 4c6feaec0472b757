"""What the shared code needs of a database. Its SQL is valid in both SQLite and PostgreSQL."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import msgspec

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Dialect:
    """The few pieces of SQL that differ."""

    ids: str
    """A table with the column `value`, made from a parameter that `id_list` gives."""
    subjects_contain: str
    """Whether the bytes of a parameter occur in `subjects`."""
    name_bytes: str
    events_by_decision: str
    page: str
    """Bounds `{query}`, sorted by `{order}`, to `{rows}` and `{bytes}`, if it is fetched whole."""


class Cursor(Protocol):
    @property
    def rowcount(self) -> int: ...

    def __iter__(self) -> Iterator[Any]: ...

    def fetchone(self) -> Any: ...

    def fetchall(self) -> list[Any]: ...

    def close(self) -> None: ...


class Database(Protocol):
    """The tables of one log. Parameters are written `?`."""

    @property
    def dialect(self) -> Dialect: ...

    def execute(self, sql: str, values: Sequence[Any] = ..., /) -> Cursor: ...

    def insert(self, table: str, rows: Sequence[Sequence[object]]) -> None: ...

    def add_names(self, role: int, names: Sequence[str]) -> Iterable[tuple[str, int]]:
        """Returns each with its new number."""

    def writing(self) -> AbstractContextManager[None]:
        """All or nothing. Once at most in a unit of work."""

    def checkpoint_sized_rows(self) -> AbstractContextManager[None]: ...

    def used_bytes(self) -> int: ...

    def release_space(self, max_bytes: int) -> Iterator[None]:
        """Give the space of deleted rows back, in short steps."""

    def check_pages(self) -> None:
        """Raise `DamageError` if the storage beneath the rows is corrupt."""


def select(db: Database, shape: type[T], sql: str, *values: object) -> Iterator[T]:
    """Rows of a query. A damaged file can hold any type in any column, so each is checked."""
    cursor = db.execute(sql, values)
    try:
        for row in cursor:
            yield msgspec.convert(row, shape, builtin_types=(bytes,))
    finally:
        cursor.close()


def number(db: Database, sql: str, *values: object) -> int | None:
    """The integer that a query selects, or None if it selects no row or NULL."""
    row = db.execute(sql, values).fetchone()
    value: int | None = None if row is None else msgspec.convert(row[0], int | None)
    return value


def id_list(ids: Sequence[int]) -> str:
    """The parameter for `Dialect.ids`."""
    return msgspec.json.encode(ids).decode()
