"""The index from names to events.

Sequence numbers are cut into segments. When a segment is complete, one row for each name in it
lists the events that have the name. So an append touches no index page, the index grows only at
its end and shrinks only at its start, and a query costs one look-up a segment. The one segment
that is still open is scanned.
"""

import sqlite3
import struct
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

import msgspec

from store.database import id_list, select
from store.errors import DamageError
from store.names import NameIds, NameTexts, Role, prefixes
from store.records import Retention

# The most events whose bitmap, with its key, fits in an index cell without an overflow page.
SEGMENT_EVENTS = 7680
_BITMAP_BYTES = SEGMENT_EVENTS // 8
_MAX_NAMES_DELETED_AT_ONCE = 8 * SEGMENT_EVENTS

decode_subject_ids = msgspec.msgpack.Decoder(list[int]).decode


def segment_of(seq: int) -> int:
    return seq // SEGMENT_EVENTS


def first_seq(segment: int) -> int:
    return segment * SEGMENT_EVENTS


def seal(db: sqlite3.Connection, ids: NameIds, segment: int) -> None:
    """Index the open segment. No event of a later one may have been added yet."""
    start = first_seq(segment)
    members: dict[tuple[int, int], set[int]] = defaultdict(set)
    subject_ids: set[int] = set()
    for seq, retention, type_id, subjects in select(
        db,
        tuple[int, int, int, bytes],
        "SELECT seq, retention, type, subjects FROM events JOIN chains USING (retention) "
        "WHERE seq >= ? AND seq > dropped_through",
        start,
    ):
        members[retention, type_id].add(seq - start)
        for subject_id in decode_subject_ids(subjects):
            members[retention, subject_id].add(seq - start)
            subject_ids.add(subject_id)
    texts = NameTexts()
    keys = [key for key in members if key[1] in subject_ids]
    for chunk in (keys[index : index + 10_000] for index in range(0, len(keys), 10_000)):
        names = texts.covering(db, [subject_id for _, subject_id in chunk])
        for retention, subject_id in chunk:
            if subject_id not in names:
                raise DamageError("the name of a subject is missing")
            for prefix in prefixes(names[subject_id]):
                prefix_id = ids.id_of(db, Role.PREFIX, prefix)
                members[retention, prefix_id] |= members[retention, subject_id]
    db.executemany(
        "INSERT INTO postings VALUES (?, ?, ?, ?)",
        ((segment, *key, _encode(members[key])) for key in sorted(members)),
    )
    db.executemany(
        "UPDATE names SET uses = uses + ? WHERE id = ?",
        ((uses, name) for name, uses in sorted(Counter(name for _, name in members).items())),
    )
    # Only now is every event indexed, so that a name without postings is surely not needed.
    db.execute(
        "DELETE FROM names WHERE id IN (SELECT id FROM names WHERE uses = 0 LIMIT ?)",
        (_MAX_NAMES_DELETED_AT_ONCE,),
    )
    ids.forget()


def unindex(db: sqlite3.Connection, segment: int, retention: Retention) -> None:
    where = "FROM postings WHERE segment = ? AND retention = ?"
    key = (segment, retention)
    db.execute(f"UPDATE names SET uses = uses - 1 WHERE id IN (SELECT name {where})", key)
    db.execute(f"DELETE {where}", key)


def members_of(
    db: sqlite3.Connection, segment: int, retentions: Sequence[int], names: Sequence[int]
) -> int:
    """The events of a sealed segment that have any of the names, as bits by offset."""
    bits = 0
    for (blob,) in select(
        db,
        tuple[bytes],
        "SELECT members FROM json_each(?) AS class CROSS JOIN json_each(?) AS wanted "
        "CROSS JOIN postings ON segment = ? AND retention = class.value AND name = wanted.value",
        id_list(retentions),
        id_list(names),
        segment,
    ):
        bits |= _decode(blob)
    return bits


def offsets(bits: int) -> list[int]:
    found = []
    while bits:
        found.append(bits.bit_length() - 1)
        bits ^= 1 << found[-1]
    return found


def _encode(members: Collection[int]) -> bytes:
    """A list of 16-bit offsets, or a bitmap if that is no longer."""
    if 2 * len(members) < _BITMAP_BYTES:
        return struct.pack(f"<{len(members)}H", *sorted(members))
    bitmap = bytearray(_BITMAP_BYTES)
    for offset in members:
        bitmap[offset >> 3] |= 1 << (offset & 7)
    return bytes(bitmap)


def _decode(blob: bytes) -> int:
    if len(blob) == _BITMAP_BYTES:
        return int.from_bytes(blob, "little")
    if len(blob) > _BITMAP_BYTES or len(blob) % 2:
        raise DamageError("its index is corrupt")
    bits = 0
    for offset in struct.unpack(f"<{len(blob) // 2}H", blob):
        bits |= 1 << offset
    return bits
