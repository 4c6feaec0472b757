"""A change that first adds nodes and then removes others.

Its launches and removals are logged as any others are. These events tie them together.
"""

from dataclasses import dataclass

from controller.model.event import Decision, Sequel
from controller.model.events.removal import RemovalDecided, Victim
from controller.model.facts.groups import group_subject
from controller.model.prose import listed
from controller.model.reason import Reason


@dataclass(frozen=True, slots=True)
class ReplacementDecided(Decision):
    """The intent to remove nodes once the scale-ups that are logged next have delivered."""

    history_kind = "removal"

    motive: Reason
    groups: tuple[str, ...]
    """Those that are scaled up."""
    removals: tuple[RemovalDecided, ...]
    """As planned. Each is checked again and logged by itself before anything is removed."""

    @property
    def victims(self) -> list[Victim]:
        return [victim for removal in self.removals for victim in removal.victims]

    @property
    def dry_run(self) -> bool:
        return any(removal.dry_run for removal in self.removals)

    def subjects(self) -> tuple[str, ...]:
        removed = (subject for removal in self.removals for subject in removal.subjects())
        return tuple(dict.fromkeys((*map(group_subject, self.groups), *removed)))

    def describe(self) -> str:
        verb = "Would replace" if self.dry_run else "Replace"
        victims = listed([victim.name for victim in self.victims])
        return f"{verb} {victims} with new nodes in {listed(self.groups)}: {self.motive.explain()}"


@dataclass(frozen=True, slots=True)
class ReplacementUndone(Sequel, Decision):
    """Nothing is removed. What was launched for it goes as any unneeded capacity does."""

    history_kind = "removal"

    nodes: tuple[str, ...]
    """Those that were to be replaced."""
    reason: Reason

    def describe(self) -> str:
        return f"Not replacing {listed(self.nodes)} after all: {self.reason.explain()}"
