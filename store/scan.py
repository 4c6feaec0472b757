"""Runs a query in short pages, so that no reader holds the WAL or much memory for long."""

from collections.abc import Iterable
from contextlib import closing
from typing import NamedTuple

import msgspec

from store import postings
from store.chains import LogState, from_micros, last_seq_until, to_micros
from store.errors import DamageError, StoreError
from store.limits import MAX_BODY_BYTES, MAX_SEQ, MAX_SUBJECT_BYTES, MAX_SUBJECTS
from store.names import NameTexts, Role, find_names, prefixes
from store.query import LogQuery, has_subject
from store.records import Record, Retention
from store.sql import Database, id_list, number

_PAGE_EVENTS = 1000
_PAGE_BYTES = 2 * 2**20
# A subject id takes at least a byte and its name at most 1 KiB, which bounds a page's names.
_PAGE_SUBJECT_ID_BYTES = 12 * 2**10
_BLOCK_SEGMENTS = 64
_MAX_IDS_MATCHED_IN_SQL = 32
_MAX_SUBJECT_ID_BYTES = 9 * MAX_SUBJECTS + 5

_Row = tuple[int, int, int, int, Retention, bytes, int | None, str | None, bytes, bytes]


class ScanPage(NamedTuple):
    records: list[Record]
    links: list[bytes]
    remaining: range
    """The sequence numbers that are still to be looked at."""


class Scan:
    """One run of a query, over the events that were in the log when it began."""

    def __init__(self, db: Database, state: LogState, texts: NameTexts, query: LogQuery) -> None:
        self._query = query
        self._texts = texts
        self._began = state
        self._retentions = list(Retention) if query.retention is None else [query.retention]
        self._type_ids = _ids(db, [(Role.TYPE, name) for name in query.types])
        self._subject_lists = [frozenset(names) for names in query.subject_lists]
        self._subject_ids = [_ids(db, map(_index_key, names)) for names in self._subject_lists]
        self._indexed = [*self._subject_ids, *([self._type_ids] if query.types else [])]
        self._block, self._in_block = range(0), list[int]()
        self.span = self._span(db, state)

    def _span(self, db: Database, state: LogState) -> range:
        query = self._query
        dropped = min(state.chains[each].dropped_through for each in self._retentions)
        after = max(query.after, dropped)
        through = min(state.head.seq, MAX_SEQ if query.through is None else query.through)
        if query.since is not None:
            after = max(after, last_seq_until(db, state, to_micros(query.since) - 1))
        if query.until is not None:
            through = min(through, last_seq_until(db, state, to_micros(query.until)))
        if query.types and not self._type_ids:
            return range(0)
        if query.decision is not None and not 0 <= query.decision <= MAX_SEQ:
            return range(0)
        return range(after + 1, through + 1)

    def page(self, db: Database, state: LogState, span: range) -> ScanPage:
        """The next matches in `span`. There may be none although some of the span remains."""
        self._check_not_overtaken(state, span)
        if not self._indexed or self._query.decision is not None:
            return self._read(db, span, span, "TRUE", [])
        edge = "max" if self._query.newest_first else "min"
        sql = f"SELECT {edge}(seq) FROM events WHERE seq >= ? AND seq < ?"
        seq = number(db, sql, span.start, span.stop)
        if seq is None or seq not in span:
            return ScanPage([], [], range(0))
        segment, still_open = postings.segment_of(seq), postings.segment_of(self._began.head.seq)
        if segment >= still_open:
            part = _within(span, range(segment, segment + 1))
            return self._read(db, span, part, *self._open_segment_filter(db))
        first = segment - segment % _BLOCK_SEGMENTS
        block = range(first, min(first + _BLOCK_SEGMENTS, still_open))
        seqs, searched = self._search(db, block, _within(span, block))
        condition = f"seq IN (SELECT value FROM {db.dialect.ids} AS wanted)"
        return self._read(db, span, searched, condition, [id_list(seqs)], by_key=True)

    def _search(self, db: Database, block: range, part: range) -> tuple[list[int], range]:
        """Enough matches for a page, if there are so many, and how much was searched for them."""
        enough, seqs = min(self._query.limit or _PAGE_EVENTS, _PAGE_EVENTS), []
        for segment in self._candidates(db, block):
            if piece := _within(part, range(segment, segment + 1)):
                seqs += self._members(db, segment, piece)
                if len(seqs) >= enough:
                    if self._query.newest_first:
                        return seqs, range(piece.start, part.stop)
                    return seqs, range(part.start, piece.stop)
        return seqs, part

    def _candidates(self, db: Database, block: range) -> list[int]:
        """The segments of a block that have a name of each list, in the order of the query."""
        if block != self._block:
            found = postings.segments_with(db, block, self._retentions, self._indexed)
            self._block, self._in_block = block, sorted(found, reverse=self._query.newest_first)
        return self._in_block

    def _check_not_overtaken(self, state: LogState, span: range) -> None:
        # Going backwards merely ends sooner; going forwards would leave a hole.
        for retention in () if self._query.newest_first else self._retentions:
            dropped = state.chains[retention].dropped_through
            if dropped > self._began.chains[retention].dropped_through and dropped >= span.start:
                raise StoreError(
                    f"retention dropped the events up to {dropped} while they were being read. "
                    "Try again."
                )

    def _members(self, db: Database, segment: int, part: range) -> list[int]:
        start = postings.first_seq(segment)
        bits = (1 << part.stop - start) - (1 << part.start - start)
        for ids in self._indexed:
            bits = bits and bits & postings.members_of(db, segment, self._retentions, ids)
        return [start + offset for offset in postings.offsets(bits)]

    def _open_segment_filter(self, db: Database) -> tuple[str, list[object]]:
        """Spares decoding most rows. It lets some through that do not match."""
        conditions, values = ["TRUE"], list[object]()
        for names, ids in zip(self._subject_lists, self._subject_ids, strict=True):
            if len(ids) <= _MAX_IDS_MATCHED_IN_SQL and not any(n.endswith("/") for n in names):
                any_id = " OR ".join(["FALSE", *[db.dialect.subjects_contain] * len(ids)])
                conditions.append(f"({any_id})")
                values += [msgspec.msgpack.encode(each) for each in ids]
        return " AND ".join(conditions), values

    def _read(
        self,
        db: Database,
        span: range,
        part: range,
        condition: str,
        values: list[object],
        *,
        by_key: bool = False,
    ) -> ScanPage:
        query = self._query
        conditions = [condition]
        if not by_key:
            conditions.append(f"seq >= {part.start} AND seq < {part.stop}")
        if query.retention is not None:
            conditions.append(f"retention = {query.retention:d}")
        if query.decision is not None:
            conditions.append(f"decision = {query.decision:d}")
        if query.types:
            conditions.append(f"type IN ({', '.join(map(str, self._type_ids))})")
        observations, decisions = (chain.dropped_through for chain in self._began.chains)
        conditions.append(f"+seq > CASE retention WHEN 0 THEN {observations} ELSE {decisions} END")
        order = f"ORDER BY seq {'DESC' if query.newest_first else 'ASC'}"
        sql = (
            "SELECT seq, time, type, version, retention, subjects, decision, trace, link, body "
            f"FROM {'events' if query.decision is None else db.dialect.events_by_decision} "
            f"WHERE {' AND '.join(conditions)} {order}"
        )
        sql = db.dialect.page.format(query=sql, order=order, rows=_PAGE_EVENTS, bytes=_PAGE_BYTES)
        rows, is_full = _fetch_page(db, sql, values)
        seqs = [row[0] for row in rows]
        if seqs != sorted({seq for seq in seqs if seq in part}, reverse=query.newest_first):
            raise DamageError("its events are out of order")
        records, links = _decode(db, self._texts, rows), [row[8] for row in rows]
        for names in self._subject_lists:
            kept = [index for index, record in enumerate(records) if has_subject(record, names)]
            records, links = [records[index] for index in kept], [links[index] for index in kept]
        last = seqs[-1] if is_full else part[0] if query.newest_first else part[-1]
        return ScanPage(records, links, self._beyond(span, last))

    def _beyond(self, span: range, seq: int) -> range:
        return range(span.start, seq) if self._query.newest_first else range(seq + 1, span.stop)


