"""The two hash chains, and the bookkeeping that says where each begins and ends."""

import hashlib
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache

import msgspec

from store.errors import DamageError
from store.limits import MAX_SEQ
from store.records import Head, Record, Retention
from store.sql import Database, number, select

LINK_BYTES = 16

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


# The events of a batch share their time.
@lru_cache(maxsize=4)
def to_micros(time: datetime) -> int:
    return (time - _EPOCH) // _MICROSECOND


@lru_cache(maxsize=4)
def from_micros(micros: int) -> datetime:
    try:
        return _EPOCH + _MICROSECOND * micros
    except OverflowError:
        raise DamageError("a time is out of range") from None


def next_link(previous: bytes, record: Record) -> bytes:
    content = (
        record.seq,
        to_micros(record.time),
        record.type,
        record.version,
        record.retention,
        record.subjects,
        record.decision,
        record.trace,
        record.body,
    )
    return hashlib.sha256(previous + msgspec.msgpack.encode(content)).digest()[:LINK_BYTES]


@dataclass(frozen=True, slots=True)
class Chain:
    dropped_through: int
    swept_through: int
    base_link: bytes
    head_link: bytes


@dataclass(frozen=True, slots=True)
class LogState:
    log_id: str
    origin: str | None
    head: Head
    writing: bool
    chains: tuple[Chain, ...]
    """Indexed by `Retention`."""

    @property
    def complete_after(self) -> int:
        """Retention has dropped no event after this one."""
        return self.chains[Retention.OBSERVATION].dropped_through


def load_state(db: Database) -> LogState:
    logs = list(
        select(
            db,
            tuple[str, str | None, int, int | None, int],
            "SELECT id, origin, head_seq, head_time, writing FROM log LIMIT 2",
        )
    )
    chains = tuple(
        Chain(*row)
        for row in select(
            db,
            tuple[int, int, bytes, bytes],
            "SELECT dropped_through, swept_through, base_link, head_link FROM chains "
            "WHERE retention IN (0, 1) ORDER BY retention LIMIT 3",
        )
    )
    if len(logs) != 1 or len(chains) != len(Retention):
        raise DamageError("its bookkeeping is missing")
    log_id, origin, seq, micros, writing = logs[0]
    observations, decisions = chains
    if not (
        0 <= decisions.dropped_through <= observations.dropped_through <= seq <= MAX_SEQ
        and all(0 <= chain.swept_through <= chain.dropped_through for chain in chains)
    ):
        raise DamageError("its bookkeeping contradicts itself")
    head = Head(seq, None if micros is None else from_micros(micros))
    return LogState(log_id, origin, head, bool(writing), chains)


def link_at(db: Database, state: LogState, retention: Retention, seq: int) -> bytes:
    """The link of the last event of a class up to `seq`, which retention has not passed."""
    chain = state.chains[retention]
    rows = select(
        db,
        tuple[bytes],
        f"SELECT link FROM events WHERE retention = {retention:d} AND seq > ? AND seq <= ? "
        "ORDER BY seq DESC LIMIT 1",
        chain.dropped_through,
        seq,
    )
    return next((link for (link,) in rows), chain.base_link)


def last_seq_until(db: Database, state: LogState, micros: int) -> int:
    """The last event at or before a time, or 0. Time never decreases, so it needs no index."""
    low, high = 0, state.head.seq
    while low < high:
        middle = (low + high + 1) // 2
        time = number(db, "SELECT time FROM events WHERE seq >= ? ORDER BY seq LIMIT 1", middle)
        if time is not None and time <= micros:
            low = middle
        else:
            high = middle - 1
    return low
