"""A change that first adds nodes and then removes others.

Its launches and removals are logged as any others are. These events tie them together.
"""

from dataclasses import dataclass

from controller.model.event import Decision, Sequel
from controller.model.events.removal import RemovalDecided, Victim
from controller.model.facts.groups import group_subject
from controller.model.money import Money, basis, figure
from controller.model.prose import counted, listed
from controller.model.reason import Reason


@dataclass(frozen=True, slots=True)
class ReplacementDecided(Decision):
    """The intent to remove nodes in turn, once any scale-ups that are logged next have delivered.

    One that removes nothing is a probe of a group that has failed before.
    """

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
        if not self.removals:
            return f"Probe {listed(self.groups)}: {self.motive.explain()}"
        victims = listed([victim.name for victim in self.victims])
        new = f"new nodes in {listed(self.groups)}" if self.groups else "room on other nodes"
        return f"{verb} {victims} with {new}: {self.motive.explain()}"


@dataclass(frozen=True, slots=True)
class ReplacementUndone(Sequel, Decision):
    """No further node is removed. What was launched for it goes as any unneeded capacity does."""

    history_kind = "removal"

    nodes: tuple[str, ...]
    """Those that were to be replaced, and stay."""
    reason: Reason

    def describe(self) -> str:
        what = f"Not replacing {listed(self.nodes)} after all" if self.nodes else "The probe failed"
        return f"{what}: {self.reason.explain()}"


@dataclass(frozen=True, slots=True)
class SavingsEstimated(Decision):
    """What consolidation could save in one part of the cluster, whether or not it is on."""

    history_kind = "estimate"

    part: int
    parts: int
    cost: Money
    """Of the part's nodes that have a price."""
    saving: Money
    evictions: int
    assumed: bool

    def describe(self) -> str:
        where = f" in part {self.part + 1} of {self.parts}" if self.parts > 1 else ""
        cost = f"{figure(self.cost)} an hour{where}{basis(self.assumed)}"
        if not self.saving:
            return f"Consolidation finds nothing to save of {cost}"
        evictions = counted(self.evictions, "eviction")
        return f"Consolidation could save {figure(self.saving)} of {cost}, for {evictions}"
