"""The planning passes of a log, each with the decisions that it made."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from controller.model.event import Entry
from controller.model.events.lifecycle import PassPlanned
from controller.model.settings import Settings
from controller.planning.plan import Plan, plan
from controller.state.state import State


@dataclass(frozen=True, slots=True)
class FoldStep:
    """One event, or a pass with its decisions. The planner never sees a step half folded."""

    first: Entry
    decisions: tuple[Entry, ...] = ()

    @property
    def marker(self) -> PassPlanned | None:
        return self.first.event if isinstance(self.first.event, PassPlanned) else None

    @property
    def entries(self) -> tuple[Entry, ...]:
        return (self.first, *self.decisions)


def steps(entries: Iterable[Entry]) -> Iterator[FoldStep]:
    stream = iter(entries)
    for entry in stream:
        count = entry.event.decisions if isinstance(entry.event, PassPlanned) else 0
        yield FoldStep(entry, tuple(islice(stream, min(max(count, 0), 2**31))))


def plan_again(state: State, settings: Settings, marker: PassPlanned) -> Plan:
    return plan(state, settings, marker.now, marker.scope, marker.cursor, marker.scanned)
