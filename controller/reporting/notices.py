"""Which Kubernetes Events tell of which events of the log."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum

from controller.model.event import Event
from controller.model.events.promises import PromiseBroken
from controller.model.events.removal import (
    DeletionStuck,
    RemovalAbandoned,
    RemovalDecided,
    RemovalStepTaken,
    RemovalStuck,
    Step,
    Victim,
    VictimSpared,
)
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
from controller.model.reasons import demand, scale_up
from controller.model.reasons.disruption_methods import NeverBecameNode, NodeLongGone
from controller.model.reasons.limits import LimitReached
from controller.model.reasons.promises import TimedOut, WriteRejected
from controller.model.reasons.removal import EvictionFailed
from controller.planning.limits.totals import NODES
from controller.planning.scale_up.expanders import priority_of
from controller.state.view import View
from controller.status.problems import Effect, Problem
from controller.telemetry.open_decisions import Story


class About(Enum):
    POD = "Pod"
    NODE = "Node"
    GROUP = "group"
    STATUS = "status ConfigMap"
    PRIORITIES = "priority ConfigMap"


@dataclass(frozen=True, slots=True)
class Topic:
    reason: str
    type: str
    about: About
    when: str


def _normal(reason: str, about: About, when: str) -> Topic:
    return Topic(reason, "Normal", about, when)


def _warning(reason: str, about: About, when: str) -> Topic:
    return Topic(reason, "Warning", about, when)


TRIGGERED = _normal("TriggeredScaleUp", About.POD, "Replicas were raised for the pod.")
NOT_TRIGGERED = _normal("NotTriggerScaleUp", About.POD, "The pod gets no node, for a new reason.")
POD_MOVES = _normal("ScaleDown", About.POD, "The pod's node is about to be drained.")
POD_STAYS = _warning("ScaleDownFailed", About.POD, "The pod could not be evicted.")
NODE_GOES = _normal("ScaleDown", About.NODE, "The node is tainted for removal.")
NODE_STAYS = _warning("ScaleDownFailed", About.NODE, "The node's removal was given up.")
NODE_STUCK = _warning("DeletionStuck", About.NODE, "Its drain or deletion takes too long.")
CLEANUP = _normal("ClusterAutoscalerCleanup", About.NODE, "Leftover taints are being cleared.")
GROWN = _normal("ScaledUpGroup", About.GROUP, "Replicas were raised.")
NOT_GROWN = _warning("FailedToScaleUpGroup", About.GROUP, "The write of replicas was rejected.")
FAILED = _warning("ScaleUpFailed", About.GROUP, "A new Machine failed.")
TIMED_OUT = _warning("ScaleUpTimedOut", About.GROUP, "New nodes were not usable in time.")
SHRUNK = _normal("ScaleDown", About.GROUP, "Replicas were lowered for a node with pods.")
SHRUNK_EMPTY = _normal("ScaleDownEmpty", About.GROUP, "Replicas were lowered for an empty node.")
TAKEN_BACK = _normal("DeleteUnregistered", About.GROUP, "A Machine that never started is deleted.")
NOT_TAKEN_BACK = _warning("DeleteUnregisteredFailed", About.GROUP, "Such a Machine had to stay.")
NOT_REVERTED = _warning("FailedToRevertScaleUp", About.GROUP, "Unfilled replicas had to stay.")
GROUP_HELD = _warning("RemovalStuck", About.GROUP, "Capstan's pause or hooks are overdue.")
GROUP_STUCK = _warning("DeletionStuck", About.GROUP, "A drain or deletion takes too long.")
BLOCKED = _warning("CannotScaleUp", About.GROUP, "Something keeps the group from growing.")
KEPT = _warning("CannotScaleDown", About.GROUP, "Something keeps the group from shrinking.")
LAST_CHOICE = _warning("ChosenLast", About.GROUP, "The expander has no priority or price for it.")
MISTAKE = _warning("Misconfigured", About.GROUP, "An annotation is ignored or contradicted.")
POD_MISTAKE = _warning("Misconfigured", About.POD, "An annotation is ignored.")
NODE_MISTAKE = _warning("Misconfigured", About.NODE, "An annotation cannot be read.")
OTHER_MISTAKE = _warning("Misconfigured", About.STATUS, "An object is unread, or no group exists.")
LONG_WAIT = _warning("PendingTooLong", About.POD, "It is the oldest of its workload to wait so.")
UNHEALTHY = _warning("ClusterUnhealthy", About.STATUS, "Too many nodes are not ready.")
AT_TOTAL = _warning("MaxNodesTotalReached", About.STATUS, "--max-nodes-total refuses a node.")
BAD_PRIORITIES = _warning(
    "PriorityConfigMapInvalid",
    About.PRIORITIES,
    "It is missing, cannot be read, or matches no group.",
)
UNRANKED = _warning(
    "PriorityConfigMapNotMatchedGroup", About.PRIORITIES, "A group that could help has no priority."
)
NONE_RANKED = _warning(
    "PriorityConfigMapNoGroupMatched", About.PRIORITIES, "No group that could help has a priority."
)

TOPICS = tuple(value for value in list(globals().values()) if isinstance(value, Topic))

_PROBLEM_TOPICS = {
    Effect.CANNOT_GROW: (BLOCKED,),
    Effect.CANNOT_SHRINK: (KEPT,),
    Effect.CHOICE_CHANGED: (LAST_CHOICE, BAD_PRIORITIES),
    Effect.MISCONFIGURED: (MISTAKE, NODE_MISTAKE, POD_MISTAKE, OTHER_MISTAKE),
    Effect.POD_WAITING: (LONG_WAIT,),
    Effect.CLUSTER_UNHEALTHY: (UNHEALTHY,),
}
_ABOUT = {
    "group": About.GROUP,
    "node": About.NODE,
    "pod": About.POD,
    "priorities": About.PRIORITIES,
}

# People alert on NotTriggerScaleUp, and these pods are not waiting for a new node.
_NEEDS_NO_NODE = (
    demand.BoundToItsNode,
    scale_up.FitsExistingNode,
    demand.Gated,
    demand.Nominated,
    demand.PodTooYoung,
)


@dataclass(frozen=True, slots=True)
class Notice:
    topic: Topic
    key: str
    """Of the object's fact."""
    message: str


