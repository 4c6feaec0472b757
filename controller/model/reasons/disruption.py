"""Why a node stays, apart from what its pods forbid."""

from typing import Literal

from pydantic import AwareDatetime

from controller.model.prose import counted, listed, moment
from controller.model.reason import Reason


class InNoGroup(Reason):
    def explain(self) -> str:
        return "it belongs to no MachineDeployment, MachineSet or MachinePool of this cluster"


class ItsGroup(Reason):
    """Turns what is said of a group into a reason about one of its nodes."""

    group: str
    reason: Reason

    def explain(self) -> str:
        return f"{self.group} may not shrink: {self.reason.explain()}"

    def remedy(self) -> str:
        return self.reason.remedy()


class TurnedOff(Reason):
    flag: str

    def explain(self) -> str:
        return f"--{self.flag} is false"

    def remedy(self) -> str:
        return f"Set --{self.flag}=true."


class HeldDuringRollout(Reason):
    def explain(self) -> str:
        return "it is rolling out, and scale-down during a rollout is turned off"

    def remedy(self) -> str:
        return (
            "Let the rollout finish, or change --scale-down-during-rollout or the group's option."
        )


class PoolWithoutMachines(Reason):
    def explain(self) -> str:
        return "it has no Machines, so its provider would pick the victim and nobody would drain it"

    def remedy(self) -> str:
        return "Use a provider that supports MachinePool Machines, or a MachineDeployment."


class ObjectUnreadable(Reason):
    key: str
    problem: str

    def explain(self) -> str:
        return f"{self.key} cannot be read: {self.problem}"

    def remedy(self) -> str:
        return "Correct or delete that object."


class OnItsWayOut(Reason):
    def explain(self) -> str:
        return "it is already being deleted"


class StillStarting(Reason):
    waiting_for: Reason

    def explain(self) -> str:
        return f"it counts as capacity on its way: {self.waiting_for.explain()}"


class IdentityInDoubt(Reason):
    machine: str

    def explain(self) -> str:
        return f"it is not certain that Machine {self.machine} is the one behind this node"

    def remedy(self) -> str:
        return "Give each Node and its Machine a providerID that no other has."


class PausedObject(Reason):
    key: str

    def explain(self) -> str:
        return f"{self.key} is paused"

    def remedy(self) -> str:
        return "Lift the pause."


class OptedOut(Reason):
    def explain(self) -> str:
        return 'it is annotated scale-down-disabled: "true"'

    def remedy(self) -> str:
        return "Remove the annotation cluster-autoscaler.kubernetes.io/scale-down-disabled."


class NewInRollout(Reason):
    def explain(self) -> str:
        return "its group is rolling out, and new nodes are where the drained pods will land"


class NodeTooYoung(Reason):
    until: AwareDatetime

    def explain(self) -> str:
        return f"it is below the minimum node age until {moment(self.until)}"

    def remedy(self) -> str:
        return "Lower --scale-down-min-node-age, or the group's option."


class WellUsed(Reason):
    resource: str
    utilization: float
    threshold: float

    def explain(self) -> str:
        return (
            f"{self.utilization:.1%} of its {self.resource} is requested, "
            f"above the threshold of {self.threshold:.1%}"
        )

    def remedy(self) -> str:
        gpu = "" if self.resource in ("cpu", "memory") else "gpu-"
        return f"Raise --scale-down-{gpu}utilization-threshold, or the group's option."


class NoPlaceForPod(Reason):
    pod: str
    nodes: int
    """How many others stay."""
    example: str = ""
    """One of those that `cause`, the most common blocker, applies to."""
    cause: Reason | None = None

    def explain(self) -> str:
        if not self.nodes:
            return f"no other node would be left for pod {self.pod}"
        where = f"; on {self.example}, " if self.example else "; "
        why = f"{where}{self.cause.explain()}" if self.cause else ""
        return f"pod {self.pod} fits on none of {counted(self.nodes, 'remaining node')}{why}"

    def remedy(self) -> str:
        return self.cause.remedy() if self.cause else ""

    def gist(self) -> tuple[str, ...]:
        return (self.code,)


class RoomNeeded(Reason):
    pod: str
    source: str
    """The node that the pod is to leave; empty if it is pending."""

    def explain(self) -> str:
        whence = f"pod {self.pod} of node {self.source}" if self.source else f"pod {self.pod}"
        return f"its room is needed for {'' if self.source else 'the pending '}{whence}"


class DrainWouldStall(Reason):
    pod: str
    budget: str
    evicted: str

    def explain(self) -> str:
        return (
            f"its drain would never end: PodDisruptionBudget {self.budget} would hold pod "
            f"{self.pod} until {self.evicted} is replaced, and no replacement could run "
            "while this node is there"
        )

    def remedy(self) -> str:
        return "Loosen the budget, or give the pods' spread constraint nodeTaintsPolicy: Honor."


class MayBeStranded(Reason):
    pod: str

    def explain(self) -> str:
        return f"the scheduler may place the other pods so that no node is left for pod {self.pod}"


class MayBeCrowdedOut(Reason):
    pod: str
    until: AwareDatetime

    def explain(self) -> str:
        return (
            f"a recent removal left a pod like {self.pod} pending, so until {moment(self.until)} "
            "one other node must have room for all of this node's pods, and none has"
        )


class RecentlyFailed(Reason):
    until: AwareDatetime
    cause: Reason

    def explain(self) -> str:
        return (
            f"its removal is not tried again before {moment(self.until)}, "
            f"having been called off: {self.cause.explain()}"
        )

    def remedy(self) -> str:
        return self.cause.remedy() or "Lower --unremovable-node-recheck-timeout."


class AlreadyRehearsed(Reason):
    def explain(self) -> str:
        return "this is a dry run, which has already decided to remove it"

    def remedy(self) -> str:
        return "Run without --dry-run."


class EnoughUnneeded(Reason):
    nodes: int
    pods: int

    def explain(self) -> str:
        return (
            f"{counted(self.nodes, 'node')} with {counted(self.pods, 'pod')} are unneeded already, "
            "and it is judged when some of those have gone"
        )


class CoolingDown(Reason):
    after: Literal["add", "delete", "failure"]
    group: str
    until: AwareDatetime

    def explain(self) -> str:
        what = {"add": "a scale-up", "delete": "a removal", "failure": "a failed removal"}
        return (
            f"scale-down rests until {moment(self.until)}, after {what[self.after]} in {self.group}"
        )

    def remedy(self) -> str:
        return f"Lower --scale-down-delay-after-{self.after}."

    def gist(self) -> tuple[str, ...]:
        return (self.code, self.after)


class ParallelismReached(Reason):
    flag: str
    limit: int

    def explain(self) -> str:
        return f"--{self.flag} allows {counted(self.limit, 'node')} to be on the way out at once"

    def remedy(self) -> str:
        return f"Raise --{self.flag}."


class BudgetInUse(Reason):
    budget: str
    allowed: int
    wanted: int
    draining: tuple[str, ...]

    def explain(self) -> str:
        return (
            f"PodDisruptionBudget {self.budget} allows {counted(self.allowed, 'disruption')}, "
            f"and this drain needs {self.wanted} while that of {listed(self.draining)} is under way"
        )
