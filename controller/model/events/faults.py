"""What Capstan does about an error of its own."""

from dataclasses import dataclass
from typing import Literal

from controller.model.event import Event
from controller.model.reasons.faults import InternalError

Culprit = Literal["pod", "shape", "node", "group", "cluster"]


@dataclass(frozen=True, slots=True)
class SetAside(Event):
    """An object made Capstan raise an error, and is left alone for a while. The others go on.

    It is no decision: replay reads it, and plans around the object as the controller did.
    """

    history_kind = "controller"
    kind: Culprit
    key: str
    """Empty for the whole cluster, which is set aside only if no single object is to blame."""
    reason: InternalError
    ignored: bool = False
    """The planner may not even count the room that the group or node offers."""
    intent: int | None = None
    """The decision whose actor raised the error. It is given up."""
    unfolded: str = ""
    """If the fold raised the error: the type of the event that it was folding."""

    def subjects(self) -> tuple[str, ...]:
        return (f"{self.kind}/{self.key}",) if self.kind in ("pod", "node", "group") else ()

    def describe(self) -> str:
        names = {"shape": f"the pending pods of shape {self.key}", "cluster": "the whole cluster"}
        what = names.get(self.kind, f"{self.kind} {self.key}")
        given_up = f", and gave up #{self.intent}" if self.intent else ""
        return f"Set {what} aside{given_up}: {self.reason.explain()}"
