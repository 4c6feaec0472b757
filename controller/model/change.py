"""What the planner proposes: to add nodes, to remove nodes, or to do one and then the other."""

from dataclasses import dataclass

from controller.model.event import Decision
from controller.model.events.removal import RemovalDecided
from controller.model.events.replacement import ReplacementDecided
from controller.model.events.scale_up import ScaleUpDecided
from controller.model.reason import Reason


@dataclass(frozen=True, slots=True)
class CapacityChange:
    """Each launch and each removal is about one group, and is the event that gets logged."""

    motive: Reason
    launches: tuple[ScaleUpDecided, ...] = ()
    removals: tuple[RemovalDecided, ...] = ()

    def decisions(self) -> list[Decision]:
        """What to log to make all of it at once."""
        return [*self.launches, *self.removals]

    def as_replacement(self) -> list[Decision]:
        """What to log to make it in turn. Each removal is logged when its time has come."""
        groups = tuple(launch.group for launch in self.launches)
        return [ReplacementDecided(self.motive, groups, self.removals), *self.launches]
