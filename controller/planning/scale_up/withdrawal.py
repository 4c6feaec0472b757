"""Withdraws ordered nodes that would strand a follower which came after the order.

To buy a better node beside them would not do: the leader goes to whichever comes first. Their
promise covers its pods until replicas have been lowered, so nothing is bought before that, and
nothing is lost if the removal fails.
"""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import replace
from itertools import islice

from controller.model.events.removal import RemovalDecided
from controller.model.facts.pods import Pod
from controller.model.reasons.motives import NeverBecameNode
from controller.model.reasons.room import NoRoomForCompanion
from controller.planning.census import Census
from controller.planning.roster import Roster
from controller.planning.scale_down.take_back import withdraw
from controller.planning.scale_up.demand import Batch
from controller.planning.scale_up.packing import Placements, cover
from controller.planning.scale_up.purchase import Purchase
from controller.planning.supply import Arrival, Supply
from controller.planning.templates import Template
from controller.scheduling.sandbox import Sandbox

MOST_FOLLOWERS_TRIED = 4
"""Kinds of pod in one pass. Each costs a packing of all pending pods, or several."""
MOST_ROUNDS = 4
"""A leader that has still more ordered nodes to go to is not worth starting them all again."""


def withdrawal(
    census: Census, supply: Supply, batches: list[Batch], refused: list[Batch]
) -> RemovalDecided | None:
    """`supply` holds the `batches` as they were packed, which left the `refused` without a node."""
    stranded = _stranded(census, supply, refused)
    for roster, leader, follower in islice(stranded, MOST_FOLLOWERS_TRIED):
        if arrivals := _in_the_way(census, roster, follower, batches, refused):
            cause = NoRoomForCompanion(leader.key, follower.key)
            parts = [
                (
                    replace(promise, machines=[*filter(None, own)], vacancies=own.count("")),
                    NeverBecameNode(promise.id, cause),
                )
                for promise in roster.record.promises
                if (own := [each.machine for each in arrivals if each.promise == promise.id])
            ]
            if decision := withdraw(census, roster, parts):
                return decision
    return None


def _stranded(
    census: Census, supply: Supply, refused: list[Batch]
) -> Iterator[tuple[Roster, Pod, Pod]]:
    """Each follower with a leader that waits for a node which we can still withdraw."""
    sandbox, served = supply.sandbox, census.state.ledger.growth.reordered
    followers = [
        pod
        for batch in refused
        if census.view.shapes[batch[0].shape].affinity
        for pod in islice((pod for pod in batch if pod.key not in served), 1)
    ]
    leaders = {
        (arrival.group, sandbox.likeness(pod)): pod
        for name, arrival in (supply.promised.items() if followers else ())
        if _is_revocable(census, name, arrival)
        for pod in sandbox.pods_on(name)
    }
    for follower in followers:
        peers = {key: pod for (key, _), pod in leaders.items() if sandbox.is_peer(follower, pod)}
        yield from ((census.rosters[key], leader, follower) for key, leader in peers.items())


def _is_revocable(census: Census, name: str, arrival: Arrival) -> bool:
    """A set is about to fill an empty slot, so we wait for the Machine and name it."""
    roster = census.rosters[arrival.group]
    promise = roster.record.promise(arrival.promise)
    is_ours = bool(promise and promise.nodes and not promise.dry_run)
    is_named = bool(arrival.machine) or roster.group.kind == "MachinePool"
    return is_ours and is_named and name not in census.view.nodes


def _in_the_way(
    census: Census, roster: Roster, follower: Pod, batches: list[Batch], refused: list[Batch]
) -> list[Arrival]:
    """The group's nodes without which more such followers would run, and no other pod less."""
    template = census.templates.of(roster)
    if not isinstance(template, Template):
        return []
    supply, withdrawn = Supply(census), list[Arrival]()
    sandbox = supply.sandbox
    for _ in range(MOST_ROUNDS + 1):
        start = sandbox.mark()
        placed, uncovered = cover(supply, batches)
        if not (hosts := _hosts_of_leaders(census, supply, roster, follower, placed)):
            break
        sandbox.rollback(start)
        for name in hosts:
            sandbox.remove_node(name)
            withdrawn.append(supply.promised.pop(name))
    else:
        return []
    purchase = Purchase(census, supply)
    purchase.basket.allowance.release(template, len(withdrawn))
    before, after = _by_kind(sandbox, refused), _by_kind(sandbox, purchase.buy(uncovered))
    kind = sandbox.likeness(follower)
    return withdrawn if after <= before and after[kind] < before[kind] else []


def _hosts_of_leaders(
    census: Census, supply: Supply, roster: Roster, follower: Pod, placed: Placements
) -> list[str]:
    return [
        name
        for name, arrival in supply.promised.items()
        if arrival.group == roster.key and _is_revocable(census, name, arrival)
        if any(supply.sandbox.is_peer(follower, pod) for pod in placed.get(name, ()))
    ]


def _by_kind(sandbox: Sandbox, batches: list[Batch]) -> Counter[Hashable]:
    return Counter(sandbox.likeness(pod) for batch in batches for pod in batch)
