"""The scale-ups, removals and replacements under way, each with the events logged for it so far."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

from controller.model.event import Entry, Sequel
from controller.model.events.promises import CapacityAdopted
from controller.model.events.removal import RemovalDecided, Victim, VictimSpared
from controller.model.events.replacement import ReplacementDecided
from controller.model.events.scale_up import ScaleUpDecided
from controller.state.changes import Change, Phase
from controller.state.state import Ledger, State


@dataclass(slots=True)
class OpenDecision:
    id: int
    intent: ScaleUpDecided | CapacityAdopted | RemovalDecided | ReplacementDecided
    decided: datetime
    began: datetime
    """When the first of its pods was created, or else when it was decided."""
    sequels: list[Entry] = field(default_factory=list)
    replacement: Change | None = None
    """The one that it is, or is a part of. The ledger forgets it when it ends."""

    @property
    def is_undone(self) -> bool:
        """Of a replacement that has ended."""
        return self.replacement is None or self.replacement.phase is not Phase.DONE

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
    yield from (change.id for change in ledger.changes.replacements)


class OpenDecisions:
    def __init__(self, state: State) -> None:
        self._state = state
        self._open: dict[int, OpenDecision] = {}

    def add(self, entry: Entry) -> OpenDecision | None:
        """Returns the decision that the entry is, or follows from, if that is open."""
        match event := entry.event:
            case ScaleUpDecided() | CapacityAdopted() | RemovalDecided() | ReplacementDecided():
                named = event.pods if isinstance(event, ScaleUpDecided) else ()
                pods = filter(None, (self._state.view.pods.get(pod.key) for pod in named))
                began = min([entry.time, *(pod.created for pod in pods)])
                opened = self._open[entry.seq] = OpenDecision(entry.seq, event, entry.time, began)
                opened.replacement = self._replacement_with(entry.seq)
                return opened
            case Sequel() if decision := self._open.get(event.decision):
                decision.sequels.append(entry)
                return decision
        return None

    def _replacement_with(self, decision: int) -> Change | None:
        for change in self._state.ledger.changes.replacements:
            ids = [change.id, *(it.id for it in change.launches), *(r.id for r in change.removals)]
            if decision in ids:
                return change
        return None

    def take_finished(self) -> list[OpenDecision]:
        """Forgets and returns those that the ledger no longer holds open."""
        if not self._open:
            return []
        finished = self._open.keys() - open_decision_ids(self._state.ledger)
        return [self._open.pop(id_) for id_ in sorted(finished)]
