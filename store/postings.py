"""The index from names to events.

Sequence numbers are cut into segments. When a segment is complete, one row for each name in it
lists the events that have the name. So an append touches no index page, the index grows only at
its end and shrinks only at its start, and a query costs one look-up a segment. The one segment
that is still open is scanned.
"""

import struct
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

import msgspec

from store.errors import DamageError
from store.names import NameIds, NameTexts, Role, prefixes
from store.records import Retention
from store.sql import Database, id_list, select

# The most events whose bitmap, with its key, fits in an index cell without an overflow page.
SEGMENT_EVENTS = 7680
_BITMAP_BYTES = SEGMENT_EVENTS // 8
_MAX_NAMES_DELETED_AT_ONCE = 8 * SEGMENT_EVENTS
_NAMES_READ_AT_ONCE = 10_000

decode_subject_ids = msgspec.msgpack.Decoder(list[int]).decode


def segment_of(seq: int) -> int:
    return seq // SEGMENT_EVENTS


def first_seq(segment: int) -> int:
    return segment * SEGMENT_EVENTS


def seal(db: Database, ids: NameIds, segment: int) -> None:
    """Index the open segment. No event of a later one may have been added yet."""
    start = first_seq(segment)
    for retention in Retention:
        members = _members_by_name(db, ids, start, retention)
        rows = [(segment, int(retention), name, _encode(members[name])) for name in sorted(members)]
        db.insert("postings", rows)
        _count_uses(db, segment, retention, 1)
    # Only now is every event indexed, so that a name without postings is surely not needed.
    db.execute(
        "DELETE FROM names WHERE id IN (SELECT id FROM names WHERE uses = 0 LIMIT ?)",
        (_MAX_NAMES_DELETED_AT_ONCE,),
    )
    ids.forget()


def _members_by_name(
    db: Database, ids: NameIds, start: int, retention: Retention
) -> dict[int, set[int]]:
    types: dict[int, set[int]] = defaultdict(set)
    subjects: dict[int, set[int]] = defaultdict(set)
    for offset, type_id, packed in select(
        db,
        tuple[int, int, bytes],
        "SELECT seq - ?, type, subjects FROM events JOIN chains USING (retention) "
        f"WHERE seq >= ? AND seq > dropped_through AND retention = {retention:d}",
        start,
        start,
    ):
        types[type_id].add(offset)
        for subject_id in decode_subject_ids(packed):
            subjects[subject_id].add(offset)
    # Thousands of subjects share a few folders, and those of one folder share their prefixes.
    folders: dict[str, set[int]] = defaultdict(set)
    for subject_id, name in _named(db, ids, subjects):
        folders[name[: name.rfind("/") + 1]] |= subjects[subject_id]
    prefix_ids = ids.covering(db, Role.PREFIX, [p for folder in folders for p in prefixes(folder)])
    for folder, members in folders.items():
        for prefix in prefixes(folder):
            subjects[prefix_ids[prefix]] |= members
    return types | subjects


def _named(db: Database, ids: NameIds, subjects: Collection[int]) -> Iterator[tuple[int, str]]:
    """The writer still knows the names, unless it was opened in the middle of the segment."""
    known, texts = ids.subjects(), NameTexts()
    yield from ((each, known[each]) for each in subjects if each in known)
    unknown = [each for each in subjects if each not in known]
    for index in range(0, len(unknown), _NAMES_READ_AT_ONCE):
        chunk = unknown[index : index + _NAMES_READ_AT_ONCE]
        names = texts.covering(db, chunk)
        if any(each not in names for each in chunk):
            raise DamageError("the name of a subject is missing")
        yield from ((each, names[each]) for each in chunk)


def _count_uses(db: Database, segment: int, retention: Retention, change: int) -> None:
    db.execute(
        "UPDATE names SET uses = uses + ? WHERE id IN "
        "(SELECT name FROM postings WHERE segment = ? AND retention = ?)",
        (change, segment, retention),
    )


def unindex(db: Database, segment: int, retention: Retention) -> None:
    _count_uses(db, segment, retention, -1)
    db.execute("DELETE FROM postings WHERE segment = ? AND retention = ?", (segment, retention))


def segments_with(
    db: Database, segments: range, retentions: Sequence[int], lists: Sequence[Sequence[int]]
) -> set[int]:
    """Those of the sealed segments that have a name from each of the lists."""
    having_one = (
        f"SELECT segment FROM postings WHERE segment IN ({_literals(segments)}) "
        f"AND retention IN ({_literals(retentions)}) "
        f"AND name IN (SELECT value FROM {db.dialect.ids} AS wanted)"
    )
    sql = " INTERSECT ".join([having_one] * len(lists))
    return {segment for (segment,) in select(db, tuple[int], sql, *map(id_list, lists))}


def _literals(numbers: Sequence[int]) -> str:
    return ", ".join(f"{number:d}" for number in numbers)


def members_of(db: Database, segment: int, retentions: Sequence[int], names: Sequence[int]) -> int:
    """The events of a sealed segment that have any of the names, as bits by offset."""
    bits = 0
    for _, members in members_by_name(db, segment, retentions, names):
        bits |= members
    return bits


def members_by_name(
    db: Database, segment: int, retentions: Sequence[int], names: Sequence[int]
) -> Iterator[tuple[int, int]]:
    for name, blob in select(
        db,
        tuple[int, bytes],
        f"SELECT name, members FROM {db.dialect.ids} AS class "
        f"CROSS JOIN {db.dialect.ids} AS wanted CROSS JOIN postings "
        "WHERE segment = ? AND retention = class.value AND name = wanted.value",
        id_list(retentions),
        id_list(names),
        segment,
    ):
        yield name, _decode(blob)


def offsets(bits: int) -> list[int]:
    found = []
    while bits:
        found.append(bits.bit_length() - 1)
        bits ^= 1 << found[-1]
    return found


def _encode(members: Collection[int]) -> bytes:
    """A list of 16-bit offsets, or a bitmap if that is no longer."""
    if len(members) == 1:
        return min(members).to_bytes(2, "little")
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
