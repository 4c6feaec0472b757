"""The scale-ups and removals under way, each with the events logged for it so far."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

from controller.model.event import Entry, Sequel
from controller.model.events.promises import CapacityAdopted
from controller.model.events.removal import RemovalDecided, Victim, VictimSpared
from controller.model.events.scale_up import ScaleUpDecided
from controller.state.state import Ledger, State


@dataclass(slots=True)
class OpenDecision:
    id: int
    intent: ScaleUpDecided | CapacityAdopted | RemovalDecided
    decided: datetime
    began: datetime
    """When the first of its pods was created, or else when it was decided."""
    sequels: list[Entry] = field(default_factory=list)

    @property
    def victims(self) -> list[Victim]:
        """Those of a removal that have not been spared."""
        if not isinstance(self.intent, RemovalDecided):
            return []
        spared = {e.event.machine for e in self.sequels if isinstance(e.event, VictimSpared)}
        return [victim for victim in self.intent.victims if victim.machine not in spared]


def open_decision_ids(ledger: Ledger) -> Iterator[int]:
    for record in ledger.growth.groups.values():
        yield from (promise.id for promise in record.promises if not promise.broken)
    yield from (launch.id for launch in ledger.changes.launches.values())
    yield from ledger.changes.removals


class OpenDecisions:
    def __init__(self, state: State) -> None:
        self._state = state
        self._open: dict[int, OpenDecision] = {}

    def add(self, entry: Entry) -> OpenDecision | None:
        """Returns the decision that the entry is, or follows from, if that is open."""
        match event := entry.event:
            case ScaleUpDecided() | CapacityAdopted() | RemovalDecided():
                named = event.pods if isinstance(event, ScaleUpDecided) else ()
                pods = filter(None, (self._state.view.pods.get(pod.key) for pod in named))
                began = min([entry.time, *(pod.created for pod in pods)])
                self._open[entry.seq] = OpenDecision(entry.seq, event, entry.time, began)
                return self._open[entry.seq]
            case Sequel() if decision := self._open.get(event.decision):
                decision.sequels.append(entry)
                return decision
        return None

    def take_finished(self) -> list[OpenDecision]:
        """Forgets and returns those that the ledger no longer holds open."""
        if not self._open:
            return []
        finished = self._open.keys() - open_decision_ids(self._state.ledger)
        return [self._open.pop(id_) for id_ in sorted(finished)]
