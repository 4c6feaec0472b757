"""Which nodes are worth a closer look, and in which order. No pod is looked at in depth here."""

from collections.abc import Iterator
from datetime import timedelta
from functools import cache, cached_property, partial
from typing import NamedTuple

from controller.model.facts.machines import Machine
from controller.model.facts.nodes import Node
from controller.model.reason import Reason
from controller.model.reasons.disruption import (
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
from controller.planning.disruption.blockers.groups import (
    is_replacing,
    is_updating,
    keeps_its_nodes,
)
from controller.planning.disruption.utilization import Utilization
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.snapshot.members import Member, MemberState
from controller.planning.snapshot.node_group import NodeGroup
from controller.planning.snapshot.pods import needs_room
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
        return self.member.state is MemberState.USABLE

    @property
    def idle_time(self) -> timedelta:
        settings = self.group.settings
        return settings.scale_down_unneeded_time if self.ready else settings.scale_down_unready_time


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
            if not group.excluded and (objection := pairing.blocker(group.cluster)):
                return ItsGroup(key, objection)
        return InNoGroup()

    def _screen(self, group: NodeGroup) -> Iterator[Candidate]:
        replacing, of_group = is_replacing(group), cache(partial(self._group_reason, group))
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
        if member.state is not MemberState.USABLE and not settings.scale_down_unready_enabled:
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
    if member.state is MemberState.LEAVING:
        return OnItsWayOut()
    # A node that has missed its deadline is an unready node like any other.
    given_up = member.key in overdue and not is_updating(member)
    if member.state is MemberState.STARTING and member.waiting_for and not given_up:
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
