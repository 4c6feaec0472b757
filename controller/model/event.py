"""What the log holds.

Events are frozen dataclasses that pydantic validates on the way out of the log. A class's name,
its fields and their defaults are the log's format: add fields with defaults, and for any other
change raise `version` and add an upgrade in upgrades.py.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import ClassVar

from pydantic import ConfigDict

_SUBJECT_PREFIXES = {
    "group": "group/",
    "machine": "machine/",
    "machines": "machine/",
    "node": "node/",
    "nodes": "node/",
    "workload": "",
}
"""By the name of a field. A workload's key already starts with its kind."""


class Event:
    __slots__ = ()
    __pydantic_config__ = ConfigDict(extra="forbid", defer_build=True)

    version: ClassVar[int] = 1
    history_kind: ClassVar[str]
    """The `kind` that `capstan history` shows and filters by. It is released, like the name."""

    def subjects(self) -> tuple[str, ...]:
        """The objects to find this event by, as `kind/[namespace/]name`.

        Unless a class says otherwise, they are the ones that its fields name, in their order.
        """
        found: list[str] = []
        for name in getattr(self, "__dataclass_fields__", ()):
            if name in _SUBJECT_PREFIXES:
                value = getattr(self, name)
                keys = (value,) if isinstance(value, str) else value
                found += (_SUBJECT_PREFIXES[name] + key for key in keys if key)
        return tuple(found)

    def describe(self) -> str:
        """One line for a person. It quotes the cluster, so escape it before showing it."""
        return type(self).__name__


@dataclass(frozen=True, slots=True)
class Fact(Event):
    """An object of the cluster, cut down to what a decision can depend on.

    A fact replaces the previous one of its class and key. Its mappings are never changed.
    """

    history_kind = "observed"
    indexed_by: ClassVar[str] = ""
    """The field by which `View.index` groups these facts, if any."""
    key: str

    def subjects(self) -> tuple[str, ...]:
        return ()

    def describe(self) -> str:
        return f"{type(self).__name__} {self.key} observed"


@dataclass(frozen=True, slots=True)
class Gone(Event):
    """The object behind a fact no longer exists. `kind` is the name of the fact's class."""

    history_kind = "observed"
    kind: str
    key: str

    def describe(self) -> str:
        return f"{self.kind} {self.key} is gone"


class Decision(Event):
    """What the planner concluded, with its evidence. Its sequence number is its id."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Sequel(Event):
    """A later event in the story of an earlier decision."""

    decision: int


@dataclass(frozen=True, slots=True)
class Outcome(Sequel):
    """What came of one step taken for an intent. Replay reads these and never repeats them."""


@dataclass(frozen=True, slots=True)
class Entry:
    """An event at its place in the log."""

    seq: int
    time: datetime
    event: Event

    @property
    def decision(self) -> int | None:
        """The id of the decision that the event is, or follows from."""
        if isinstance(self.event, Sequel):
            return self.event.decision
        return self.seq if isinstance(self.event, Decision) else None