def notices(event: Event, story: Story | None, view: View) -> Iterator[Notice]:
    match event:
        case ScaleUpDeclined() if not isinstance(event.reason, _NEEDS_NO_NODE):
            yield from _declined(event)
        case ScaleUpAbandoned(reason=WriteRejected()):
            yield Notice(NOT_GROWN, event.group, f"Scale-up failed: {_told(event.reason)}")
        case PromiseBroken(backs_off=True):
            topic = TIMED_OUT if isinstance(event.cause, TimedOut) else FAILED
            yield Notice(topic, event.group, f"Scale-up failed: {_told(event.cause)}")
        case ReplicasWritten() if story and isinstance(story.intent, ScaleUpDecided):
            yield from _grown(story.intent, view)
        case ScaleUpDecided() if event.pods:
            yield from _unranked(event, view)
        case NodeLeftoversFound():
            for node in dict.fromkeys((*event.ours, *event.inherited)):
                yield Notice(CLEANUP, node, "marking the node as schedulable")
        case _ if story and isinstance(story.intent, RemovalDecided):
            yield from _removal(event, story.intent, story.victims)


def notice_of(problem: Problem) -> Notice:
    about = _ABOUT.get(problem.kind, About.STATUS)
    [topic] = (topic for topic in _PROBLEM_TOPICS[problem.effect] if topic.about is about)
    return Notice(topic, problem.key, problem.describe())


def _told(reason: Reason) -> str:
    return f"{reason.explain()}. {reason.remedy()}".rstrip(". ")


