"""Withdraws ordered nodes that would strand a pod which came after the order.

A follower is a pod whose affinity needs it beside another, its leader. If the leader's node has no
room for both, buying a larger one would not do: the leader goes to whichever node comes first.
The promise covers its pods until replicas have been lowered, so nothing is bought before that,
and nothing is lost if the removal fails.
"""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import replace
from itertools import islice

from controller.model.change import CapacityChange
from controller.model.events.removal import RemovalDecided
from controller.model.facts.pods import Pod
from controller.model.reason import Reason
from controller.model.reasons.scale_up import NoRoomForCompanion
from controller.planning.disruption.method import Method
from controller.planning.disruption.take_back import is_busy, take_back, unused_part
from controller.planning.scale_up.binpacking import Batch
from controller.planning.scale_up.supply import Supply, UpcomingNode
from controller.planning.scale_up.unmet import UnmetDemand
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.snapshot.node_group import NodeGroup
from controller.scheduling.sandbox import Sandbox

MOST_FOLLOWERS_TRIED = 4
"""Kinds of pod in one pass. Each costs a packing of all pending pods."""
MOST_BYSTANDERS = 3
"""Ordered nodes without a leader, whose pods must wait for another boot."""


class StrandingOrders(Method):
    def make_way(self, snapshot: ClusterSnapshot, unmet: UnmetDemand) -> CapacityChange | None:
        supply, sandbox = unmet.supply, unmet.supply.sandbox
        stranded = _stranded(snapshot, supply, unmet.refused)
        for group, leader, follower in islice(stranded, MOST_FOLLOWERS_TRIED):
            if not (names := _in_the_way(snapshot, supply, group, follower)):
                continue
            before = _by_kind(sandbox, unmet.refused)
            after = _by_kind(sandbox, unmet.left_without(group, names))
            if after <= before and sandbox.equivalence_key(follower) in before - after:
                cause = NoRoomForCompanion(leader.key, follower.key)
                ordered = [supply.promised[name] for name in names]
                if removal := _withdraw(snapshot, group, ordered, cause):
                    return CapacityChange(cause, removals=(removal,))
        return None


def _withdraw(
    snapshot: ClusterSnapshot, group: NodeGroup, ordered: list[UpcomingNode], cause: Reason
) -> RemovalDecided | None:
    """All of these nodes, or none."""
    if is_busy(group):
        return None
    parts = []
    for promise in group.record.promises:
        if machines := [each.machine for each in ordered if each.promise == promise.id]:
            named = [key for key in machines if key]
            part = replace(promise, machines=named, vacancies=machines.count(""))
            parts.append(unused_part(snapshot, group, part, cause))
    removal = take_back(snapshot, group, parts)
    if isinstance(removal, RemovalDecided) and removal.decrement == len(ordered):
        return removal
    return None


def _stranded(
    snapshot: ClusterSnapshot, supply: Supply, refused: list[Batch]
) -> Iterator[tuple[NodeGroup, Pod, Pod]]:
    """Each follower with a leader that waits for a node which we can still withdraw."""
    sandbox, served = supply.sandbox, snapshot.ledger.growth.reordered
    followers = [
        pod
        for batch in refused
        if snapshot.view.shapes[batch[0].shape].affinity
        for pod in islice((pod for pod in batch if pod.key not in served), 1)
    ]
    leaders = {
        (node.group, sandbox.equivalence_key(pod)): pod
        for name, node in (supply.promised.items() if followers else ())
        if _is_revocable(snapshot, name, node)
        for pod in sandbox.pods_on(name)
    }
    for follower in followers:
        peers = {key: pod for (key, _), pod in leaders.items() if sandbox.is_peer(follower, pod)}
        yield from ((snapshot.groups[key], leader, follower) for key, leader in peers.items())


def _is_revocable(snapshot: ClusterSnapshot, name: str, node: UpcomingNode) -> bool:
    """A set is about to fill an empty slot, so we wait for the Machine and name it."""
    group = snapshot.groups[node.group]
    promise = group.record.promise(node.promise)
    is_ours = bool(promise and promise.nodes and not promise.dry_run)
    is_named = bool(node.machine) or group.spec.kind == "MachinePool"
    return is_ours and is_named and name not in snapshot.view.nodes


def _in_the_way(
    snapshot: ClusterSnapshot, supply: Supply, group: NodeGroup, follower: Pod
) -> list[str]:
    """All that are ordered from the group: any that stayed would come first and get the leader."""
    sandbox = supply.sandbox
    names = [
        name
        for name, node in supply.promised.items()
        if node.group == group.key and _is_revocable(snapshot, name, node)
    ]
    hosts = sum(any(sandbox.is_peer(follower, p) for p in sandbox.pods_on(name)) for name in names)
    return names if len(names) - hosts <= MOST_BYSTANDERS else []


def _by_kind(sandbox: Sandbox, batches: list[Batch]) -> Counter[Hashable]:
    return Counter(sandbox.equivalence_key(pod) for batch in batches for pod in batch)
