"""Which nodes are worth a closer look, and in which order. No pod is looked at in depth here."""

from collections.abc import Iterator
from datetime import timedelta
from functools import cache, cached_property, partial
from typing import NamedTuple

from controller.model.facts.machines import Machine
from controller.model.facts.nodes import Node
from controller.model.reason import Reason
from controller.model.reasons.keeping import (
    AtMinimum,
    HeldDuringRollout,
    IdentityInDoubt,
    InNoGroup,
    ItsGroup,
    NewInRollout,
    NodeTooYoung,
    ObjectUnreadable,
    OnItsWayOut,
    OptedOut,
    PausedObject,
    PoolWithoutMachines,
    StillStarting,
    TurnedOff,
    WellUsed,
)
from controller.model.reasons.removal import MarkedBySomeoneElse, PoolOnlyGrows
from controller.planning.disruption.blockers import needs_room
from controller.planning.disruption.utilization import Utilization
from controller.planning.limits import group_blockers, paused_rollout
from controller.planning.limits.floor import loose_ranking
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.snapshot.members import Member, Standing
from controller.planning.snapshot.node_group import NodeGroup
from controller.planning.snapshot.taints import is_unreachable


class Candidate(NamedTuple):
    group: NodeGroup
    member: Member
    machine: Machine
    node: Node
    utilization: float
    empty: bool
    """None of its pods needs another node."""

    @property
    def ready(self) -> bool:
        return self.member.standing is Standing.USABLE

    @property
    def idle_time(self) -> timedelta:
        settings = self.group.settings
        return settings.scale_down_unneeded_time if self.ready else settings.scale_down_unready_time


def shrink_blocker(snapshot: ClusterSnapshot, node_group: NodeGroup) -> Reason | None:
    """Why the group's replicas may not be lowered for any cause."""
    if blocker := group_blockers.write_blocker(snapshot, node_group.spec):
        return blocker
    group, sets = node_group.spec, node_group.sets
    if blocker := paused_rollout.shrink_blocker(group, sets) or loose_ranking(sets):
        return blocker
    if group.kind == "MachinePool":
        if group.provider_ids and not snapshot.view.machines_by_owner[node_group.key]:
            return PoolWithoutMachines()
        if node_group.members and not group.honours_marks:
            return PoolOnlyGrows()
        if mark := foreign_mark(node_group):
            return mark
    return node_group.unreadable_kin


def foreign_mark(group: NodeGroup) -> MarkedBySomeoneElse | None:
    """A decrement that follows no deletion of ours would take that Machine."""
    for member in group.members:
        machine = member.machine
        if machine and machine.marked and not (machine.marked_by_us or machine.deleting):
            return MarkedBySomeoneElse(machine.key)
    return None


def machine_blocker(snapshot: ClusterSnapshot, member: Member) -> Reason | None:
    """Why this Machine may not be deleted for any cause."""
    machine, node = member.machine, member.node
    if node and (aside := snapshot.set_aside("node", node.key)):
        return aside.reason
    if member.ambiguous:
        return IdentityInDoubt(member.key)
    if machine and machine.paused:
        return PausedObject(f"Machine/{machine.key}")
    if machine and (owner := snapshot.view.sets.get(machine.owner)) and owner.paused:
        return PausedObject(owner.key)
    if node and node.scale_down_disabled:
        return OptedOut()
    if node and (unreadable := snapshot.view.unreadable_by_node[node.key]):
        key = min(unreadable)
        return ObjectUnreadable(key, unreadable[key].problem)
    return None


def is_updating(member: Member) -> bool:
    return bool(member.machine and member.machine.updating)


def lasting_size(group: NodeGroup) -> int:
    """Replicas, without those that got no node or lost it, and are to be taken back."""
    broken = [promise for promise in group.record.promises if promise.broken]
    failed = (group.by_key.get(key) for promise in broken for key in promise.machines)
    lost = group.having(Standing.LOST)
    nodeless = {member.key: member for member in (*failed, *lost) if member and not member.node}
    staying = sum(member.standing is not Standing.LEAVING for member in nodeless.values())
    return group.target - staying - sum(promise.vacancies for promise in broken)


def _is_replacing(group: NodeGroup) -> bool:
    """An update in place goes on after the old set has handed over its last Machine."""
    return group.is_rolling or any(map(is_updating, group.members))


def keeps_its_nodes(
    snapshot: ClusterSnapshot, group: NodeGroup, *, abandoned: bool = False
) -> Reason | None:
    """Why no node of the group is a candidate, however idle.

    An `abandoned` node is unreachable and has no pods left. However many there are, they must go:
    without a cloud controller nobody else removes them, and they use up the group's maximum.
    """
    sickness = group_blockers.ill_health(group, excuse_unreachable=abandoned)
    if reason := shrink_blocker(snapshot, group) or sickness:
        return reason
    if mistake := group.spec.unread_protection:
        return mistake
    if lasting_size(group) <= group.spec.minimum:
        return AtMinimum(group.spec.minimum, lasting_size(group))
    if group.settings.scale_down_during_rollout:
        return None
    return HeldDuringRollout() if group.is_split or _is_replacing(group) else None


