"""Why a Machine is removed."""

from dataclasses import dataclass
from datetime import timedelta

from controller.model.durations import format_duration
from controller.model.reason import Reason


@dataclass(frozen=True, slots=True)
class NodeLongUnneeded(Reason):
    seconds: int
    utilization: float

    def explain(self) -> str:
        duration = format_duration(timedelta(seconds=self.seconds))
        return f"unneeded for {duration}, at a utilization of {self.utilization:.0%}"


@dataclass(frozen=True, slots=True)
class NodeLongUnready(Reason):
    seconds: int

    def explain(self) -> str:
        return f"unready and unneeded for {format_duration(timedelta(seconds=self.seconds))}"


@dataclass(frozen=True, slots=True)
class NeverBecameNode(Reason):
    promise: int
    cause: Reason

    def explain(self) -> str:
        return f"left over from #{self.promise}, since {self.cause.explain()}"
