"""Why nodes are wanted, and why a pending pod does not count as demand."""

from pydantic import AwareDatetime

from controller.model.prose import moment
from controller.model.reason import Reason


class NoRoomForPods(Reason):
    def explain(self) -> str:
        return "no free or promised node has room"


class BelowMinimum(Reason):
    minimum: int

    def explain(self) -> str:
        return f"it is below its minimum size of {self.minimum}"


class Gated(Reason):
    def explain(self) -> str:
        return "a scheduling gate holds the pod"

    def remedy(self) -> str:
        return "Have the gate's controller remove it."


class Nominated(Reason):
    node: str

    def explain(self) -> str:
        return f"the scheduler is making room on node {self.node}"


class Expendable(Reason):
    priority: int
    cutoff: int

    def explain(self) -> str:
        return f"priority {self.priority} is below the cutoff of {self.cutoff}"

    def remedy(self) -> str:
        return "Raise the pod's priority, or lower --expendable-pods-priority-cutoff."


class PodTooYoung(Reason):
    until: AwareDatetime

    def explain(self) -> str:
        return f"the scale-up delay runs until {moment(self.until)}"

    def remedy(self) -> str:
        return "Shorten --new-pod-scale-up-delay or the pod's pod-scale-up-delay annotation."


class BoundToItsNode(Reason):
    def explain(self) -> str:
        return "a DaemonSet's pod can run only on the node it was made for"


class OtherScheduler(Reason):
    scheduler: str

    def explain(self) -> str:
        return f"scheduler {self.scheduler!r} is not among --allowed-scheduler-names"

    def remedy(self) -> str:
        return "Add it to that flag."


class PoolWasEdited(Reason):
    def explain(self) -> str:
        return "pods fit no group and only a new node can show what the edited pool offers now"
