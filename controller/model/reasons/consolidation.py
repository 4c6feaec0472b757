"""Why consolidation replaces nodes, and why it leaves one alone."""

from dataclasses import dataclass

from pydantic import AwareDatetime

from controller.model.money import Money, basis, figure
from controller.model.prose import counted, moment
from controller.model.reason import Reason


@dataclass(frozen=True, slots=True)
class Bill:
    """What a replacement changes."""

    old_nodes: int
    before: Money
    new_nodes: int
    after: Money
    evictions: int
    assumed: bool
    """No group has a price, and the amounts go by the nodes' sizes."""

    def __str__(self) -> str:
        old = f"{counted(self.old_nodes, 'node')} at {figure(self.before)} an hour"
        new = f"{counted(self.new_nodes, 'new node')} at {figure(self.after)}"
        return (
            f"{new if self.new_nodes else 'room on other nodes'} in place of {old}"
            f"{basis(self.assumed)}, for {counted(self.evictions, 'eviction')}"
        )


class CostsLess(Reason):
    bill: Bill

    def explain(self) -> str:
        return f"it saves {figure(self.bill.before - self.bill.after)} an hour to use {self.bill}"


class BackToPreferred(Reason):
    group: str
    priority: int
    bill: Bill

    def explain(self) -> str:
        return f"{self.group} is preferred, with priority {self.priority}: {self.bill}"


class ProbesStock(Reason):
    group: str
    wanted_for: Reason

    def explain(self) -> str:
        return (
            f"{self.group} failed when it was last asked, and one node will show whether it "
            f"delivers again. If so, {self.wanted_for.explain()}"
        )


class WouldBeReplaced(Reason):
    motive: Reason
    blocker: Reason | None = None

    def explain(self) -> str:
        but = f", but {self.blocker.explain()}" if self.blocker else ""
        return f"{self.motive.explain()}{but}"

    def remedy(self) -> str:
        return self.blocker.remedy() if self.blocker else ""


class NothingCheaper(Reason):
    best: Bill | None = None

    def explain(self) -> str:
        if self.best is None:
            return "no other nodes were found on which the scheduler would place all its pods"
        return f"the cheapest alternative that was found saves nothing: {self.best}"


class SavesTooLittle(Reason):
    bill: Bill
    needed: Money
    assumed: bool

    def explain(self) -> str:
        return (
            f"it would save {figure(self.bill.before - self.bill.after)} an hour to use "
            f"{self.bill}, and the evictions, the overlap and the margin call for "
            f"{figure(self.needed)}"
        )


class ConsolidationOff(Reason):
    def explain(self) -> str:
        return "consolidation is off for its group"

    def remedy(self) -> str:
        return "Set --consolidate, or the group's option."


class PodsChangedLately(Reason):
    until: AwareDatetime

    def explain(self) -> str:
        return f"its pods have changed, so it is left alone until {moment(self.until)}"

    def remedy(self) -> str:
        return "Lower --consolidation-cooldown, or the group's option."


class ScalingIn(Reason):
    controller: str

    def explain(self) -> str:
        return f"{self.controller} is about to delete pods"


class DoNotDisrupt(Reason):
    until: AwareDatetime | None = None

    def explain(self) -> str:
        until = f" until {moment(self.until)}" if self.until else ""
        return f"karpenter.sh/do-not-disrupt protects it{until}"

    def remedy(self) -> str:
        return "" if self.until else "Remove that annotation."


class OutsideWindows(Reason):
    opens: AwareDatetime | None

    def explain(self) -> str:
        opens = f"; the next opens at {moment(self.opens)}" if self.opens else ""
        return f"no consolidation window is open for long enough{opens}"

    def remedy(self) -> str:
        return "Add a --consolidation-window."


class TooManyDisrupted(Reason):
    nodes: int
    allowed: int

    def explain(self) -> str:
        return (
            f"--consolidation-budget allows {counted(self.allowed, 'disrupted node')}, "
            f"and the cluster has {self.nodes} draining or unready"
        )

    def remedy(self) -> str:
        return "Raise --consolidation-budget."


class EvictionsSpent(Reason):
    wanted: int
    spent: int
    limit: int

    def explain(self) -> str:
        return (
            f"--max-evictions-per-hour allows {self.limit}, of which {self.spent} are spent, "
            f"and this needs {self.wanted}"
        )

    def remedy(self) -> str:
        return "Raise --max-evictions-per-hour."


class AnotherReplacement(Reason):
    decision: int

    def explain(self) -> str:
        return f"replacement #{self.decision} is under way"

    def remedy(self) -> str:
        return "Raise --max-drain-parallelism to run several at once."


class UnplannedNodesComing(Reason):
    group: str

    def explain(self) -> str:
        return f"nodes are on their way in {self.group}, and their room may change the plan"


class ReplacementsWentWrong(Reason):
    count: int

    def explain(self) -> str:
        return (
            f"{counted(self.count, 'replacement')} failed or left a pod pending, "
            "so the next waits until a workload or a price changes"
        )


class BoughtInVain(Reason):
    until: AwareDatetime

    def explain(self) -> str:
        return f"replacements have bought nodes in vain, so none begins before {moment(self.until)}"


class ZoneNeedsRoom(Reason):
    zone: str

    def explain(self) -> str:
        return f"zone {self.zone} would be left with too little room for its share of the pods"


class LowerPriority(Reason):
    def explain(self) -> str:
        return "the priority expander prefers the group that the pods are in"
