"""Why a node, or its Machine, may not be removed. To add a blocker, list it in a table below."""

from controller.model.facts.machines import Machine
from controller.model.facts.nodes import Node
from controller.model.reason import Reason, first_blocker
from controller.model.reasons.consolidation import DoNotDisrupt
from controller.model.reasons.disruption import (
    IdentityInDoubt,
    NewInRollout,
    NodeTooYoung,
    ObjectUnreadable,
    OnItsWayOut,
    OptedOut,
    PausedObject,
    RecentlyFailed,
    StillStarting,
    TurnedOff,
)
from controller.model.reasons.pod_blockers import PodBlocks, RefusedElsewhere
from controller.planning.disruption.blockers.pods import pod_blocker
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.snapshot.members import Member, MemberState
from controller.planning.snapshot.node_group import NodeGroup


def _set_aside(snapshot: ClusterSnapshot, group: NodeGroup, member: Member) -> Reason | None:
    if not (member.node and snapshot.ledger.set_aside.nodes):
        return None
    aside = snapshot.set_aside("node", member.node.key)
    return aside.reason if aside else None


def _ambiguous(snapshot: ClusterSnapshot, group: NodeGroup, member: Member) -> Reason | None:
    return IdentityInDoubt(member.key) if member.ambiguous else None


def paused_machine(snapshot: ClusterSnapshot, group: NodeGroup, member: Member) -> Reason | None:
    if member.machine and member.machine.paused:
        return PausedObject(f"Machine/{member.key}")
    owner = member.machine and snapshot.view.sets.get(member.machine.owner)
    return PausedObject(owner.key) if owner and owner.paused else None


def _opted_out(snapshot: ClusterSnapshot, group: NodeGroup, member: Member) -> Reason | None:
    return OptedOut() if member.node and member.node.scale_down_disabled else None


def _unreadable_pod(snapshot: ClusterSnapshot, group: NodeGroup, member: Member) -> Reason | None:
    if member.node and (unreadable := snapshot.view.unreadable_by_node[member.node.key]):
        key = min(unreadable)
        return ObjectUnreadable(key, unreadable[key].problem)
    return None


def _protected(snapshot: ClusterSnapshot, group: NodeGroup, member: Member) -> Reason | None:
    return do_not_disrupt(member.node) if member.node and group.settings.consolidate else None


def _new_in_rollout(snapshot: ClusterSnapshot, group: NodeGroup, member: Member) -> Reason | None:
    return NewInRollout() if group.is_replacing and member.current else None


def _unready(snapshot: ClusterSnapshot, group: NodeGroup, member: Member) -> Reason | None:
    if group.settings.scale_down_unready_enabled or member.state is MemberState.USABLE:
        return None
    return TurnedOff("scale-down-unready-enabled")


def _too_young(snapshot: ClusterSnapshot, group: NodeGroup, member: Member) -> Reason | None:
    if member.node and (age := group.settings.scale_down_min_node_age):
        until = member.node.created + age
        return None if snapshot.clock.has_passed(until) else NodeTooYoung(until)
    return None


MACHINE_BLOCKERS = (_set_aside, _ambiguous, paused_machine, _opted_out, _unreadable_pod)
"""These keep a Machine from every method, even if it has failed."""
NODE_BLOCKERS = (*MACHINE_BLOCKERS, _new_in_rollout, _unready, _too_young, _protected)
"""These keep a node from being drained."""


def machine_blocker(snapshot: ClusterSnapshot, group: NodeGroup, member: Member) -> Reason | None:
    return first_blocker(MACHINE_BLOCKERS, snapshot, group, member)


def node_blocker(snapshot: ClusterSnapshot, group: NodeGroup, member: Member) -> Reason | None:
    # Every scan asks this of every node, and through `first_blocker` it takes twice as long.
    for rule in NODE_BLOCKERS:
        if reason := rule(snapshot, group, member):
            return reason
    return None


def in_transit(group: NodeGroup, member: Member) -> Reason | None:
    """Said of a node that is coming or going, ahead of any blocker of its group."""
    if member.state is MemberState.LEAVING:
        return OnItsWayOut()
    if not member.waiting_for or member.state is not MemberState.STARTING:
        return None
    # A node that has missed its deadline is an unready node like any other.
    given_up = member.key in group.overdue_machines and not member.is_updating
    return None if given_up else StillStarting(member.waiting_for)


def recently_spared(snapshot: ClusterSnapshot, machine: Machine) -> RecentlyFailed | None:
    """A Machine whose removal was called off is left alone for a while."""
    if spared := snapshot.ledger.shrinkage.spared.get(machine.key):
        until = spared.time + snapshot.settings.unremovable_node_recheck_timeout
        return None if snapshot.clock.has_passed(until) else RecentlyFailed(until, spared.reason)
    return None


def do_not_disrupt(node: Node) -> DoNotDisrupt | None:
    return DoNotDisrupt() if node.do_not_disrupt else None


def eviction_blocker(snapshot: ClusterSnapshot, machine: Machine, node: Node) -> Reason | None:
    """Why a candidate may not be drained, wherever its pods would go."""
    return recently_spared(snapshot, machine) or kept_by_pod(snapshot, machine, node)


def kept_by_pod(snapshot: ClusterSnapshot, machine: Machine, node: Node) -> Reason | None:
    return hosts_probed_pod(snapshot, node) or pod_blocker(snapshot, machine, node)


def hosts_probed_pod(snapshot: ClusterSnapshot, node: Node) -> PodBlocks | None:
    """The scheduler refused this pod where we saw room. Evicted, it would need a new node again."""
    for pod, doubt in snapshot.ledger.growth.misjudged.items():
        if pod in snapshot.view.pods_by_node[node.key]:
            return PodBlocks(pod, RefusedElsewhere(doubt.node, doubt.message))
    return None
