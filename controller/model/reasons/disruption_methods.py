"""The motives of the disruption methods: why a Machine is removed."""

from datetime import timedelta

from controller.model.durations import format_duration
from controller.model.reason import Reason


class NodeLongUnneeded(Reason):
    seconds: int
    utilization: float

    def explain(self) -> str:
        duration = format_duration(timedelta(seconds=self.seconds))
        return f"unneeded for {duration}, at a utilization of {self.utilization:.0%}"


class NodeLongUnready(Reason):
    node_failure = "unready"

    seconds: int

    def explain(self) -> str:
        return f"unready and unneeded for {format_duration(timedelta(seconds=self.seconds))}"


class NodeLongGone(Reason):
    node_failure = "gone"

    seconds: int
    in_the_way: bool = False
    """It goes early, because it holds a place below the maximum while pods wait."""

    def explain(self) -> str:
        gone = f"its Node has been gone for {format_duration(timedelta(seconds=self.seconds))}"
        return f"{gone}, and pods wait for its place" if self.in_the_way else gone


class NeverBecameNode(Reason):
    node_failure = "never started"

    promise: int
    cause: Reason

    def explain(self) -> str:
        return f"left over from #{self.promise}, since {self.cause.explain()}"
