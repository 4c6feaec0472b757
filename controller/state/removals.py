"""The part of the ledger that follows removals, and the chores that tidy up around them."""

from dataclasses import dataclass, field

from pydantic import AwareDatetime

from controller.model.events.removal import RemovalDecided, Step, Victim
from controller.model.events.traces import (
    GroupLeftoversFound,
    NodeLeftoversFound,
    SoftTaintsDecided,
)
from controller.model.reason import Reason
from controller.model.reasons.removal import WrongMachineWent


@dataclass(frozen=True, slots=True)
class Wait:
    """What a victim's deletion was last said to wait for."""

    gist: tuple[str, ...]
    since: AwareDatetime
    stuck: bool = False


@dataclass(slots=True)
class Removal:
    """From its intent until its last Machine is gone, or until it is undone."""

    id: int
    intent: RemovalDecided
    victims: list[Victim]
    """Those of the intent that are neither spared nor gone."""
    replicas: int
    """What the group must have for the decrement to be made. Only our own writes change it."""
    step: Step | None
    """The step to take next. None once Cluster API has taken over, and in a dry run."""
    since: AwareDatetime
    """When the last step was taken."""
    cluster: str = ""
    available: tuple[str, ...] = ()
    """The victims that were available at the decision."""
    updating: tuple[str, ...] = ()
    """Those that were being updated in place."""
    unready: tuple[str, ...] = ()
    """The victims' nodes that were not ready."""
    mixed_shapes: tuple[str, ...] = ()
    """Of the pods that leave a node together with pods of another shape."""
    claimed: AwareDatetime | None = None
    """Set while it alone may write to the group."""
    peers: tuple[str, ...] = ()
    """Unused. Checkpoints of format 1 have it."""
    lowered: bool = False
    failure: Reason | None = None
    stuck: bool = False
    waits: dict[str, Wait] = field(default_factory=dict)
    """By Machine."""

    @property
    def group(self) -> str:
        return self.intent.group

    @property
    def owed(self) -> int:
        """By how much it has yet to lower replicas."""
        if self.lowered or self.intent.replace:
            return 0
        return len(self.victims) + self.intent.vacancies


@dataclass(slots=True)
class ShrinkRecord:
    """How one group's removals have ended. It goes when the group does."""

    succeeded: AwareDatetime | None = None
    failed: AwareDatetime | None = None
    failure: Reason | None = None
    failed_again: bool = False
    """The removal before the one that failed had failed too."""
    wrong_machine: WrongMachineWent | None = None
    """Unused. Checkpoints of format 1 have it."""

    @property
    def is_failing(self) -> bool:
        return bool(self.failed and not (self.succeeded and self.succeeded > self.failed))


@dataclass(frozen=True, slots=True)
class Spared:
    time: AwareDatetime
    reason: Reason


@dataclass(frozen=True, slots=True)
class Chore:
    id: int
    decided: AwareDatetime
    intent: SoftTaintsDecided | NodeLeftoversFound | GroupLeftoversFound


@dataclass(slots=True)
class Removals:
    under_way: dict[int, Removal] = field(default_factory=dict)
    """By decision, oldest first."""
    groups: dict[str, ShrinkRecord] = field(default_factory=dict)
    spared: dict[str, Spared] = field(default_factory=dict)
    """By Machine: the last time that it was chosen and then not removed."""
    stranded: dict[str, AwareDatetime] = field(default_factory=dict)
    """By shape: when such a pod last found no node during a removal that had planned one for it."""
    chores: dict[int, Chore] = field(default_factory=dict)
    tidied: AwareDatetime | None = None
    """When we last removed traces. The view may still show them for a while."""
    inherited: list[str] | None = None
    """The nodes with Cluster Autoscaler's taints at our start. None until the view is current."""

    def of(self, group: str) -> ShrinkRecord:
        """For reading. Only the fold adds records."""
        return self.groups.get(group) or ShrinkRecord()

    def in_group(self, group: str) -> list[Removal]:
        return [removal for removal in self.under_way.values() if removal.group == group]

    @property
    def is_soft_tainting(self) -> bool:
        return any(isinstance(chore.intent, SoftTaintsDecided) for chore in self.chores.values())

    def fenced_nodes(self, apart_from: int | None = None) -> set[str]:
        """The nodes whose fence a removal accounts for."""
        removals = (each for each in self.under_way.values() if each.id != apart_from)
        return {victim.node for removal in removals for victim in removal.victims}

    def writer(self, group: str) -> tuple[int, AwareDatetime] | None:
        """The decision that alone may write to the group now, and since when."""
        for removal in self.in_group(group):
            if removal.claimed:
                return removal.id, removal.claimed
        for chore in self.chores.values():
            if isinstance(chore.intent, GroupLeftoversFound) and chore.intent.group == group:
                return chore.id, chore.decided
        return None
