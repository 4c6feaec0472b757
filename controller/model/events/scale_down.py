"""What the planner concludes about a node, up to the moment at which it is chosen for removal."""

from dataclasses import dataclass

from pydantic import AwareDatetime

from controller.model.event import Decision
from controller.model.prose import counted, listed, moment
from controller.model.reason import Reason


@dataclass(frozen=True, slots=True)
class Relocation:
    """Where a pod would find room. The scheduler is free to choose another node."""

    pod: str
    node: str


@dataclass(frozen=True, slots=True)
class NodeJudged(Decision):
    history_kind = "node"
    node: str
    group: str
    """Empty for a node that is in no group."""


@dataclass(frozen=True, slots=True)
class NodeKept(NodeJudged):
    """The node is needed, or is no candidate. If it had an idle timer, this ends it."""

    reason: Reason

    def describe(self) -> str:
        return f"Node {self.node} stays: {self.reason.explain()}"


@dataclass(frozen=True, slots=True)
class NodeUnneeded(NodeJudged):
    """Starts the node's idle timer. It is logged again whenever `removable_at` moves."""

    since: AwareDatetime
    """Moved forward by any time in which the cluster was not observed."""
    removable_at: AwareDatetime
    ready: bool
    utilization: float
    relocations: tuple[Relocation, ...]

    def describe(self) -> str:
        targets = listed(list(dict.fromkeys(move.node for move in self.relocations)))
        pods = f"its {counted(len(self.relocations), 'pod')} would fit on {targets}"
        return (
            f"Node {self.node} is {'unneeded' if self.ready else 'unready and unneeded'} "
            f"since {moment(self.since)} and may go at {moment(self.removable_at)}: "
            f"{pods if self.relocations else 'it has no pod to move'}"
        )


@dataclass(frozen=True, slots=True)
class RemovalDeferred(NodeJudged):
    """The node has been unneeded for long enough, and keeps that credit while it waits."""

    reason: Reason

    def describe(self) -> str:
        return f"Node {self.node} is unneeded but waits: {self.reason.explain()}"


@dataclass(frozen=True, slots=True)
class TakeBackDeferred(Decision):
    """What is left of a failed scale-up stays in the group for now."""

    history_kind = "node"

    group: str
    machines: tuple[str, ...]
    vacancies: int
    reason: Reason

    def describe(self) -> str:
        unfilled = counted(len(self.machines) + self.vacancies, "unfilled replica")
        return f"{self.group} keeps {unfilled}: {self.reason.explain()}"
