"""The condition of each node, in Cluster Autoscaler's terms."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import StrEnum

from controller.model.events.scale_down import NodeJudged, NodeKept, NodeUnneeded, RemovalDeferred
from controller.model.facts.nodes import Node
from controller.model.facts.selectors import Taint
from controller.model.names import FENCE_TAINT, SOFT_TAINT
from controller.model.reasons.promises import ResourceNotAdvertised
from controller.model.settings import Settings
from controller.planning.snapshot import taints
from controller.planning.snapshot.clock import PassClock
from controller.planning.snapshot.members import Member, MemberState
from controller.planning.snapshot.node_group import NodeGroup
from controller.state.state import State

_IGNORE_PREFIX = "ignore-taint.cluster-autoscaler.kubernetes.io/"
_STATUS_PREFIX = "status-taint.cluster-autoscaler.kubernetes.io/"
_COUNTED_BY_KEY = taints.UNREADY_KEYS | {
    FENCE_TAINT,
    SOFT_TAINT,
    "node.kubernetes.io/unschedulable",
    "node.kubernetes.io/memory-pressure",
    "node.kubernetes.io/pid-pressure",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "node.cloudprovider.kubernetes.io/shutdown",
    "cloud.google.com/impending-node-termination",
    "NodeWithImpairedVolumes",
}


class Condition(StrEnum):
    """Each node, and each Machine without one, is in exactly one of these."""

    READY = "ready"
    UNREADY = "unready"
    RESOURCE_UNREADY = "resourceUnready"
    NOT_STARTED = "notStarted"
    BEING_DELETED = "beingDeleted"
    UNREGISTERED = "unregistered"
    LONG_UNREGISTERED = "longUnregistered"


WITHOUT_NODE = (Condition.UNREGISTERED, Condition.LONG_UNREGISTERED)


class NodeCounts(Counter[Condition]):
    @property
    def unready(self) -> int:
        return self[Condition.UNREADY] + self[Condition.RESOURCE_UNREADY]

    @property
    def registered(self) -> int:
        return self.total() - sum(self[condition] for condition in WITHOUT_NODE)


def count_members(group: NodeGroup, clock: PassClock) -> NodeCounts:
    counts = NodeCounts()
    for member in group.members:
        if member.node:
            counts[condition_of(member.node, member)] += 1
        elif member.state is MemberState.LOST:
            counts[Condition.LONG_UNREGISTERED] += 1
        elif member.state is not MemberState.LEAVING:
            late = clock.has_passed(member.created + group.settings.max_node_provision_time)
            counts[Condition.LONG_UNREGISTERED if late else Condition.UNREGISTERED] += 1
    return counts


def condition_of(node: Node, member: Member | None) -> Condition:
    # Not the member's state, which is LEAVING for the victims of a dry run too.
    machine = member.machine if member else None
    if node.deleting or taints.is_fenced(node) or (machine and machine.deleting):
        return Condition.BEING_DELETED
    if member and member.state is MemberState.STARTING:
        return Condition.NOT_STARTED
    if member and member.state is MemberState.UNREADY:
        lacks_resource = isinstance(member.waiting_for, ResourceNotAdvertised)
        return Condition.RESOURCE_UNREADY if lacks_resource else Condition.UNREADY
    return Condition.READY if taints.is_ready(node) else Condition.UNREADY


def unneeded_status(state: State, node: str) -> NodeUnneeded | None:
    """With the times of the node's idle timer, which may have been put back since it started."""
    if timer := state.ledger.idleness.timers.get(node):
        return replace(timer.finding, since=timer.since, removable_at=timer.due)
    return None


def scale_down_status(state: State, group: str, members: Sequence[Member]) -> Iterator[NodeJudged]:
    """The decision that stands on each node of a group, the unneeded ones first."""
    idleness = state.ledger.idleness
    nodes = [member.node.key for member in members if member.node]
    for node in nodes:
        if unneeded := unneeded_status(state, node):
            blocker = idleness.timers[node].deferred
            yield RemovalDeferred(node, group, blocker) if blocker else unneeded
    for node in nodes:
        if kept := idleness.kept.get(node):
            yield NodeKept(node, group, kept.reason)


def taint_type(taint: Taint, settings: Settings) -> str:
    """Only well-known keys are told apart, so that users' taints make no new series."""
    if taint.key.startswith(_IGNORE_PREFIX):
        return _IGNORE_PREFIX
    if taint.key in _COUNTED_BY_KEY:
        return taint.key
    if taints.is_startup(taint, settings):
        return "startup-taint"
    is_status = taint.key in settings.status_taint or taint.key.startswith(_STATUS_PREFIX)
    return "status-taint" if is_status else "other"
