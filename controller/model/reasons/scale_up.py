"""Why a pending pod that counts as demand gets no new node, or gets one unexpectedly."""

from controller.model.reason import Reason
from controller.model.reasons.limits import ForGroup


class RoomBeingFreed(Reason):
    node: str

    def explain(self) -> str:
        return f"it fits on node {self.node} once the pods that are terminating have stopped"


class AwaitsRetry(Reason):
    group: str

    def explain(self) -> str:
        return (
            f"its spread or affinity needs other pods to run in {self.group} first, "
            "whose last scale-up failed"
        )

    def remedy(self) -> str:
        return "Wait for that group's new node, or repair the group."


class WillPreempt(Reason):
    node: str

    def explain(self) -> str:
        return (
            f"it can preempt expendable pods on node {self.node}, "
            "once the nodes that are leaving no longer count for its spread"
        )


class WaitingForVolume(Reason):
    node: str
    claim: str

    def explain(self) -> str:
        return (
            f"the scheduler holds room on node {self.node} "
            f"while a volume is made for claim {self.claim}"
        )

    def remedy(self) -> str:
        return "If this lasts, see the claim's Events."


class NoRoomForCompanion(Reason):
    pod: str
    companion: str

    def explain(self) -> str:
        return (
            f"pod {self.companion} must run beside pod {self.pod}, "
            "and could not if that got a node of this group"
        )


class SchedulerDisagrees(Reason):
    node: str
    message: str

    def explain(self) -> str:
        return (
            f"the pod seems to fit on node {self.node}, yet the scheduler keeps saying "
            f"{self.message!r}, and one new node will show whether that helps"
        )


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


class FitsExistingNode(Reason):
    node: str
    scheduler_message: str

    def explain(self) -> str:
        return f"there is room on node {self.node}"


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


class RejectedByExpander(Reason):
    decision: int

    def explain(self) -> str:
        return f"the gRPC expander did not choose it in #{self.decision}"
