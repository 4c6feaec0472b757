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
class Story:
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


def open_decisions(ledger: Ledger) -> Iterator[int]:
    for record in ledger.growth.groups.values():
        yield from (promise.id for promise in record.promises if not promise.broken)
    yield from (launch.id for launch in ledger.changes.launches.values())
    yield from ledger.changes.removals


class Stories:
    def __init__(self, state: State) -> None:
        self._state = state
        self._open: dict[int, Story] = {}

    def file(self, entry: Entry) -> Story | None:
        """Returns the story that the entry opens or continues."""
        match event := entry.event:
            case ScaleUpDecided() | CapacityAdopted() | RemovalDecided():
                named = event.pods if isinstance(event, ScaleUpDecided) else ()
                pods = filter(None, (self._state.view.pods.get(pod.key) for pod in named))
                began = min([entry.time, *(pod.created for pod in pods)])
                self._open[entry.seq] = Story(entry.seq, event, entry.time, began)
                return self._open[entry.seq]
            case Sequel() if story := self._open.get(event.decision):
                story.sequels.append(entry)
                return story
        return None

    def take_finished(self) -> list[Story]:
        """Those that the ledger no longer holds open."""
        if not self._open:
            return []
        finished = self._open.keys() - open_decisions(self._state.ledger)
        return [self._open.pop(decision) for decision in sorted(finished)]
