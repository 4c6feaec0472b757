"""Adds events to a log, inside the caller's transaction."""

from collections.abc import Sequence
from itertools import groupby

import msgspec

from store import postings
from store.chains import load_state, next_link, to_micros
from store.errors import RecordError
from store.limits import MAX_BODY_BYTES, MAX_NAME_BYTES, MAX_SEQ, MAX_SUBJECT_BYTES, MAX_SUBJECTS
from store.names import NameIds, Role
from store.records import Head, Record
from store.sql import Database


def append(db: Database, ids: NameIds, records: Sequence[Record]) -> Head:
    """Returns the new head. Only an export may skip sequence numbers."""
    state = load_state(db)
    head = state.head
    links = [each.head_link for each in state.chains]
    for segment, group in groupby(records, key=lambda record: postings.segment_of(record.seq)):
        if segment > postings.segment_of(head.seq):
            postings.seal(db, ids, postings.segment_of(head.seq))
        linked = []
        for record in group:
            _check_order(head, record, gaps_allowed=state.origin is not None)
            try:
                _check_size(record)
                link = links[record.retention] = next_link(links[record.retention], record)
            except UnicodeEncodeError:
                raise RecordError(f"event {record.seq} has a name that is not Unicode.") from None
            linked.append((record, link))
            head = Head(record.seq, record.time)
        _insert(db, ids, linked)
    if head.time is not None:
        db.execute("UPDATE log SET head_seq = ?, head_time = ?", (head.seq, to_micros(head.time)))
        db.execute("UPDATE chains SET head_link = CASE retention WHEN 0 THEN ? ELSE ? END", links)
    return head


def _insert(db: Database, ids: NameIds, linked: list[tuple[Record, bytes]]) -> None:
    types = ids.covering(db, Role.TYPE, [record.type for record, _ in linked])
    subjects = ids.covering(db, Role.SUBJECT, [n for record, _ in linked for n in record.subjects])
    rows = [
        (
            record.seq,
            to_micros(record.time),
            types[record.type],
            record.version,
            int(record.retention),
            msgspec.msgpack.encode([subjects[name] for name in record.subjects]),
            record.decision,
            record.trace,
            link,
            record.body,
        )
        for record, link in linked
    ]
    db.insert("events", rows)


def _check_order(head: Head, record: Record, *, gaps_allowed: bool) -> None:
    if not head.seq < record.seq <= (MAX_SEQ if gaps_allowed else head.seq + 1):
        raise RecordError(f"event {record.seq} cannot follow event {head.seq}.")
    if record.time.utcoffset() is None:
        raise RecordError(f"the time of event {record.seq} has no zone.")
    if head.time is not None and record.time < head.time:
        raise RecordError(
            f"event {record.seq} at {record.time} is earlier than event {head.seq} at {head.time}."
        )


def _check_size(record: Record) -> None:
    for what, size, limit in (
        ("bytes in its body", len(record.body), MAX_BODY_BYTES),
        ("subjects", len(record.subjects), MAX_SUBJECTS),
        ("bytes of subjects", len("".join(record.subjects).encode()), MAX_SUBJECT_BYTES),
        ("bytes in its trace id", len((record.trace or "").encode()), MAX_NAME_BYTES),
    ):
        if size > limit:
            raise RecordError(
                f"event {record.seq} ({record.type}) has {size} {what}; the limit is {limit}."
            )
