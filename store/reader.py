"""Reads a log, also while it is being written. Never creates or changes a file."""

import sqlite3
from collections.abc import Callable, Iterator
from datetime import datetime
from itertools import chain, islice
from pathlib import Path
from typing import Self, TypeVar

from store import checkpoints
from store.chains import LogState, last_seq_until, load_state, to_micros
from store.database import explained, select
from store.errors import NotALogError, StoreError
from store.limits import MAX_NAME_BYTES, MAX_SEQ
from store.names import NameTexts, Role
from store.query import Query
from store.read_only import ReadOnlyFile
from store.records import Checkpoint, Head, Position, Record, Retention
from store.scan import Scan
from store.verification import Verification, Verifier

T = TypeVar("T")

_NAMES_PER_PAGE = 2000


class LogReader:
    """Use it in a `with` block. Each call sees the log as it is then."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self._file = ReadOnlyFile(self.path)
        self._texts = NameTexts()
        try:
            with explained(self.path):
                self._file.read(lambda db: None)
                if self._file.format == 0:
                    raise NotALogError(f"{self.path} is empty, not a Capstan log. Check the path.")
                state, has_wal = self._file.read(lambda db: (load_state(db), self._file.has_wal))
        except BaseException:
            self.close()
            raise
        self.log_id = state.log_id
        self.origin = state.origin
        """In an export, the id of the log that it was cut from."""
        self.warnings: tuple[str, ...] = ()
        """What the user should be told before trusting an answer."""
        if state.writing and not has_wal:
            self.warnings = (
                f"{self.path} was copied without {self.path.name}-wal, so events after "
                f"{state.head.seq} may be missing. Copy both files, or use 'capstan export'.",
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._file.close()

    @property
    def head(self) -> Head:
        return self._read(lambda db, state: state.head)

    def dropped_through(self, retention: Retention) -> int:
        """Retention has dropped the events of this class up to here; 0 if none."""
        return self._read(lambda db, state: state.chains[retention].dropped_through)

    def query(self, query: Query) -> Iterator[Record]:
        """The matching events among those in the log at the first `next`, read as needed."""
        return islice(chain.from_iterable(self._pages(query)), query.limit)

    def read(self, after: int = 0, through: int | None = None) -> Iterator[Record]:
        return self.query(Query(after=after, through=through))

    def get(self, seq: int) -> Record | None:
        return next(self.read(after=seq - 1, through=seq), None)

    def seq_at(self, time: datetime) -> int:
        """The last event at or before a time, or 0."""
        return self._read(lambda db, state: last_seq_until(db, state, to_micros(time)))

    def checkpoints(self) -> list[Position]:
        """Where the checkpoints stand, oldest first."""
        return self._read(lambda db, state: checkpoints.positions(db))

    def latest_checkpoint(self, at_or_before: int = MAX_SEQ) -> Checkpoint | None:
        return self._read(lambda db, state: checkpoints.load(db, min(at_or_before, MAX_SEQ)))

    def subjects(self, prefix: str = "") -> Iterator[str]:
        """Subjects that start with any text, sorted. A few may have outlived their events."""
        return self._names(Role.SUBJECT, prefix)

    def types(self) -> list[str]:
        return list(self._names(Role.TYPE, ""))

    def verify(self, progress: Callable[[int], None] = lambda seq: None) -> Verification:
        """Check the chains, checkpoints, indexes and pages. `progress` gets the event reached."""
        with explained(self.path):
            return Verifier(self._file.read, progress).verify()

    def _pages(self, query: Query) -> Iterator[list[Record]]:
        scan = self._read(lambda db, state: Scan(db, state, self._texts, query))
        span = scan.span
        while span:
            records, _, span = self._read(lambda db, state: scan.page(db, state, span))  # noqa: B023
            yield records

    def _names(self, role: Role, prefix: str) -> Iterator[str]:
        start = prefix.encode(errors="replace").decode()
        while names := self._names_from(role, start):
            for name in names:
                if not name.startswith(prefix) or name < start:
                    return
                yield name
            start = names[-1] + "\0"

    def _names_from(self, role: Role, start: str) -> list[str]:
        sql = (
            f"SELECT name FROM names WHERE role = ? AND name >= ? "
            f"AND length(CAST(name AS BLOB)) <= {MAX_NAME_BYTES} "
            f"ORDER BY name LIMIT {_NAMES_PER_PAGE}"
        )
        return self._read(
            lambda db, _: [name for (name,) in select(db, tuple[str], sql, role, start)]
        )

    def _read(self, work: Callable[[sqlite3.Connection, LogState], T]) -> T:
        def on_this_log(db: sqlite3.Connection) -> T:
            state = load_state(db)
            if state.log_id != self.log_id:
                raise StoreError(f"{self.path} was replaced by another log. Try again.")
            return work(db, state)

        with explained(self.path):
            return self._file.read(on_this_log)