def _declined(event: ScaleUpDeclined) -> Iterator[Notice]:
    message = f"pod didn't trigger scale-up: {_told(event.reason)}"
    yield from (Notice(NOT_TRIGGERED, pod.key, message) for pod in event.pods)
    for reason in event.reason.unfolded():
        if isinstance(reason, LimitReached) and reason.flag == NODES:
            yield Notice(AT_TOTAL, "", f"Max total nodes in cluster reached: {reason.limit}")
            return


def _grown(intent: ScaleUpDecided, view: View) -> Iterator[Notice]:
    if group := view.groups.get(intent.group):
        key, before, after = group.key, intent.replicas_before, intent.replicas_after
        most = f"(max: {group.maximum})"
        yield Notice(
            GROWN, key, f"Scale-up: group {key} size set to {after} instead of {before} {most}"
        )
        message = f"pod triggered scale-up: [{{{key} {before}->{after} {most}}}]"
        yield from (Notice(TRIGGERED, pod.key, message) for pod in intent.pods)


def _unranked(intent: ScaleUpDecided, view: View) -> Iterator[Notice]:
    rivals = (each for each in intent.rejected if isinstance(each.reason, scale_up.LostToExpander))
    options = [intent.group, *(rival.group for rival in rivals)]
    for key, priorities in view.all(Priorities).items():
        if priorities.problem:
            continue
        unranked = [group for group in options if priority_of(group, priorities) is None]
        for group in unranked:
            yield Notice(UNRANKED, key, f"No pattern matches {group}, so it is chosen last")
        if unranked == options:
            yield Notice(NONE_RANKED, key, "No pattern matches any group that could help")


def _removal(event: Event, intent: RemovalDecided, victims: list[Victim]) -> Iterator[Notice]:
    match event:
        case RemovalStepTaken(step=Step.FENCE):
            for victim in victims:
                message = f"marked the node as toBeDeleted: {victim.motive.explain()}"
                yield Notice(NODE_GOES, victim.node, message)
        case RemovalStepTaken(step=Step.INSPECT):
            moves = (move for victim in victims for move in victim.moves)
            yield from (Notice(POD_MOVES, m.pod, "deleting pod for node scale down") for m in moves)
        case ReplicasWritten():
            yield from (_removing(intent.group, victim) for victim in victims)
        case VictimSpared():
            yield from _kept([event.node], event.reason)
        case RemovalAbandoned():
            yield from _abandoned(event, intent)
        case RemovalStuck():
            yield Notice(GROUP_HELD, event.group, f"The group is held: {_told(event.reason)}")
        case DeletionStuck():
            yield Notice(NODE_STUCK, event.node, event.describe())
            yield Notice(GROUP_STUCK, event.group, event.describe())


def _removing(group: str, victim: Victim) -> Notice:
    if isinstance(victim.motive, NeverBecameNode | NodeLongGone):
        return Notice(TAKEN_BACK, group, f"Removing {victim.name}: {victim.motive.explain()}")
    if victim.moves:
        pods = counted(len(victim.moves), "pod")
        return Notice(SHRUNK, group, f"Scale-down: removing {victim.name}, with {pods} to move")
    return Notice(SHRUNK_EMPTY, group, f"Scale-down: removing empty {victim.name}")


def _kept(nodes: list[str], reason: Reason) -> Iterator[Notice]:
    message = f"the node is not removed after all: {_told(reason)}"
    yield from (Notice(NODE_STAYS, node, message) for node in nodes)
    if isinstance(reason, EvictionFailed):
        yield Notice(POD_STAYS, reason.pod, f"failed to delete pod for ScaleDown: {reason.message}")


def _abandoned(event: RemovalAbandoned, intent: RemovalDecided) -> Iterator[Notice]:
    staying = [victim for victim in event.victims if victim.machine not in event.deleted]
    yield from _kept([victim.node for victim in staying], event.reason)
    message = f"What a failed scale-up left stays: {_told(event.reason)}"
    if any(isinstance(victim.motive, NeverBecameNode) for victim in staying):
        yield Notice(NOT_TAKEN_BACK, event.group, message)
    if intent.vacancies:
        yield Notice(NOT_REVERTED, event.group, message)
