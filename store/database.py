"""SQLite, set up for files that cannot be trusted, with its errors put into our words."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import msgspec

from store.errors import DamageError, LogDamagedError, LogFullError, NotALogError, StoreError
from store.limits import MAX_BODY_BYTES, MAX_CHECKPOINT_BYTES

T = TypeVar("T")

_MAX_EVENT_ROW_BYTES = MAX_BODY_BYTES + 2 * 2**20
_MAX_CHECKPOINT_ROW_BYTES = MAX_CHECKPOINT_BYTES + 2 * 2**20

# In instructions of SQLite's virtual machine. Its own integrity check is the costliest honest work.
_FREE_STEPS = 20_000_000
_STEPS_PER_PAGE = 20_000
_STEPS_PER_CHECK = 100_000


def connect(uri: str) -> sqlite3.Connection:
    db = sqlite3.connect(uri, uri=True, isolation_level=None)
    db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _MAX_EVENT_ROW_BYTES)
    db.setlimit(sqlite3.SQLITE_LIMIT_SQL_LENGTH, 2**16)
    db.execute("PRAGMA trusted_schema = OFF")
    db.execute("PRAGMA cell_size_check = ON")
    # A container's root file system is read-only, and a reader must create no file.
    db.execute("PRAGMA temp_store = MEMORY")
    return db


@contextmanager
def checkpoint_sized_rows(db: sqlite3.Connection) -> Iterator[None]:
    before = db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _MAX_CHECKPOINT_ROW_BYTES)
    try:
        yield
    finally:
        db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, before)


@contextmanager
def bounded(db: sqlite3.Connection) -> Iterator[None]:
    """Stop work out of all proportion to the file: pages that point at each other never end."""
    remaining = _FREE_STEPS + _STEPS_PER_PAGE * (number(db, "PRAGMA page_count") or 0)

    def is_exhausted() -> bool:
        nonlocal remaining
        remaining -= _STEPS_PER_CHECK
        return remaining < 0

    db.set_progress_handler(is_exhausted, _STEPS_PER_CHECK)
    try:
        yield
    except sqlite3.OperationalError as error:
        if _primary_code(error) != sqlite3.SQLITE_INTERRUPT:
            raise
        if remaining < 0:
            raise DamageError("its pages form a loop") from error
        # Ctrl-C arrived inside the handler, and sqlite3 swallows what a handler raises.
        raise KeyboardInterrupt from None
    finally:
        db.set_progress_handler(None, 0)


@contextmanager
def transaction(db: sqlite3.Connection, *, write: bool) -> Iterator[None]:
    db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
    try:
        yield
        if write:
            db.commit()
    finally:
        # Unlike a ROLLBACK statement, this is harmless when SQLite has rolled back by itself.
        db.rollback()


def select(db: sqlite3.Connection, shape: type[T], sql: str, *values: object) -> Iterator[T]:
    """Rows of a query. A damaged file can hold any type in any column, so each is checked."""
    cursor = db.execute(sql, values)
    try:
        for row in cursor:
            yield msgspec.convert(row, shape, builtin_types=(bytes,))
    finally:
        cursor.close()


def number(db: sqlite3.Connection, sql: str, *values: object) -> int | None:
    """The integer that a query selects, or None if it selects no row or NULL."""
    row = db.execute(sql, values).fetchone()
    value: int | None = None if row is None else msgspec.convert(row[0], int | None)
    return value


def id_list(ids: Sequence[int]) -> str:
    """The parameter for `IN (SELECT value FROM json_each(?))`."""
    return msgspec.json.encode(ids).decode()


@contextmanager
def as_damage() -> Iterator[None]:
    """Turn every symptom of a corrupt file into `DamageError`."""
    try:
        yield
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise DamageError("a row holds a value of the wrong kind") from error
    except sqlite3.Error as error:
        code = _primary_code(error)
        if code == sqlite3.SQLITE_TOOBIG:
            raise DamageError("a row is larger than the format allows") from error
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_ERROR) or "UTF-8" in str(error):
            raise DamageError("its pages are corrupt or cut short") from error
        raise


@contextmanager
def explained(path: object) -> Iterator[None]:
    """Turn whatever goes wrong with the file into a `StoreError` that names it."""
    try:
        with as_damage():
            yield
    except DamageError as error:
        raise LogDamagedError(
            f"{path} is damaged: {error}. Restore or copy it again, or move it away to start anew."
        ) from error
    except sqlite3.Error as error:
        code = _primary_code(error)
        if code == sqlite3.SQLITE_NOTADB:
            raise not_a_log(path) from error
        if code == sqlite3.SQLITE_FULL:
            raise LogFullError(
                f"{path} cannot grow: the disk is full. Free some space or enlarge the volume."
            ) from error
        raise StoreError(f"{path}: {error}. Check its permissions and its disk.") from error
    except OSError as error:
        raise StoreError(f"{path}: {error.strerror}. Check the path and its disk.") from error


def not_a_log(path: object) -> NotALogError:
    return NotALogError(f"{path} is not a Capstan log. Check the path.")


def _primary_code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
