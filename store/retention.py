"""Drops the oldest events behind a checkpoint, and gives their space back.

A drop first moves the start of a chain, in one small transaction; from then on the events before
it are not part of the log. Their rows are then swept out a segment at a time, so that appends go
on in between and a crash at any point leaves a sound log.
"""

from collections.abc import Generator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise

from store import checkpoints, postings
from store.chains import LogState, last_seq_until, link_at, load_state, to_micros
from store.records import Position, Retention
from store.sql import Database, number

# Checkpoints older than the first time are kept one to each period of the second.
_THINNING = (
    (timedelta(days=1), timedelta(hours=6)),
    (timedelta(hours=1), timedelta(hours=1)),
)
_ROW_OVERHEAD_BYTES = 130
_DECISIONS_PER_STEP = 200
_EMPTY_LOG_BYTES = 64 * 2**10


@dataclass(frozen=True, slots=True)
class RetentionPolicy:
    """Zero means no limit."""

    observation_age: timedelta
    decision_age: timedelta
    max_bytes: int


@dataclass(frozen=True, slots=True)
class Dropped:
    """What one call of `retain` removed. True if that includes events, which should be logged."""

    observations: int
    decisions: int
    checkpoints: int
    observations_through: int
    decisions_through: int
    over_size: bool
    """The log is still too large. A newer checkpoint would let more go."""

    def __bool__(self) -> bool:
        return bool(self.observations or self.decisions)


class RetentionRun:
    """Call `step` until it returns the result. Each step is at most one short transaction."""

    def __init__(self, policy: RetentionPolicy, now: datetime) -> None:
        self._policy = policy
        self._now = now
        self._events = [0, 0]
        self._checkpoints = 0
        self._steps: Generator[None, None, Dropped] | None = None

    def step(self, db: Database) -> Dropped | None:
        self._steps = self._steps or self._run(db)
        try:
            next(self._steps)
        except StopIteration as stop:
            dropped: Dropped = stop.value
            return dropped
        return None

    def _run(self, db: Database) -> Generator[None, None, Dropped]:
        with db.writing():
            self._drop_by_age(db)
            self._thin_checkpoints(db)
        while True:
            yield
            with db.writing():
                if not (self._sweep(db) or self._drop_by_size(db)):
                    break
        yield from db.release_space(self._policy.max_bytes)
        observations, decisions = load_state(db).chains
        return Dropped(
            observations=self._events[Retention.OBSERVATION],
            decisions=self._events[Retention.DECISION],
            checkpoints=self._checkpoints,
            observations_through=observations.dropped_through,
            decisions_through=decisions.dropped_through,
            over_size=self._excess_bytes(db) > 0,
        )

    def _drop_by_age(self, db: Database) -> None:
        expired = self._last_older_than(db, self._policy.observation_age)
        base = number(db, "SELECT max(seq) FROM checkpoints WHERE seq <= ?", expired)
        self._drop(db, Retention.OBSERVATION, base or 0)
        # Replay folds both classes, so decisions never go before the observations around them.
        expired = self._last_older_than(db, self._policy.decision_age)
        self._drop(db, Retention.DECISION, min(expired, load_state(db).complete_after))

    def _last_older_than(self, db: Database, age: timedelta) -> int:
        if not age:
            return 0
        cutoff = to_micros(self._now) - age // timedelta(microseconds=1)
        return last_seq_until(db, load_state(db), cutoff - 1)

    def _drop_by_size(self, db: Database) -> bool:
        excess, state = self._excess_bytes(db), load_state(db)
        if excess <= 0:
            return False
        base = number(db, "SELECT min(seq) FROM checkpoints WHERE seq > ?", state.complete_after)
        if base is not None:
            return self._drop(db, Retention.OBSERVATION, base)
        if not self._only_decisions_can_make_room(db, state, excess):
            return False
        through = number(
            db,
            "SELECT seq FROM events WHERE retention = 1 ORDER BY seq LIMIT 1 OFFSET ?",
            _DECISIONS_PER_STEP - 1,
        )
        return self._drop(db, Retention.DECISION, min(through or 2**63, state.complete_after))

    def _only_decisions_can_make_room(self, db: Database, state: LogState, excess: int) -> bool:
        """Not if a new checkpoint would free enough, nor if the checkpoint alone is too large."""
        recent = number(
            db,
            "SELECT sum(length(body) + ?) FROM events WHERE seq > ? AND retention = 0",
            _ROW_OVERHEAD_BYTES,
            state.complete_after,
        )
        kept = number(db, "SELECT sum(length(body)) FROM checkpoints") or 0
        return (recent or 0) < excess and kept + _EMPTY_LOG_BYTES < self._policy.max_bytes

    def _excess_bytes(self, db: Database) -> int:
        limit = self._policy.max_bytes
        return db.used_bytes() - limit if limit else 0

    def _drop(self, db: Database, retention: Retention, through: int) -> bool:
        state = load_state(db)
        if through <= state.chains[retention].dropped_through:
            return False
        db.execute(
            "UPDATE chains SET dropped_through = ?, base_link = ? WHERE retention = ?",
            (through, link_at(db, state, retention, through), retention),
        )
        if retention is Retention.OBSERVATION:
            older = db.execute("DELETE FROM checkpoints WHERE seq < ?", (through,))
            self._checkpoints += older.rowcount
        return True

    def _sweep(self, db: Database) -> bool:
        for retention, chain in zip(Retention, load_state(db).chains, strict=True):
            if chain.swept_through == chain.dropped_through:
                continue
            segment = postings.segment_of(chain.swept_through + 1)
            end = postings.first_seq(segment + 1) - 1
            through = min(end, chain.dropped_through)
            self._events[retention] += db.execute(
                f"DELETE FROM events WHERE seq > ? AND seq <= ? AND retention = {retention:d}",
                (chain.swept_through, through),
            ).rowcount
            if through == end:
                postings.unindex(db, segment, retention)
            db.execute(
                "UPDATE chains SET swept_through = ? WHERE retention = ?", (through, retention)
            )
            return True
        return False

    def _thin_checkpoints(self, db: Database) -> None:
        """Keeps the first of each period, and so the oldest of all, and always the newest."""
        positions = checkpoints.positions(db)
        for previous, position in pairwise(positions[:-1]):
            if self._share_a_period(previous, position):
                db.execute("DELETE FROM checkpoints WHERE seq = ?", (position.seq,))
                self._checkpoints += 1

    def _share_a_period(self, previous: Position, position: Position) -> bool:
        for age, period in _THINNING:
            if self._now - position.time > age:
                micros = period // timedelta(microseconds=1)
                return to_micros(previous.time) // micros == to_micros(position.time) // micros
        return False
