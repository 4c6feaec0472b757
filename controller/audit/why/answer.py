"""What `why` says: the answer, what lies behind it, and the events that led there."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, NamedTuple, TypeVar, overload

from controller.model.event import Entry, Event
from controller.model.events.lifecycle import (
    ControllerStarted,
    ControllerStopped,
    ViewLost,
    ViewSynced,
)
from controller.model.events.replacement import ReplacementDecided
from controller.model.reason import Reason
from controller.status.costs import Savings
from controller.status.templates import NextNode

E = TypeVar("E", bound=Event)
F = TypeVar("F", bound=Event)

VIEW_CHANGES = (ControllerStarted, ControllerStopped, ViewLost, ViewSynced)

Status = Literal[
    "pending",
    "scheduled",
    "starting",
    "kept",
    "unneeded",
    "leaving",
    "removed",
    "gone",
    "can-grow",
    "cannot-grow",
    "unknown",
]


@dataclass(slots=True)
class Cost:
    price: float | Reason
    """Of the node, or of the group's next one, or why there is none."""
    assumed: bool
    savings: Savings | None
    prospect: Reason | None = None
    sentences: list[str] = field(default_factory=list)


class LoggedReplacement(NamedTuple):
    id: int
    plan: ReplacementDecided
    outcome: str


@dataclass(slots=True)
class WhyAnswer:
    status: Status = "unknown"
    paragraphs: list[str] = field(default_factory=list)
    """The first is the answer."""
    reasons: list[Reason] = field(default_factory=list)
    """The evidence for the answer, with what would change it."""
    sections: dict[str, list[str]] = field(default_factory=dict)
    """Lists to show under their titles."""
    destinations: dict[str, str] = field(default_factory=dict)
    """For each pod of a node, the node on which it would fit."""
    template: NextNode | None = None
    node: str = ""
    """The node that it is about, if any."""
    cost: Cost | None = None
    replacement: LoggedReplacement | None = None
    """The latest that it tells of."""
    _chain: dict[int, Entry] = field(default_factory=dict)

    @property
    def chain(self) -> list[Entry]:
        return [self._chain[seq] for seq in sorted(self._chain)]

    def say(self, *sentences: str) -> None:
        """In a new paragraph."""
        if paragraph := " ".join(filter(None, sentences)):
            self.paragraphs.append(paragraph)

    def add(self, sentence: str) -> None:
        """To the last paragraph."""
        self.say(self.paragraphs.pop() if self.paragraphs else "", sentence)

    def because(self, lead: str, reason: Reason, *, new_paragraph: bool = True) -> None:
        self.reasons.append(reason)
        sentences = f"{lead} {reason.explain().rstrip('.')}. {reason.remedy()}".rstrip()
        (self.say if new_paragraph else self.add)(sentences)

    def cite(self, entries: Iterable[Entry | None]) -> None:
        self._chain |= {entry.seq: entry for entry in entries if entry}


class Found(NamedTuple, Generic[E]):
    """An entry, with its event as the type that was looked for."""

    entry: Entry
    event: E


@overload
def last_of(entries: Iterable[Entry], kind: type[E], /) -> Found[E] | None: ...
@overload
def last_of(entries: Iterable[Entry], kind: type[E], other: type[F], /) -> Found[E | F] | None: ...
def last_of(entries: Iterable[Entry], *kinds: type[Event]) -> Found[Any] | None:
    found = [Found(entry, entry.event) for entry in entries if isinstance(entry.event, kinds)]
    return found[-1] if found else None


def changes(entries: Iterable[Entry]) -> list[Entry]:
    """Without the observations that read just like the one before."""
    kept: list[Entry] = []
    for entry in entries:
        if not kept or kept[-1].event.describe() != entry.event.describe():
            kept.append(entry)
    return kept
