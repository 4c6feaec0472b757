"""What goes into a log and comes out of it. The store never looks inside a body."""

from dataclasses import dataclass
from datetime import datetime
from enum import IntEnum

import msgspec


class Retention(IntEnum):
    """How long an event is kept. Each class has a hash chain of its own."""

    OBSERVATION = 0
    DECISION = 1


# A frozen dataclass would take a tenth of the time of a replay to be built.
class Record(msgspec.Struct, frozen=True, gc=False):
    """One event. From one to the next, `seq` grows by one and `time` never decreases."""

    seq: int
    time: datetime
    type: str
    version: int
    retention: Retention
    subjects: tuple[str, ...]
    """What the event is about, such as `pod/shop/web-1` and `node/worker-3`."""
    decision: int | None
    """The `seq` of the decision that the event belongs to."""
    trace: str | None
    body: bytes


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """The state after the event `seq`. The body is compressed on disk, not here."""

    seq: int
    time: datetime
    body: bytes


@dataclass(frozen=True, slots=True)
class Head:
    """The last event appended; `Head(0, None)` in a new log."""

    seq: int
    time: datetime | None


@dataclass(frozen=True, slots=True)
class Position:
    """Where a checkpoint stands."""

    seq: int
    time: datetime
