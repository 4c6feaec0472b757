"""Why a node waits for a replacement, or a replacement is undone."""

from controller.model.prose import counted
from controller.model.reason import Reason


class InReplacement(Reason):
    decision: int

    def explain(self) -> str:
        return f"it is one of the old or new nodes of replacement #{self.decision}"


class LaunchFellShort(Reason):
    group: str
    wanted: int
    usable: int

    def explain(self) -> str:
        return f"{self.group} has delivered {self.usable} of {counted(self.wanted, 'new node')}"
