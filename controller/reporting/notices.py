"""Which Kubernetes Events tell of which events of the log."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum

from controller.model.event import Event
from controller.model.events import removal as events
from controller.model.events.promises import PromiseBroken
from controller.model.events.replacement import ReplacementDecided, ReplacementUndone
from controller.model.events.scale_up import (
    ReplicasWritten,
    ScaleUpAbandoned,
    ScaleUpDecided,
    ScaleUpDeclined,
)
from controller.model.events.traces import NodeLeftoversFound
from controller.model.facts.groups import Priorities
from controller.model.prose import counted
from controller.model.reason import Reason
from controller.model.reasons import scale_up
from controller.model.reasons.promises import TimedOut, WriteRejected
from controller.model.reasons.removal import EvictionFailed
from controller.state.view import View
from controller.status.demand import NEEDS_NO_NODE
from controller.status.groups import without_priority
from controller.status.problems import Effect, Problem
from controller.status.reason_codes import node_limit_in
from controller.telemetry.open_decisions import OpenDecision


class Target(Enum):
    """What a Kubernetes Event is put on."""

    POD = "Pod"
    NODE = "Node"
    GROUP = "group"
    STATUS = "status ConfigMap"
    PRIORITIES = "priority ConfigMap"
    PRICES = "price ConfigMap"


@dataclass(frozen=True, slots=True)
class EventKind:
    reason: str
    type: str
    target: Target
    when: str
    """For the manual."""


def _normal(reason: str, target: Target, when: str) -> EventKind:
    return EventKind(reason, "Normal", target, when)


def _warning(reason: str, target: Target, when: str) -> EventKind:
    return EventKind(reason, "Warning", target, when)


TRIGGERED = _normal("TriggeredScaleUp", Target.POD, "Replicas were raised for the pod.")
NOT_TRIGGERED = _normal("NotTriggerScaleUp", Target.POD, "The pod gets no node, for a new reason.")
POD_MOVES = _normal("ScaleDown", Target.POD, "The pod's node is about to be drained.")
POD_STAYS = _warning("ScaleDownFailed", Target.POD, "The pod could not be evicted.")
NODE_GOES = _normal("ScaleDown", Target.NODE, "The node is tainted for removal.")
NODE_STAYS = _warning("ScaleDownFailed", Target.NODE, "The node's removal was given up.")
NODE_STUCK = _warning("DeletionStuck", Target.NODE, "Its drain or deletion takes too long.")
REPLACING = _normal("Replacing", Target.NODE, "Consolidation sets out to replace the node.")
NOT_REPLACED = _warning("ReplacementUndone", Target.NODE, "It is not replaced after all.")
CLEANUP = _normal("ClusterAutoscalerCleanup", Target.NODE, "Leftover taints are being cleared.")
GROWN = _normal("ScaledUpGroup", Target.GROUP, "Replicas were raised.")
PROBING = _normal("ProbingStock", Target.GROUP, "After a failure, one node is asked for as a test.")
NOT_GROWN = _warning("FailedToScaleUpGroup", Target.GROUP, "The write of replicas was rejected.")
FAILED = _warning("ScaleUpFailed", Target.GROUP, "A new Machine failed.")
TIMED_OUT = _warning("ScaleUpTimedOut", Target.GROUP, "New nodes were not usable in time.")
SHRUNK = _normal("ScaleDown", Target.GROUP, "Replicas were lowered for a node with pods.")
SHRUNK_EMPTY = _normal("ScaleDownEmpty", Target.GROUP, "Replicas were lowered for an empty node.")
TAKEN_BACK = _normal("DeleteUnregistered", Target.GROUP, "A Machine that never started is deleted.")
NOT_TAKEN_BACK = _warning("DeleteUnregisteredFailed", Target.GROUP, "Such a Machine had to stay.")
NOT_REVERTED = _warning("FailedToRevertScaleUp", Target.GROUP, "Unfilled replicas had to stay.")
GROUP_HELD = _warning("RemovalStuck", Target.GROUP, "Capstan's pause or hooks are overdue.")
GROUP_STUCK = _warning("DeletionStuck", Target.GROUP, "A drain or deletion takes too long.")
BLOCKED = _warning("CannotScaleUp", Target.GROUP, "Something keeps the group from growing.")
KEPT = _warning("CannotScaleDown", Target.GROUP, "Something keeps the group from shrinking.")
LAST_CHOICE = _warning("ChosenLast", Target.GROUP, "The expander has no priority or price for it.")
MISTAKE = _warning("Misconfigured", Target.GROUP, "An annotation is ignored or contradicted.")
POD_MISTAKE = _warning("Misconfigured", Target.POD, "An annotation is ignored.")
NODE_MISTAKE = _warning("Misconfigured", Target.NODE, "An annotation cannot be read.")
OTHER_MISTAKE = _warning("Misconfigured", Target.STATUS, "An object is unread, or no group exists.")
LONG_WAIT = _warning("PendingTooLong", Target.POD, "It is the oldest of its workload to wait so.")
UNHEALTHY = _warning("ClusterUnhealthy", Target.STATUS, "Too many nodes are not ready.")
AT_TOTAL = _warning("MaxNodesTotalReached", Target.STATUS, "--max-nodes-total refuses a node.")
BAD_PRIORITIES = _warning(
    "PriorityConfigMapInvalid",
    Target.PRIORITIES,
    "It is missing, cannot be read, or matches no group.",
)
UNRANKED = _warning(
    "PriorityConfigMapNotMatchedGroup",
    Target.PRIORITIES,
    "A group that could help has no priority.",
)
NONE_RANKED = _warning(
    "PriorityConfigMapNoGroupMatched", Target.PRIORITIES, "No group that could help has a priority."
)
BAD_PRICES = _warning("PriceConfigMapInvalid", Target.PRICES, "It is missing, or has a mistake.")

EVENT_KINDS = tuple(value for value in list(globals().values()) if isinstance(value, EventKind))

_PROBLEM_KINDS = {
    Effect.CANNOT_GROW: (BLOCKED,),
    Effect.CANNOT_SHRINK: (KEPT,),
    Effect.CHOICE_CHANGED: (LAST_CHOICE, BAD_PRIORITIES, BAD_PRICES),
    Effect.MISCONFIGURED: (MISTAKE, NODE_MISTAKE, POD_MISTAKE, OTHER_MISTAKE),
    Effect.POD_WAITING: (LONG_WAIT,),
    Effect.CLUSTER_UNHEALTHY: (UNHEALTHY,),
}
_PROBLEM_TARGETS = {
    "group": Target.GROUP,
    "node": Target.NODE,
    "pod": Target.POD,
    "priorities": Target.PRIORITIES,
    "prices": Target.PRICES,
}


@dataclass(frozen=True, slots=True)
class Notice:
    """A Kubernetes Event that is to be written."""

    kind: EventKind
    key: str
    """Of the pod, node, group or ConfigMap."""
    message: str


def notices(event: Event, decision: OpenDecision | None, view: View) -> Iterator[Notice]:
    match event:
        # People alert on NotTriggerScaleUp, so it is only for pods that do want a node.
        case ScaleUpDeclined() if not isinstance(event.reason, NEEDS_NO_NODE):
            yield from _declined(event)
        case ScaleUpAbandoned(reason=WriteRejected()):
            yield Notice(NOT_GROWN, event.group, f"Scale-up failed: {_with_remedy(event.reason)}")
        case PromiseBroken(backs_off=True):
            kind = TIMED_OUT if isinstance(event.cause, TimedOut) else FAILED
            yield Notice(kind, event.group, f"Scale-up failed: {_with_remedy(event.cause)}")
        case ReplicasWritten() if decision and isinstance(decision.intent, ScaleUpDecided):
            yield from _grown(decision.intent, view)
        case ScaleUpDecided() if event.pods or event.rejected:
            yield from _unranked(event, view)
        case ReplacementDecided(removals=()):
            yield from (Notice(PROBING, group, event.describe()) for group in event.groups)
        case ReplacementDecided():
            yield from (Notice(REPLACING, each.node, event.describe()) for each in event.victims)
        case ReplacementUndone():
            message = f"the node is not replaced after all: {_with_remedy(event.reason)}"
            yield from (Notice(NOT_REPLACED, node, message) for node in event.nodes)
        case NodeLeftoversFound():
            for node in dict.fromkeys((*event.ours, *event.inherited)):
                yield Notice(CLEANUP, node, "marking the node as schedulable")
        case _ if decision and isinstance(decision.intent, events.RemovalDecided):
            yield from _removal(event, decision.intent, decision.victims)


def notice_of(problem: Problem) -> Notice:
    target = _PROBLEM_TARGETS.get(problem.kind, Target.STATUS)
    [kind] = (kind for kind in _PROBLEM_KINDS[problem.effect] if kind.target is target)
    return Notice(kind, problem.key, problem.describe())


def _with_remedy(reason: Reason) -> str:
    return f"{reason.explain()}. {reason.remedy()}".rstrip(". ")


def _declined(event: ScaleUpDeclined) -> Iterator[Notice]:
    message = f"pod didn't trigger scale-up: {_with_remedy(event.reason)}"
    yield from (Notice(NOT_TRIGGERED, pod.key, message) for pod in event.pods)
    if reached := node_limit_in(event.reason):
        yield Notice(AT_TOTAL, "", f"Max total nodes in cluster reached: {reached.limit}")


def _grown(intent: ScaleUpDecided, view: View) -> Iterator[Notice]:
    if group := view.groups.get(intent.group):
        key, before, after = group.key, intent.replicas_before, intent.replicas_after
        most = f"(max: {group.maximum})"
        message = f"Scale-up: group {key} size set to {after} instead of {before} {most}"
        yield Notice(GROWN, key, message)
        message = f"pod triggered scale-up: [{{{key} {before}->{after} {most}}}]"
        yield from (Notice(TRIGGERED, pod.key, message) for pod in intent.pods)


def _unranked(intent: ScaleUpDecided, view: View) -> Iterator[Notice]:
    losers = (each for each in intent.rejected if isinstance(each.reason, scale_up.LostToExpander))
    options = [intent.group, *(each.group for each in losers)]
    for key, priorities in view.all(Priorities).items():
        if priorities.problem:
            continue
        unranked = without_priority(options, priorities)
        for group in unranked:
            yield Notice(UNRANKED, key, f"No pattern matches {group}, so it is chosen last")
        if unranked == options:
            yield Notice(NONE_RANKED, key, "No pattern matches any group that could help")


def _removal(
    event: Event, intent: events.RemovalDecided, victims: list[events.Victim]
) -> Iterator[Notice]:
    match event:
        case events.RemovalStepTaken(step=events.Step.FENCE):
            for victim in victims:
                message = f"marked the node as toBeDeleted: {victim.motive.explain()}"
                yield Notice(NODE_GOES, victim.node, message)
        case events.RemovalStepTaken(step=events.Step.INSPECT):
            moves = (move for victim in victims for move in victim.moves)
            yield from (Notice(POD_MOVES, m.pod, "deleting pod for node scale down") for m in moves)
        case ReplicasWritten():
            yield from (_removing(intent.group, victim) for victim in victims)
        case events.VictimSpared():
            yield from _kept([event.node], event.reason)
        case events.RemovalAbandoned():
            yield from _abandoned(event, intent)
        case events.RemovalStuck():
            message = f"The group is held: {_with_remedy(event.reason)}"
            yield Notice(GROUP_HELD, event.group, message)
        case events.DeletionStuck():
            yield Notice(NODE_STUCK, event.node, event.describe())
            yield Notice(GROUP_STUCK, event.group, event.describe())


def _removing(group: str, victim: events.Victim) -> Notice:
    if victim.motive.node_failure in ("never started", "gone"):
        return Notice(TAKEN_BACK, group, f"Removing {victim.name}: {victim.motive.explain()}")
    if victim.moves:
        pods = counted(len(victim.moves), "pod")
        return Notice(SHRUNK, group, f"Scale-down: removing {victim.name}, with {pods} to move")
    return Notice(SHRUNK_EMPTY, group, f"Scale-down: removing empty {victim.name}")


def _kept(nodes: list[str], reason: Reason) -> Iterator[Notice]:
    message = f"the node is not removed after all: {_with_remedy(reason)}"
    yield from (Notice(NODE_STAYS, node, message) for node in nodes)
    if isinstance(reason, EvictionFailed):
        yield Notice(POD_STAYS, reason.pod, f"failed to delete pod for ScaleDown: {reason.message}")


def _abandoned(event: events.RemovalAbandoned, intent: events.RemovalDecided) -> Iterator[Notice]:
    staying = [victim for victim in event.victims if victim.machine not in event.deleted]
    yield from _kept([victim.node for victim in staying], event.reason)
    message = f"What a failed scale-up left stays: {_with_remedy(event.reason)}"
    if any(victim.motive.node_failure == "never started" for victim in staying):
        yield Notice(NOT_TAKEN_BACK, event.group, message)
    if intent.vacancies:
        yield Notice(NOT_REVERTED, event.group, message)
