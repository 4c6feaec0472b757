"""Withdraws ordered nodes that would strand a follower which came after the order.

To buy a better node beside them would not do: the leader goes to whichever comes first. Their
promise covers its pods until replicas have been lowered, so nothing is bought before that, and
nothing is lost if the removal fails.
"""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import replace
from itertools import islice

from controller.model.change import CapacityChange
from controller.model.facts.pods import Pod
from controller.model.reasons.disruption_methods import NeverBecameNode
from controller.model.reasons.scale_up import NoRoomForCompanion
from controller.planning.disruption.methods.failed_machines import withdraw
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


def withdrawal(unmet: UnmetDemand) -> CapacityChange | None:
    snapshot, supply, refused = unmet.snapshot, unmet.supply, unmet.refused
    stranded = _stranded(snapshot, supply, refused)
    for group, leader, follower in islice(stranded, MOST_FOLLOWERS_TRIED):
        if not (names := _in_the_way(snapshot, supply, group, follower)):
            continue
        left = unmet.left_without(group, names)
        before, after = _by_kind(supply.sandbox, refused), _by_kind(supply.sandbox, left)
        if after <= before and supply.sandbox.equivalence_key(follower) in before - after:
            arrivals = [supply.promised[name] for name in names]
            cause = NoRoomForCompanion(leader.key, follower.key)
            parts = [
                (
                    replace(promise, machines=[*filter(None, own)], vacancies=own.count("")),
                    NeverBecameNode(promise.id, cause),
                )
                for promise in group.record.promises
                if (own := [each.machine for each in arrivals if each.promise == promise.id])
            ]
            if decision := withdraw(snapshot, group, parts):
                return CapacityChange(cause, removals=(decision,))
    return None


def _stranded(
    snapshot: ClusterSnapshot, supply: Supply, refused: list[Batch]
) -> Iterator[tuple[NodeGroup, Pod, Pod]]:
    """Each follower with a leader that waits for a node which we can still withdraw."""
    sandbox, served = supply.sandbox, snapshot.state.ledger.growth.reordered
    followers = [
        pod
        for batch in refused
        if snapshot.view.shapes[batch[0].shape].affinity
        for pod in islice((pod for pod in batch if pod.key not in served), 1)
    ]
    leaders = {
        (arrival.group, sandbox.equivalence_key(pod)): pod
        for name, arrival in (supply.promised.items() if followers else ())
        if _is_revocable(snapshot, name, arrival)
        for pod in sandbox.pods_on(name)
    }
    for follower in followers:
        peers = {key: pod for (key, _), pod in leaders.items() if sandbox.is_peer(follower, pod)}
        yield from ((snapshot.groups[key], leader, follower) for key, leader in peers.items())


def _is_revocable(snapshot: ClusterSnapshot, name: str, arrival: UpcomingNode) -> bool:
    """A set is about to fill an empty slot, so we wait for the Machine and name it."""
    group = snapshot.groups[arrival.group]
    promise = group.record.promise(arrival.promise)
    is_ours = bool(promise and promise.nodes and not promise.dry_run)
    is_named = bool(arrival.machine) or group.spec.kind == "MachinePool"
    return is_ours and is_named and name not in snapshot.view.nodes


def _in_the_way(
    snapshot: ClusterSnapshot, supply: Supply, group: NodeGroup, follower: Pod
) -> list[str]:
    """All that are ordered from the group: any that stayed would come first and get the leader."""
    sandbox = supply.sandbox
    names = [
        name
        for name, arrival in supply.promised.items()
        if arrival.group == group.key and _is_revocable(snapshot, name, arrival)
    ]
    hosts = sum(any(sandbox.is_peer(follower, p) for p in sandbox.pods_on(name)) for name in names)
    return names if len(names) - hosts <= MOST_BYSTANDERS else []


def _by_kind(sandbox: Sandbox, batches: list[Batch]) -> Counter[Hashable]:
    return Counter(sandbox.equivalence_key(pod) for batch in batches for pod in batch)
