"""The life of a removal: its intent, each step of the protocol, and the deletion that follows."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from controller.model.event import Decision, Outcome, Sequel
from controller.model.facts.groups import group_subject
from controller.model.prose import counted, listed
from controller.model.reason import Reason


@dataclass(frozen=True, slots=True)
class Move:
    """A pod that has to leave a victim's node."""

    pod: str
    shape: str
    workload: str
    destination: str
    """The node on which it was found to fit; empty if it needs none."""


@dataclass(frozen=True, slots=True)
class Victim:
    machine: str
    uid: str
    node: str
    """Empty if the Machine has none."""
    motive: Reason
    moves: tuple[Move, ...] = ()

    @property
    def name(self) -> str:
        return f"node {self.node}" if self.node else f"Machine {self.machine}"


def _subjects(group: str, victims: tuple[Victim, ...]) -> tuple[str, ...]:
    found = [group_subject(group)]
    for victim in victims:
        found.append(f"machine/{victim.machine}")
        if victim.node:
            found.append(f"node/{victim.node}")
    return tuple(dict.fromkeys(found))


@dataclass(frozen=True, slots=True)
class RemovalDecided(Decision):
    """The intent to delete these Machines and to lower replicas by as many, plus `vacancies`."""

    history_kind = "removal"

    group: str
    group_uid: str
    replicas_before: int
    victims: tuple[Victim, ...]
    drain_by: Literal["cluster-api", "autoscaler"]
    dry_run: bool
    vacancies: int = 0
    """Slots that never got a Machine, and are taken back."""
    vacancy_motive: Reason | None = None
    replace: bool = False
    """Replicas stay as they are, so Cluster API makes new Machines for the victims."""

    @property
    def decrement(self) -> int:
        return 0 if self.replace else len(self.victims) + self.vacancies

    def subjects(self) -> tuple[str, ...]:
        moves = [move for victim in self.victims for move in victim.moves]
        pods = (f"pod/{move.pod}" for move in moves)
        workloads = dict.fromkeys(move.workload for move in moves if move.workload)
        return (*_subjects(self.group, self.victims), *pods, *workloads)

    def describe(self) -> str:
        parts = [f"{victim.name} ({victim.motive.explain()})" for victim in self.victims]
        if self.vacancies:
            motive = f" ({self.vacancy_motive.explain()})" if self.vacancy_motive else ""
            parts.append(counted(self.vacancies, "empty slot") + motive)
        if self.replace:
            verb = "Would replace" if self.dry_run else "Replace"
            return f"{verb} in {self.group}: {listed(parts)}"
        verb = "Would remove" if self.dry_run else "Remove"
        return f"{verb} from {self.group}: {listed(parts)}"


class Step(StrEnum):
    CHECK = "check"
    FENCE = "fence"
    INSPECT = "inspect"
    DRAIN = "drain"
    DELAY = "delay"
    CLAIM = "claim"
    STEADY = "steady"
    HOOK = "hook"
    DELETE = "delete"
    ACKNOWLEDGE = "acknowledge"
    LOWER_SETS = "lower-sets"
    MARK = "mark"
    LOWER_GROUP = "lower-group"
    SETTLE = "settle"
    CONFIRM = "confirm"
    RELEASE = "release"


_DONE = {
    Step.CHECK: "Nothing is paused, and we have the permissions",
    Step.FENCE: "New pods are kept away",
    Step.INSPECT: "A live look found nothing that must stay",
    Step.DRAIN: "The pods are evicted",
    Step.DELAY: "No annotation delays the deletion any longer",
    Step.CLAIM: "No other decision writes to the group now",
    Step.STEADY: "The group's sets stand still",
    Step.HOOK: "Our hooks hold the deletion",
    Step.DELETE: "The deletion is requested",
    Step.ACKNOWLEDGE: "Cluster API has seen the deletion",
    Step.LOWER_SETS: "The owning sets are ready for the decrement",
    Step.MARK: "The provider knows which Machines to take",
    Step.LOWER_GROUP: "The group's replicas are lowered",
    Step.SETTLE: "The owning sets have acted on the lower replicas",
    Step.CONFIRM: "Cluster API has seen the pool's lower replicas",
    Step.RELEASE: "The group is released, and Cluster API does the rest",
}


