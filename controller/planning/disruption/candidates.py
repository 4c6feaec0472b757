"""The nodes that neither they nor their group keep from going. No pod is looked at in depth."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cache, cached_property, partial
from typing import NamedTuple

from controller.model.facts.machines import Machine
from controller.model.facts.nodes import Node
from controller.model.reason import Reason
from controller.model.reasons.disruption import InNoGroup, ItsGroup, PoolWithoutMachines, TurnedOff
from controller.model.reasons.replacement import InReplacement
from controller.planning.disruption.blockers.groups import keeps_its_nodes
from controller.planning.disruption.blockers.nodes import in_transit, node_blocker
from controller.planning.disruption.utilization import Utilization
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.snapshot.members import Member, MemberState
from controller.planning.snapshot.node_group import NodeGroup
from controller.planning.snapshot.pods import is_empty
from controller.planning.snapshot.taints import is_unreachable


class Candidate(NamedTuple):
    group: NodeGroup
    member: Member
    machine: Machine
    node: Node
    resource: str
    """The resource by which its utilization is measured."""
    utilization: float
    """Rounded, as it is logged."""
    threshold: float
    underused: bool
    empty: bool
    """None of its pods needs another node."""

    @property
    def ready(self) -> bool:
        return self.member.state is MemberState.USABLE


def idle_since(snapshot: ClusterSnapshot, candidate: Candidate) -> datetime:
    timer = snapshot.ledger.idleness.timers.get(candidate.node.key)
    # Time spent idle is not time spent unready, and the other way round.
    return timer.since if timer and timer.finding.ready == candidate.ready else snapshot.now


def idle_seconds(snapshot: ClusterSnapshot, candidate: Candidate) -> int:
    return int((snapshot.now - idle_since(snapshot, candidate)).total_seconds())


def best_first(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Empty nodes, then unready ones, then those of the larger group, then the least used."""
    taken, ranked = Counter[str](), []
    for each in sorted(candidates, key=_order_in_group):
        # By the size that the group has when the node's turn comes. This keeps groups level.
        size = each.group.size - taken[each.group.key]
        taken[each.group.key] += 1
        ranked.append(((not each.empty, each.ready, -size, each.utilization, each.node.key), each))
    return [each for _, each in sorted(ranked, key=lambda entry: entry[0])]


def _order_in_group(each: Candidate) -> tuple[bool, bool, bool, float, str]:
    return not each.empty, each.ready, each.member.current, each.utilization, each.node.key


class Candidates:
    """Every node, or each of `only`, is in either `eligible` or `blocked`, by its name."""

    def __init__(self, snapshot: ClusterSnapshot, only: Sequence[str] | None = None) -> None:
        self._snapshot = snapshot
        self._utilization = snapshot.memo(Utilization)
        self.eligible: dict[str, Candidate] = {}
        self.blocked: dict[str, Reason] = {}
        self.reserved: dict[str, Candidate] = {}
        """Those that are blocked only because a replacement has them."""
        if only is None:
            for group in snapshot.groups.values():
                self._add(group, group.members)
        else:
            by_group: dict[NodeGroup, list[Member]] = {}
            for group, member in filter(None, map(snapshot.membership.get, only)):
                by_group.setdefault(group, []).append(member)
            for group, members in by_group.items():
                self._add(group, members)
        for name, decision in snapshot.ledger.changes.reserved_nodes().items():
            if name in self.eligible:
                self.reserved[name] = self.eligible.pop(name)
                self.blocked[name] = InReplacement(decision)
        for name in snapshot.view.nodes if only is None else only:
            if name not in snapshot.membership:
                self.blocked[name] = self._of_ignored_groups.get(name) or self._without_group

    def _add(self, group: NodeGroup, members: Sequence[Member]) -> None:
        snapshot, group_blocker = self._snapshot, cache(partial(self._group_blocker, group))
        for member in members:
            node, machine = member.node, member.machine
            # Two Machines can name one node, which must get one answer.
            if node is None or snapshot.membership[node.key][1] is not member:
                continue
            blocker = (
                in_transit(group, member)
                or group_blocker(is_unreachable(node) and is_empty(snapshot, node))
                or node_blocker(snapshot, group, member)
            )
            if blocker or machine is None:
                self.blocked[node.key] = blocker or ItsGroup(group.key, PoolWithoutMachines())
                continue
            resource, share = usage = self._utilization.of(node)
            threshold = usage.threshold(group.settings)
            underused, empty = share <= threshold, is_empty(snapshot, node)
            self.eligible[node.key] = Candidate(
                group, member, machine, node, resource, round(share, 4), threshold, underused, empty
            )

    def _group_blocker(self, group: NodeGroup, abandoned: bool) -> Reason | None:
        if not group.settings.scale_down_enabled:
            return TurnedOff("scale-down-enabled")
        blocker = keeps_its_nodes(self._snapshot, group, abandoned=abandoned)
        return ItsGroup(group.key, blocker) if blocker else None

    @cached_property
    def _of_ignored_groups(self) -> dict[str, Reason]:
        """By node. The snapshot lacks a group that is set aside, so its Machines are looked up."""
        view, found = self._snapshot.view, dict[str, Reason]()
        for key in self._snapshot.ledger.set_aside.groups:
            if error := self._snapshot.error_on_group(key):
                found |= {machine.node: ItsGroup(key, error) for machine in view.machines_in(key)}
        return found

    @cached_property
    def _without_group(self) -> Reason:
        """Until we know which Cluster is ours, no node has a group, and that is the reason."""
        pairing = self._snapshot.pairing
        groups = () if pairing.cluster else sorted(self._snapshot.view.groups.items())
        for key, group in groups:
            if not group.excluded and (blocker := pairing.blocker(group.cluster)):
                return ItsGroup(key, blocker)
        return InNoGroup()