def _within(span: range, segments: range) -> range:
    start, stop = postings.first_seq(segments.start), postings.first_seq(segments.stop)
    return range(max(span.start, start), min(span.stop, stop))


def _index_key(subject: str) -> tuple[Role, str]:
    return (
        (Role.PREFIX, prefixes(subject)[-1]) if subject.endswith("/") else (Role.SUBJECT, subject)
    )


def _ids(db: Database, names: Iterable[tuple[Role, str]]) -> list[int]:
    return [each for role, name in names for each in find_names(db, role, [name]).values()]


def _fetch_page(db: Database, sql: str, values: list[object]) -> tuple[list[_Row], bool]:
    rows, size, subject_size, is_full = [], 0, 0, False
    with closing(db.execute(sql, values)) as cursor:
        for row in cursor:
            rows.append(row)
            try:
                subject_size += len(row[5])
                size += len(row[9]) + len(row[8]) + len(row[7] or "")
            except TypeError:
                raise DamageError(f"event {row[0]} is malformed", row[0]) from None
            if (
                len(rows) == _PAGE_EVENTS
                or size > _PAGE_BYTES
                or subject_size > _PAGE_SUBJECT_ID_BYTES
            ):
                is_full = True
                break
    return msgspec.convert(rows, list[_Row], builtin_types=(bytes,)), is_full


def _decode(db: Database, texts: NameTexts, rows: list[_Row]) -> list[Record]:
    subject_ids = [_subject_ids(row) for row in rows]
    names = texts.covering(db, {row[2] for row in rows}.union(*subject_ids))
    times = {micros: from_micros(micros) for micros in {row[1] for row in rows}}
    records = []
    for row, ids in zip(rows, subject_ids, strict=True):
        seq, micros, type_id, version, retention, _, decision, trace, _, body = row
        try:
            type_name, subjects = names[type_id], tuple([names[each] for each in ids])
        except KeyError:
            raise DamageError(f"event {seq} refers to a name that is missing", seq) from None
        if sum(map(len, subjects)) > MAX_SUBJECT_BYTES:
            raise DamageError(f"event {seq} is larger than the format allows", seq)
        time = times[micros]
        records.append(
            Record(seq, time, type_name, version, retention, subjects, decision, trace, body)
        )
    return records


def _subject_ids(row: _Row) -> list[int]:
    seq, packed, body = row[0], row[5], row[9]
    if len(body) <= MAX_BODY_BYTES and len(packed) <= _MAX_SUBJECT_ID_BYTES:
        try:
            ids = postings.decode_subject_ids(packed)
        except msgspec.DecodeError:
            raise DamageError(f"event {seq} is malformed", seq) from None
        if len(ids) <= MAX_SUBJECTS:
            return ids
    raise DamageError(f"event {seq} is larger than the format allows", seq)
