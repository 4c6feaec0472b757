"""The state: a fold over the log, and nothing else."""

from dataclasses import dataclass, field

from pydantic import AwareDatetime

from controller.model.event import Entry, Fact, Gone
from controller.model.events.lifecycle import (
    ControllerStarted,
    ControllerStopped,
    ViewLost,
    ViewSynced,
)
from controller.model.settings import Settings
from controller.state import growth_fold, removals_fold
from controller.state.growth import Growth
from controller.state.idleness import Idleness
from controller.state.removals import Removals
from controller.state.view import View


@dataclass(slots=True)
class Ledger:
    """What we remember beyond the cluster's objects. A checkpoint stores it field by field."""

    position: int = 0
    """The sequence number of the last event folded."""
    time: AwareDatetime | None = None
    build: str = ""
    settings: Settings = field(default_factory=Settings)
    synced: bool = False
    growth: Growth = field(default_factory=Growth)
    removals: Removals = field(default_factory=Removals)
    idleness: Idleness = field(default_factory=Idleness)


class State:
    def __init__(self, ledger: Ledger | None = None) -> None:
        self.view = View()
        self.ledger = ledger or Ledger()

    def apply(self, entry: Entry) -> None:
        ledger, event = self.ledger, entry.event
        ledger.idleness.fold(entry, ledger.time, self.view)
        if isinstance(event, Fact):
            self._observe(entry)
            self.view.put(event, entry.seq)
        elif isinstance(event, Gone):
            self._observe(entry)
            self.view.remove(event.kind, event.key)
        else:
            self._conclude(entry)
        ledger.position, ledger.time = entry.seq, entry.time

    def _observe(self, entry: Entry) -> None:
        if not self.ledger.synced:
            growth_fold.observe_late(self.ledger.growth, self.view, entry.event)
        growth_fold.observe(self.ledger.growth, self.view, entry, self.ledger.settings)
        removals_fold.observe(self.ledger.removals, self.view, entry)

    def _conclude(self, entry: Entry) -> None:
        ledger = self.ledger
        growth_fold.conclude(ledger.growth, self.view, entry, ledger.settings)
        removals_fold.conclude(ledger.removals, self.view, entry)
        match entry.event:
            case ControllerStarted(build, settings):
                ledger.build, ledger.settings, ledger.synced = build, settings, False
            case ViewLost() | ControllerStopped():
                ledger.synced = False
            case ViewSynced():
                ledger.synced = True