@dataclass(frozen=True, slots=True)
class RemovalOutcome(Outcome):
    history_kind = "removal"
    group: str


@dataclass(frozen=True, slots=True)
class RemovalStepTaken(RemovalOutcome):
    history_kind = "step"
    step: Step
    next_step: Step | None
    """None after the last. From then on the planner follows the deletions."""

    def describe(self) -> str:
        return f"Removal #{self.decision}, {self.step}: {_DONE[self.step]}"


@dataclass(frozen=True, slots=True)
class VictimSpared(RemovalOutcome):
    """The removal goes on without this Machine, and lowers no replicas for it."""

    machine: str
    node: str
    reason: Reason

    def describe(self) -> str:
        return f"Not removing Machine {self.machine} after all: {self.reason.explain()}"


@dataclass(frozen=True, slots=True)
class RemovalHalted(RemovalOutcome):
    """It cannot go on from `step`, so all that is left to do is to undo it."""

    step: Step
    reason: Reason

    def describe(self) -> str:
        return f"Undoing removal #{self.decision} at step {self.step}: {self.reason.explain()}"


@dataclass(frozen=True, slots=True)
class RemovalStuck(RemovalOutcome):
    """A warning: our traces are overdue, and cannot be removed yet. We keep trying."""

    reason: Reason

    def describe(self) -> str:
        return f"#{self.decision} is stuck and still holds {self.group}: {self.reason.explain()}"


@dataclass(frozen=True, slots=True)
class RemovalAbandoned(RemovalOutcome):
    """The end of a halted removal. Our traces are gone."""

    reason: Reason
    victims: tuple[Victim, ...]
    deleted: tuple[str, ...]
    """Machines whose deletion had begun, and cannot be recalled."""

    def subjects(self) -> tuple[str, ...]:
        return _subjects(self.group, self.victims)

    def describe(self) -> str:
        lost = f"; the deletion of {listed(self.deleted)} goes on" if self.deleted else ""
        return f"Gave up removal #{self.decision} from {self.group}: {self.reason.explain()}{lost}"


@dataclass(frozen=True, slots=True)
class RemovalLapsed(Sequel, Decision):
    """A dry run stops pretending that it has removed these Machines."""

    history_kind = "removal"

    group: str

    def describe(self) -> str:
        return f"Removal #{self.decision} was a dry run, so its nodes are judged afresh"


@dataclass(frozen=True, slots=True)
class DeletionUpdate(Sequel, Decision):
    history_kind = "removal"
    group: str
    machine: str
    node: str


@dataclass(frozen=True, slots=True)
class DeletionProgressed(DeletionUpdate):
    history_kind = "step"
    waiting_for: Reason

    def describe(self) -> str:
        return f"Machine {self.machine} is being deleted: {self.waiting_for.explain()}"


@dataclass(frozen=True, slots=True)
class DeletionStuck(DeletionUpdate):
    """A warning, given once for each thing that a deletion waits for too long."""

    waiting_for: Reason
    seconds: int

    def describe(self) -> str:
        return (
            f"The deletion of Machine {self.machine} has been stuck for "
            f"{counted(self.seconds // 60, 'minute')}: {self.waiting_for.explain()}"
        )


@dataclass(frozen=True, slots=True)
class MachineRemoved(DeletionUpdate):
    """The very Machine that was chosen is gone. The last of these ends the removal."""

    motive: Reason
    moved_pods: int

    def describe(self) -> str:
        node = f", with node {self.node}," if self.node else ""
        return f"Machine {self.machine}{node} is gone, as #{self.decision} intended"
