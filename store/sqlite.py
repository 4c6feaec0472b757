"""SQLite, set up for files that cannot be trusted, with its errors put into our words."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import chain, count

import msgspec

from store.errors import DamageError, LogDamagedError, LogFullError, NotALogError, StoreError
from store.limits import MAX_BODY_BYTES, MAX_CHECKPOINT_BYTES
from store.sql import Dialect, number

_MAX_EVENT_ROW_BYTES = MAX_BODY_BYTES + 2 * 2**20
_MAX_CHECKPOINT_ROW_BYTES = MAX_CHECKPOINT_BYTES + 2 * 2**20

# In instructions of SQLite's virtual machine. Its own integrity check is the costliest honest work.
_FREE_STEPS = 20_000_000
_STEPS_PER_PAGE = 20_000
_STEPS_PER_CHECK = 100_000

_PAGES_RELEASED_PER_STEP = 250
_ROWS_PER_STATEMENT = 50


class Sqlite(sqlite3.Connection):
    dialect = Dialect(
        ids="json_each(?)",
        subjects_contain="instr(subjects, ?)",
        name_bytes="length(CAST(name AS BLOB))",
        events_by_decision="events INDEXED BY events_by_decision",
        page="{query}",
    )

    def insert(self, table: str, rows: Sequence[Sequence[object]]) -> None:
        # Many rows a statement: after each, this thread has to win the interpreter's lock back.
        for start in range(0, len(rows), _ROWS_PER_STATEMENT):
            chunk = rows[start : start + _ROWS_PER_STATEMENT]
            marks = ", ".join([f"({', '.join('?' * len(chunk[0]))})"] * len(chunk))
            self.execute(f"INSERT INTO {table} VALUES {marks}", [*chain.from_iterable(chunk)])

    def add_names(self, role: int, names: Sequence[str]) -> Iterable[tuple[str, int]]:
        rows = ", ".join([f"({role:d}, ?)"] * len(names))
        last = self.execute(f"INSERT INTO names (role, name) VALUES {rows}", names).lastrowid or 0
        # The rows of one statement get consecutive numbers.
        return zip(names, count(last - len(names) + 1), strict=False)

    def writing(self) -> AbstractContextManager[None]:
        return transaction(self, write=True)

    @contextmanager
    def checkpoint_sized_rows(self) -> Iterator[None]:
        before = self.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _MAX_CHECKPOINT_ROW_BYTES)
        try:
            yield
        finally:
            self.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, before)

    def used_bytes(self) -> int:
        return file_bytes(self) - _pragma(self, "freelist_count") * _pragma(self, "page_size")

    def release_space(self, max_bytes: int) -> Iterator[None]:
        size = file_bytes(self)
        # Free pages are reused by appends, so the file shrinks only when that is worth the work.
        if 4 * (size - self.used_bytes()) > size or 0 < max_bytes < size:
            for _ in range(_pragma(self, "freelist_count") // _PAGES_RELEASED_PER_STEP + 1):
                self.executescript(f"PRAGMA incremental_vacuum({_PAGES_RELEASED_PER_STEP})")
                yield
            self.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def check_pages(self, pragma: str = "integrity_check") -> None:
        with self.checkpoint_sized_rows():
            (result,) = self.execute(f"PRAGMA {pragma}(1)").fetchone()
        if result != "ok":
            raise DamageError(f"SQLite finds its pages corrupt ({' '.join(result.split())[:120]})")


def connect(uri: str) -> Sqlite:
    db = sqlite3.connect(uri, uri=True, isolation_level=None, factory=Sqlite)
    db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _MAX_EVENT_ROW_BYTES)
    db.setlimit(sqlite3.SQLITE_LIMIT_SQL_LENGTH, 2**16)
    db.execute("PRAGMA trusted_schema = OFF")
    db.execute("PRAGMA cell_size_check = ON")
    # A container's root file system is read-only, and a reader must create no file.
    db.execute("PRAGMA temp_store = MEMORY")
    return db


def file_bytes(db: Sqlite) -> int:
    return _pragma(db, "page_count") * _pragma(db, "page_size")


def _pragma(db: Sqlite, name: str) -> int:
    return number(db, f"PRAGMA {name}") or 0


@contextmanager
def bounded(db: Sqlite) -> Iterator[None]:
    """Stop work out of all proportion to the file: pages that point at each other never end."""
    remaining = _FREE_STEPS + _STEPS_PER_PAGE * _pragma(db, "page_count")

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
