"""The life of a promise: from replicas raised to nodes usable, or to its deadline."""

from dataclasses import dataclass

from pydantic import AwareDatetime

from controller.model.event import Decision, Sequel
from controller.model.facts.groups import group_subject
from controller.model.prose import counted, moment
from controller.model.reason import Reason


@dataclass(frozen=True, slots=True)
class CapacityAdopted(Decision):
    """Capacity is on its way that no promise accounts for, so it becomes one.

    It comes of a rollout, a repair, someone else's scale-up, or one of ours whose log is lost.
    """

    history_kind = "promise"

    group: str
    machines: tuple[str, ...]
    vacancies: int
    deadline: AwareDatetime

    def describe(self) -> str:
        nodes = counted(len(self.machines) + self.vacancies, "node")
        return f"Counting on {nodes} already on the way in {self.group}"


@dataclass(frozen=True, slots=True)
class PromiseUpdate(Sequel, Decision):
    history_kind = "promise"
    group: str


@dataclass(frozen=True, slots=True)
class MachineAwaited(PromiseUpdate):
    history_kind = "step"
    machine: str

    def describe(self) -> str:
        return f"Machine {self.machine} is starting for #{self.decision}"


@dataclass(frozen=True, slots=True)
class NodeArrived(PromiseUpdate):
    machine: str
    """Empty in a MachinePool without Machines."""
    node: str

    def subjects(self) -> tuple[str, ...]:
        machines = (f"machine/{self.machine}",) if self.machine else ()
        return (group_subject(self.group), f"node/{self.node}", *machines)

    def describe(self) -> str:
        return f"Node {self.node} is usable, as #{self.decision} promised"


@dataclass(frozen=True, slots=True)
class NodeDidNotHelp(PromiseUpdate):
    node: str
    shape: str
    workload: str
    cause: Reason

    def describe(self) -> str:
        pods = self.workload or "the pod it was added for"
        return f"Node {self.node} does not help {pods}: {self.cause.explain()}"


@dataclass(frozen=True, slots=True)
class PromiseReduced(PromiseUpdate):
    vacancies: int
    reason: Reason

    def describe(self) -> str:
        nodes = counted(self.vacancies, "node")
        return f"No longer expecting {nodes} of #{self.decision}: {self.reason.explain()}"


@dataclass(frozen=True, slots=True)
class PromiseHeld(PromiseUpdate):
    reason: Reason

    def describe(self) -> str:
        return f"The clock of #{self.decision} stops: {self.reason.explain()}"


@dataclass(frozen=True, slots=True)
class PromiseResumed(PromiseUpdate):
    deadline: AwareDatetime

    def describe(self) -> str:
        return f"The clock of #{self.decision} runs again, until {moment(self.deadline)}"


@dataclass(frozen=True, slots=True)
class PromiseBroken(PromiseUpdate):
    """Its pods are demand again, and what is left of it may be taken back."""

    cause: Reason
    machines: tuple[str, ...]
    backs_off: bool

    def describe(self) -> str:
        return f"{self.group} did not deliver #{self.decision}: {self.cause.explain()}"
