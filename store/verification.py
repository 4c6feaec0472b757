"""Recomputes the chains, and checks checkpoints and indexes against them."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Protocol, TypeVar

from store import checkpoints, postings
from store.chains import link_at, load_state, next_link
from store.errors import DamageError
from store.names import NameTexts, Role, find_names, prefixes
from store.query import LogQuery
from store.records import Record, Retention
from store.scan import Scan, ScanPage
from store.sql import Database

T = TypeVar("T")

_MAX_NAMES_AWAITING_CHECK = 20_000


class Snapshots(Protocol):
    def __call__(self, work: Callable[[Database], T], /) -> T: ...


@dataclass(frozen=True, slots=True)
class Damage:
    seq: int | None
    """The first bad event, or None if the damage is not in an event."""
    message: str


@dataclass(frozen=True, slots=True)
class IntegrityReport:
    events: int
    checkpoints: int
    """How many of each were found sound."""
    problem: Damage | None


class Verifier:
    """One pass over a log, up to the head that it had at the start."""

    def __init__(self, read: Snapshots, progress: Callable[[int], None] = lambda seq: None) -> None:
        self._read = read
        self._progress = progress
        self._state, positions = read(lambda db: (load_state(db), checkpoints.positions(db)))
        self._due = deque(position.seq for position in positions)
        self._links = [chain.base_link for chain in self._state.chains]
        self._last_seq = 0
        self._events = self._checkpoints = 0
        self._unchecked: dict[tuple[Retention, Role, str], int] = defaultdict(int)

    def verify(self) -> IntegrityReport:
        problem = None
        try:
            base = self._state.complete_after
            if base and base not in self._due:
                raise DamageError(f"the checkpoint at event {base} is missing", base)
            self._follow_chains(with_index=True)
            self._read(lambda db: db.check_pages())
        except DamageError as damage:
            problem = Damage(damage.seq, str(damage))
        return IntegrityReport(self._events, self._checkpoints, problem)

    def check_tail(self, checked_through: int = 0) -> None:
        """Raise `DamageError` unless the events after the last checkpoint are sound."""
        if self._due:
            self._last_seq = self._due[-1]
            links = self._read(partial(checkpoints.links_at, seq=self._last_seq))
            self._links = links or self._links
        if self._last_seq < checked_through <= self._state.head.seq:
            self._due.clear()
            self._last_seq = checked_through
            self._links = self._read(partial(self._links_at, checked_through))
        self._follow_chains(with_index=False)

    def check_spans(self, spans: Iterable[tuple[int, int]]) -> Damage | None:
        """Checks the links only within these spans, each given as (after, through)."""
        self._due.clear()
        try:
            for after, through in spans:
                self._last_seq, self._links = after, self._read(partial(self._links_at, after))
                self._follow(LogQuery(after=after, through=through), with_index=False)
                if (seq := self._last_seq + 1) <= through:
                    raise DamageError(f"event {seq} is missing", seq)
        except DamageError as damage:
            return Damage(damage.seq or self._last_seq + 1, str(damage))
        return None

    def _links_at(self, seq: int, db: Database) -> list[bytes]:
        return [link_at(db, self._state, retention, seq) for retention in Retention]

    def _follow(self, query: LogQuery, *, with_index: bool) -> None:
        scan = self._read(lambda db: Scan(db, self._state, NameTexts(), query))
        span = scan.span
        while span:
            page = self._next_page(scan, span)
            for record, link in zip(page.records, page.links, strict=True):
                self._check_checkpoints(before=record.seq)
                self._check_event(record, link)
                if with_index:
                    self._note_names(record)
                self._last_seq = record.seq
            span = page.remaining
            self._progress(self._last_seq)

    def _follow_chains(self, *, with_index: bool) -> None:
        self._follow(LogQuery(after=self._last_seq), with_index=with_index)
        self._check_index()
        head = self._state.head.seq
        if self._links != [chain.head_link for chain in self._state.chains] or (
            max(self._last_seq, self._state.complete_after) != head
        ):
            seq = min(max(self._last_seq, self._state.complete_after) + 1, head)
            raise DamageError(f"events are missing from the end, from {seq} up to {head}", seq)
        self._check_checkpoints(before=2**63)

    def _next_page(self, scan: Scan, span: range) -> ScanPage:
        """If a page cannot be read, go on with its sound beginning, to find the first bad event."""
        part = span
        while True:
            try:
                page = self._read(partial(self._page, scan, part))
            except DamageError as damage:
                if part.stop - part.start == 1:
                    raise DamageError(
                        f"event {part.start} cannot be read: {damage}", part.start
                    ) from damage
                part = range(part.start, (part.start + part.stop) // 2)
            else:
                return page._replace(remaining=range(page.remaining.start, span.stop))

    @staticmethod
    def _page(scan: Scan, span: range, db: Database) -> ScanPage:
        return scan.page(db, load_state(db), span)

    def _check_event(self, record: Record, link: bytes) -> None:
        seq = record.seq
        expected = max(self._last_seq, self._state.complete_after) + 1
        has_gaps = self._state.origin is not None or seq <= self._state.complete_after
        if not has_gaps and seq != expected:
            raise DamageError(f"event {expected} is missing", expected)
        if next_link(self._links[record.retention], record) != link:
            alternative = ", or one before it is missing" if has_gaps else ""
            raise DamageError(f"event {seq} was changed or moved{alternative}", seq)
        self._links[record.retention] = link
        self._events += 1

    def _check_checkpoints(self, before: int) -> None:
        while self._due and self._due[0] < before:
            seq = self._due.popleft()
            if seq < self._last_seq:
                continue
            links = self._read(partial(checkpoints.links_at, seq=seq))
            if links is None:  # The writer has thinned it out since we began.
                continue
            self._read(partial(checkpoints.load, at_or_before=seq))
            if links != self._links:
                raise DamageError(f"the checkpoint at event {seq} belongs to other events", seq)
            self._checkpoints += 1

    def _note_names(self, record: Record) -> None:
        segment = postings.segment_of(record.seq)
        if segment != postings.segment_of(self._last_seq):
            self._check_index()
        self._last_seq = record.seq
        if segment == postings.segment_of(self._state.head.seq):
            return
        bit = 1 << record.seq - postings.first_seq(segment)
        self._unchecked[record.retention, Role.TYPE, record.type] |= bit
        for subject in record.subjects:
            self._unchecked[record.retention, Role.SUBJECT, subject] |= bit
            if len(self._unchecked) > _MAX_NAMES_AWAITING_CHECK:
                self._check_index()

    def _check_index(self) -> None:
        """An index that lacks an event would hide it from queries while the chain holds."""
        if not self._unchecked:
            return
        for (retention, role, name), bits in list(self._unchecked.items()):
            for prefix in prefixes(name) if role is Role.SUBJECT else ():
                self._unchecked[retention, Role.PREFIX, prefix] |= bits
        segment = postings.segment_of(self._last_seq)
        if absent := self._read(partial(self._absent_from_index, segment)):
            seq = postings.first_seq(segment) + min(postings.offsets(absent))
            raise DamageError(f"event {seq} is missing from the index", seq)
        self._unchecked.clear()

    def _absent_from_index(self, segment: int, db: Database) -> int:
        absent = 0
        chains = load_state(db).chains
        for retention, role in product(Retention, Role):
            if chains[retention].dropped_through >= self._last_seq:
                continue
            wanted = {
                key[2]: bits
                for key, bits in self._unchecked.items()
                if key[:2] == (retention, role)
            }
            ids = find_names(db, role, wanted)
            indexed = dict(postings.members_by_name(db, segment, [retention], [*ids.values()]))
            for name, bits in wanted.items():
                absent |= bits & ~indexed.get(ids.get(name, 0), 0)
        return absent
