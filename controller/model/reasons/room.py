"""Reasons that come from what the scheduler will do next."""

from dataclasses import dataclass

from controller.model.reason import Reason


@dataclass(frozen=True, slots=True)
class RoomBeingFreed(Reason):
    node: str

    def explain(self) -> str:
        return f"it fits on node {self.node} once the pods that are terminating have stopped"


@dataclass(frozen=True, slots=True)
class WillPreempt(Reason):
    node: str

    def explain(self) -> str:
        return (
            f"it can preempt expendable pods on node {self.node}, "
            "once the nodes that are leaving no longer count for its spread"
        )


@dataclass(frozen=True, slots=True)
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


@dataclass(frozen=True, slots=True)
class NoRoomForCompanion(Reason):
    pod: str
    companion: str

    def explain(self) -> str:
        return (
            f"pod {self.companion} must run beside pod {self.pod}, "
            "and could not if that got a node of this group"
        )