class Screening:
    """Every node is either in `kept`, with its reason, or among the `candidates`."""

    def __init__(self, snapshot: ClusterSnapshot) -> None:
        self._snapshot = snapshot
        self._utilization = Utilization(snapshot)
        self.kept: dict[str, Reason] = {}
        ranked = []
        for group in snapshot.groups.values():
            found = sorted(self._screen(group), key=_order_in_group)
            # The larger group gives up a node first, which keeps similar groups level.
            for size_then, candidate in enumerate(found, -group.size):
                rank = (not candidate.empty, candidate.ready, size_then, candidate.utilization)
                ranked.append((rank, candidate.node.key, candidate))
        self.candidates = [entry[2] for entry in sorted(ranked, key=lambda entry: entry[:2])]
        """Those that had best go come first."""
        for name in snapshot.view.nodes:
            if name not in snapshot.membership:
                self.kept[name] = self._stranger(name)

    @cached_property
    def _of_ignored_groups(self) -> dict[str, Reason]:
        """By node. Such a group has no group to tell its nodes by."""
        view, found = self._snapshot.view, dict[str, Reason]()
        for key in self._snapshot.state.ledger.set_aside.groups:
            if error := self._snapshot.error_on_group(key):
                for owner in (key, *view.sets_by_group[key]):
                    machines = view.machines_by_owner[owner].values()
                    found |= {machine.node: ItsGroup(key, error) for machine in machines}
        return found

    def _stranger(self, name: str) -> Reason:
        if reason := self._of_ignored_groups.get(name):
            return reason
        pairing = self._snapshot.pairing
        groups = () if pairing.cluster else sorted(self._snapshot.view.groups.items())
        for key, group in groups:
            if not group.excluded and (objection := pairing.objection(group.cluster)):
                return ItsGroup(key, objection)
        return InNoGroup()

    def _screen(self, group: NodeGroup) -> Iterator[Candidate]:
        replacing, of_group = _is_replacing(group), cache(partial(self._group_reason, group))
        overdue = {key for item in group.record.promises if item.broken for key in item.machines}
        for member in group.members:
            node, machine = member.node, member.machine
            # Two Machines can name one node, which must get one verdict.
            if node is None or self._snapshot.membership[node.key][1] is not member:
                continue
            abandoned = is_unreachable(node) and self._is_empty(node)
            reason = _in_transit(member, overdue) or of_group(abandoned)
            reason = reason or self._node_reason(group, member, node, replacing)
            if reason or machine is None:
                self.kept[node.key] = reason or ItsGroup(group.key, PoolWithoutMachines())
                continue
            usage = self._utilization.of(node)
            threshold = usage.threshold(group.settings)
            if usage.share > threshold:
                self.kept[node.key] = WellUsed(usage.resource, round(usage.share, 4), threshold)
            else:
                share = round(usage.share, 4)
                yield Candidate(group, member, machine, node, share, self._is_empty(node))

    def _group_reason(self, group: NodeGroup, abandoned: bool) -> Reason | None:
        if not group.settings.scale_down_enabled:
            return TurnedOff("scale-down-enabled")
        reason = keeps_its_nodes(self._snapshot, group, abandoned=abandoned)
        return ItsGroup(group.key, reason) if reason else None

    def _node_reason(
        self, group: NodeGroup, member: Member, node: Node, replacing: bool
    ) -> Reason | None:
        settings = group.settings
        if reason := machine_blocker(self._snapshot, member):
            return reason
        if replacing and member.current:
            return NewInRollout()
        if member.standing is not Standing.USABLE and not settings.scale_down_unready_enabled:
            return TurnedOff("scale-down-unready-enabled")
        if age := settings.scale_down_min_node_age:
            of_age = node.created + age
            return None if self._snapshot.clock.has_passed(of_age) else NodeTooYoung(of_age)
        return None

    def _is_empty(self, node: Node) -> bool:
        view, settings = self._snapshot.view, self._snapshot.settings
        for pod in view.pods_by_node[node.key].values():
            if needs_room(pod, view.shapes[pod.shape], settings):
                return False
        return True


def _in_transit(member: Member, overdue: set[str]) -> Reason | None:
    if member.standing is Standing.LEAVING:
        return OnItsWayOut()
    # A node that has missed its deadline is an unready node like any other.
    given_up = member.key in overdue and not is_updating(member)
    if member.standing is Standing.STARTING and member.waiting_for and not given_up:
        return StillStarting(member.waiting_for)
    return None


def _order_in_group(candidate: Candidate) -> tuple[bool, bool, bool, float, str]:
    return (
        not candidate.empty,
        candidate.ready,
        candidate.member.current,
        candidate.utilization,
        candidate.node.key,
    )
