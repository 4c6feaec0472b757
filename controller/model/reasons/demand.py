"""Why a pending pod does, or does not, lead to a new node."""

from dataclasses import dataclass

from pydantic import AwareDatetime

from controller.model.prose import moment
from controller.model.reason import Reason
from controller.model.reasons.groups import ForGroup


@dataclass(frozen=True, slots=True)
class NoRoomForPods(Reason):
    def explain(self) -> str:
        return "no free or promised node has room"


@dataclass(frozen=True, slots=True)
class BelowMinimum(Reason):
    minimum: int

    def explain(self) -> str:
        return f"it is below its minimum size of {self.minimum}"


@dataclass(frozen=True, slots=True)
class SchedulerDisagrees(Reason):
    node: str
    message: str

    def explain(self) -> str:
        return (
            f"the pod seems to fit on node {self.node}, yet the scheduler keeps saying "
            f"{self.message!r}, and one new node will show whether that helps"
        )


@dataclass(frozen=True, slots=True)
class ProbeSpent(Reason):
    probe: int
    message: str

    def explain(self) -> str:
        return (
            f"the scheduler still says {self.message!r}, "
            f"and the node that decision #{self.probe} added as a probe did not help"
        )

    def remedy(self) -> str:
        return "Act on the scheduler's message: it applies a rule that Capstan does not know."


@dataclass(frozen=True, slots=True)
class FitsExistingNode(Reason):
    node: str
    scheduler_message: str

    def explain(self) -> str:
        return f"there is room on node {self.node}"


@dataclass(frozen=True, slots=True)
class NoGroupCanHelp(Reason):
    groups: tuple[ForGroup, ...]

    def explain(self) -> str:
        if not self.groups:
            return "there is no node group"
        shown = "; ".join(group.explain() for group in self.groups[:3])
        more = f"; and {len(self.groups) - 3} more" if len(self.groups) > 3 else ""
        return f"no group can help ({shown}{more})"

    def remedy(self) -> str:
        return "" if self.groups else "Give a group the min-size and max-size annotations."

    def gist(self) -> tuple[str, ...]:
        # A checkpoint holds this for every pending pod, so it must not grow with the groups.
        distinct = dict.fromkeys(group.gist() for group in self.groups)
        return (self.code, *(code for gist in distinct for code in gist))


@dataclass(frozen=True, slots=True)
class Gated(Reason):
    def explain(self) -> str:
        return "a scheduling gate holds the pod"

    def remedy(self) -> str:
        return "Have the gate's controller remove it."


@dataclass(frozen=True, slots=True)
class Nominated(Reason):
    node: str

    def explain(self) -> str:
        return f"the scheduler is making room on node {self.node}"


@dataclass(frozen=True, slots=True)
class Expendable(Reason):
    priority: int
    cutoff: int

    def explain(self) -> str:
        return f"priority {self.priority} is below the cutoff of {self.cutoff}"

    def remedy(self) -> str:
        return "Raise the pod's priority, or lower --expendable-pods-priority-cutoff."


@dataclass(frozen=True, slots=True)
class PodTooYoung(Reason):
    until: AwareDatetime

    def explain(self) -> str:
        return f"the scale-up delay runs until {moment(self.until)}"

    def remedy(self) -> str:
        return "Shorten --new-pod-scale-up-delay or the pod's pod-scale-up-delay annotation."


@dataclass(frozen=True, slots=True)
class BoundToItsNode(Reason):
    def explain(self) -> str:
        return "a DaemonSet's pod can run only on the node it was made for"


@dataclass(frozen=True, slots=True)
class OtherScheduler(Reason):
    scheduler: str

    def explain(self) -> str:
        return f"scheduler {self.scheduler!r} is not among --allowed-scheduler-names"

    def remedy(self) -> str:
        return "Add it to that flag."


@dataclass(frozen=True, slots=True)
class LostToExpander(Reason):
    expander: str
    winner: str
    score: str
    winning_score: str

    def explain(self) -> str:
        if self.expander == "random":
            return f"the lot fell on {self.winner}"
        return (
            f"the {self.expander} expander preferred {self.winner}, "
            f"with {self.winning_score} against {self.score}"
        )


@dataclass(frozen=True, slots=True)
class PoolWasEdited(Reason):
    def explain(self) -> str:
        return "pods fit no group and only a new node can show what the edited pool offers now"
