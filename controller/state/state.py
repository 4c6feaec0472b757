"""The state: a fold over the log, and nothing else."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from pydantic import AwareDatetime

from controller.model.event import Entry, Fact, Gone
from controller.model.events import faults, lifecycle
from controller.model.facts.groups import Group
from controller.model.facts.pods import Pod
from controller.model.settings import Settings
from controller.model.upgrades import LEDGER_FORMAT
from controller.state import changes_fold, growth_fold
from controller.state.changes import Changes
from controller.state.consolidation import Consolidation
from controller.state.demand import DemandLedger
from controller.state.growth import GroupRecord, Growth
from controller.state.idleness import Idleness
from controller.state.set_aside import SetAsides
from controller.state.shrinkage import Shrinkage
from controller.state.view import View

T = TypeVar("T")


@dataclass(slots=True)
class Ledger:
    """What we remember beyond the cluster's objects. A checkpoint stores it field by field."""

    format: int = LEDGER_FORMAT
    """It comes first, so that a checkpoint's first bytes tell whether it needs an upgrade."""
    position: int = 0
    """The sequence number of the last event folded."""
    time: AwareDatetime | None = None
    build: str = ""
    settings: Settings = field(default_factory=Settings)
    synced: bool = False
    changes: Changes = field(default_factory=Changes)
    growth: Growth = field(default_factory=Growth)
    shrinkage: Shrinkage = field(default_factory=Shrinkage)
    idleness: Idleness = field(default_factory=Idleness)
    consolidation: Consolidation = field(default_factory=Consolidation)
    demand: DemandLedger = field(default_factory=DemandLedger)
    set_aside: SetAsides = field(default_factory=SetAsides)


class State:
    def __init__(self, ledger: Ledger | None = None) -> None:
        self.view = View()
        self.ledger = ledger or Ledger()
        self.last_error: Exception | None = None
        """Of the fold, for its traceback."""
        self._memos: dict[type, Any] = {}
        self._derived: dict[object, tuple[list[int], Any]] = {}

    def memo(self, kind: type[T]) -> T:
        """A cache that lives as long as this state. It may save work, and change no answer."""
        if kind not in self._memos:
            self._memos[kind] = kind()
        return cast(T, self._memos[kind])

    def derived(self, derive: Callable[[View], T], *sources: type[Fact]) -> T:
        """Worked out again only once a fact has changed of the classes that it reads."""
        revisions = [self.view.revisions[each] for each in sources]
        known = self._derived.get(derive)
        if known is None or known[0] != revisions:
            known = self._derived[derive] = revisions, derive(self.view)
        return cast(T, known[1])

    def apply(self, entry: Entry) -> None:
        """An event is in the log for good, so an error here would come back at every start.

        It is noted instead, and costs only what that part of the ledger would have learned.
        """
        ledger, event = self.ledger, entry.event
        if isinstance(event, Pod) and event.shape not in self.view.shapes:
            raise LookupError(f"Pod {event.key} comes before its shape")
        for fold in _OBSERVING if isinstance(event, Fact | Gone) else _CONCLUDING:
            try:
                fold(ledger, self.view, entry)
            except Exception as error:
                ledger.set_aside.note(error, entry, self.view)
                self.last_error = error
                if isinstance(event, Group):
                    # Without a record, nothing that is decided for it would be remembered.
                    ledger.growth.groups.setdefault(event.key, GroupRecord())
        ledger.position, ledger.time = entry.seq, entry.time


def _time_idleness(ledger: Ledger, view: View, entry: Entry) -> None:
    ledger.idleness.fold(entry, ledger.time, view)


def _observe_growth(ledger: Ledger, view: View, entry: Entry) -> None:
    if ledger.synced:
        growth_fold.observe_live(ledger.growth, view, entry)
    else:
        growth_fold.observe_late(ledger.growth, view, entry.event)
    growth_fold.observe(ledger.growth, view, entry, ledger.settings)


def _observe_changes(ledger: Ledger, view: View, entry: Entry) -> None:
    ledger.consolidation.observe(entry, view)
    ledger.shrinkage.observe(entry, view, ledger.changes)
    if ledger.changes.launches:
        changes_fold.observe(ledger.changes, view, entry)


def _update_view(ledger: Ledger, view: View, entry: Entry) -> None:
    if isinstance(event := entry.event, Fact):
        view.put(event, entry.seq)
    elif isinstance(event, Gone):
        view.remove(event.kind, event.key)
        ledger.set_aside.forget(event)
        ledger.demand.forget(event)


def _conclude_consolidation(ledger: Ledger, view: View, entry: Entry) -> None:
    ledger.consolidation.conclude(entry, view, ledger.changes, ledger.growth)


def _conclude_growth(ledger: Ledger, view: View, entry: Entry) -> None:
    growth_fold.conclude(ledger.growth, view, entry, ledger.settings, ledger.changes)


def _conclude_shrinkage(ledger: Ledger, view: View, entry: Entry) -> None:
    ledger.shrinkage.conclude(entry, view, ledger.changes, ledger.growth)


def _conclude_changes(ledger: Ledger, view: View, entry: Entry) -> None:
    changes_fold.conclude(ledger.changes, view, entry)


def _conclude_demand(ledger: Ledger, view: View, entry: Entry) -> None:
    ledger.demand.conclude(entry, ledger.growth, was_dry_run=ledger.settings.dry_run)


def _follow_controller(ledger: Ledger, view: View, entry: Entry) -> None:
    match event := entry.event:
        case lifecycle.ControllerStarted(build, settings):
            if build != ledger.build:
                # The errors were another build's.
                ledger.set_aside = SetAsides()
            ledger.build, ledger.settings, ledger.synced = build, settings, False
        case lifecycle.ViewLost() | lifecycle.ControllerStopped():
            ledger.synced = False
        case lifecycle.ViewSynced():
            ledger.synced = True
        case faults.SetAside():
            ledger.set_aside.begin(event, entry.time)


# The view and the open changes come late: the parts before them look at how things stood.
_OBSERVING = (_time_idleness, _observe_growth, _observe_changes, _update_view)
_CONCLUDING = (
    _time_idleness,
    _conclude_consolidation,
    _conclude_growth,
    _conclude_shrinkage,
    _conclude_changes,
    _conclude_demand,
    _follow_controller,
)
