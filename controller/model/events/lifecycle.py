"""The controller's own life: its starts, what it can see, and its planning passes."""

from dataclasses import dataclass
from enum import StrEnum
from typing import ClassVar

from pydantic import AwareDatetime

from controller.model.event import Event
from controller.model.settings import Settings


@dataclass(frozen=True, slots=True)
class ControllerStarted(Event):
    """From here the view is stale until a ViewSynced."""

    history_kind = "controller"

    build: str
    settings: Settings

    def describe(self) -> str:
        return f"Capstan {self.build} started{' as a dry run' if self.settings.dry_run else ''}"


@dataclass(frozen=True, slots=True)
class ControllerStopped(Event):
    history_kind = "controller"

    def describe(self) -> str:
        return "Capstan stopped"


@dataclass(frozen=True, slots=True)
class ViewSynced(Event):
    """Every watch is current, and the facts before this event are complete."""

    history_kind = "controller"

    def describe(self) -> str:
        return "The view of the cluster is current"


@dataclass(frozen=True, slots=True)
class ViewLost(Event):
    history_kind = "controller"
    LEASE: ClassVar[str] = "Lease"
    """The source while a replica only watches, because another leads."""

    source: str
    error: str

    def describe(self) -> str:
        if self.source == self.LEASE:
            return "Waiting for the Lease, so nothing is written"
        return f"The view of {self.source} is stale, so nothing is written: {self.error}"


@dataclass(frozen=True, slots=True)
class StillWatching(Event):
    """Logged now and then while an idle timer runs, so that a crash shows when watching ended."""

    history_kind = "observed"

    def describe(self) -> str:
        return "Still watching"


@dataclass(frozen=True, slots=True)
class ClockJumped(Event):
    """The log's time has skipped ahead. What it skipped counts towards no deadline."""

    history_kind = "controller"

    seconds: float

    def describe(self) -> str:
        return f"The clock jumped ahead by {self.seconds:.0f} s"


class Scope(StrEnum):
    """Judging every node costs far more than placing pending pods, so it is done less often."""

    GROWTH = "growth"
    ALL = "all"
    SEARCH = "search"
    """For cheaper nodes. It costs the most, and gives way to the other two."""


@dataclass(frozen=True, slots=True)
class PassPlanned(Event):
    """The planner saw the log up to `position`, at `now`, and made the next `decisions` events."""

    history_kind = "observed"

    position: int
    now: AwareDatetime
    scope: Scope
    decisions: int
    cursor: int = 0
    """Where it began, when a scan or a search takes more than one pass."""
    scanned: AwareDatetime | None = None
    """When the previous scan of all nodes began, if this process has made one."""

    def describe(self) -> str:
        return f"A planning pass made {self.decisions} decisions"


@dataclass(frozen=True, slots=True)
class EventsDropped(Event):
    """Retention dropped the oldest events of each class, up to these sequence numbers."""

    history_kind = "controller"

    observations: int
    observations_through: int
    decisions: int
    decisions_through: int

    def describe(self) -> str:
        return f"Retention dropped {self.observations} observations and {self.decisions} decisions"
