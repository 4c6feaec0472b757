"""Turns what the methods would take back from a group into one removal, as far as is safe.

Nothing is drained, so cooldowns, parallelism and the removal simulation do not apply.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace

from controller.model.events.removal import RemovalDecided, Victim
from controller.model.events.scale_down import TakeBackDeferred
from controller.model.facts.groups import Unreadable
from controller.model.facts.machines import Machine
from controller.model.reason import Reason, first_blocker
from controller.model.reasons import limits
from controller.model.reasons.disruption import ObjectUnreadable, PausedObject, RecentlyFailed
from controller.model.reasons.disruption_methods import NeverBecameNode
from controller.planning.disruption.blockers.groups import foreign_mark, shrink_blocker
from controller.planning.disruption.blockers.nodes import machine_blocker, recently_spared
from controller.planning.disruption.blockers.pods import pod_blocker
from controller.planning.disruption.method import TakeBack
from controller.planning.disruption.selection import removal_of
from controller.planning.limits.backoff import backing_off
from controller.planning.limits.floor import floor_blocker
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.snapshot.members import Member, MemberState
from controller.planning.snapshot.node_group import NodeGroup
from controller.planning.snapshot.pods import is_empty
from controller.state.growth import Promise


def unused_part(
    snapshot: ClusterSnapshot, group: NodeGroup, promise: Promise, cause: Reason
) -> TakeBack:
    """The promise's empty slots, and those of its Machines that have never served a pod."""
    members = group.awaited_by(promise)
    machines = (m.machine for m in members if m.machine and _never_served(snapshot, m, promise))
    return TakeBack(NeverBecameNode(promise.id, cause), tuple(machines), promise.vacancies)


def _never_served(snapshot: ClusterSnapshot, member: Member, promise: Promise) -> bool:
    machine, node = member.machine, member.node
    if member.state is not MemberState.STARTING or not machine or machine.updating:
        return False
    if node is None:
        # With a nodeRef it did register, and it may be our view of Nodes that is wrong.
        return not machine.node
    # A node that we did not ask for, or that runs pods, is judged as an unready node instead.
    if not (promise.nodes and is_empty(snapshot, node)):
        return False
    return not pod_blocker(snapshot, machine, node)


def taken_back_in_dry_run(snapshot: ClusterSnapshot, group: NodeGroup, promise: Promise) -> bool:
    """This is a dry run, which has already decided to take the promise back."""
    last = snapshot.ledger.idleness.rehearsed_remains.get(group.key, 0)
    return snapshot.settings.dry_run and promise.id <= last


def is_busy(group: NodeGroup) -> bool:
    """One removal at a time, since until its decrement its slots still look unfilled."""
    return bool(group.write_under_way) or any(each.step for each in group.removals)


def take_back(
    snapshot: ClusterSnapshot, group: NodeGroup, parts: Sequence[TakeBack]
) -> RemovalDecided | TakeBackDeferred | None:
    """Takes as much as the floor allows. If that is nothing, gives the first blocker."""
    failed = [(machine, part.motive) for part in parts for machine in part.machines]
    slots = sum(part.vacancies for part in parts)
    if not failed and not slots:
        return None
    keys = tuple(machine.key for machine, _ in failed)
    if blocker := first_blocker(_GROUP_BLOCKERS, snapshot, group):
        return TakeBackDeferred(group.key, keys, slots, blocker)

    machines: list[Machine] = []
    victims, replaced, blockers = [], [], []
    for machine, motive in failed:
        member = group.by_key[machine.key]
        node = member.node.key if member.node else machine.node
        victim = Victim(machine.key, machine.uid, node, motive)
        if blocker := (
            recently_spared(snapshot, machine)
            or machine_blocker(snapshot, group, member)
            or floor_blocker(group, [*machines, machine])
        ):
            blockers.append(blocker)
            if _is_replaceable(group, machine, blocker):
                replaced.append(victim)
        else:
            machines.append(machine)
            victims.append(victim)
    if slots:
        blocker = _slot_blocker(snapshot, group) or floor_blocker(group, machines, 1)
        if not blocker:
            motive = next(part.motive for part in parts if part.vacancies)
            return removal_of(group, victims, _most_vacancies(group, machines, slots), motive)
        blockers.append(blocker)
    if victims:
        return removal_of(group, victims)
    if replaced:
        return replace(removal_of(group, replaced), replace=True)
    return TakeBackDeferred(group.key, keys, slots, blockers[0])


def _is_replaceable(group: NodeGroup, machine: Machine, blocker: Reason) -> bool:
    """Replicas may not be lowered, but nothing will come of this Machine, so another is tried."""
    # A rollout waits for a dead Machine for ever, and keeps the floor where it is.
    is_stuck = isinstance(blocker, limits.WouldUndercutMinimum) or (
        group.is_rolling and isinstance(blocker, limits.BelowFloor | limits.RolloutWouldSpendSlack)
    )
    if not (is_stuck and (machine.node_deleted or machine.failure)):
        return False
    return not backing_off(group)


def _most_vacancies(group: NodeGroup, machines: list[Machine], slots: int) -> int:
    """By bisection, since someone may have set replicas to billions."""
    counts = range(1, slots + 1)
    return bisect_left(counts, True, key=lambda count: bool(floor_blocker(group, machines, count)))


def _after_failure(snapshot: ClusterSnapshot, group: NodeGroup) -> Reason | None:
    """Longer than the cooldown that a failure imposes on other groups, so they get their turn."""
    record, settings = snapshot.ledger.shrinkage.of(group.key), snapshot.settings
    if not (record.failed and record.failure):
        return None
    pause = settings.scale_down_delay_after_failure + settings.unremovable_node_recheck_timeout
    until = record.failed + pause
    return None if snapshot.clock.has_passed(until) else RecentlyFailed(until, record.failure)


def _unreadable_node(snapshot: ClusterSnapshot, group: NodeGroup) -> Reason | None:
    """A Node that cannot be read may be the very one that seems never to have come."""
    for key, found in snapshot.view.all(Unreadable).items():
        if key.startswith("Node/"):
            return ObjectUnreadable(key, found.problem)
    return None


_GROUP_BLOCKERS = (shrink_blocker, _after_failure, _unreadable_node)


def _slot_blocker(snapshot: ClusterSnapshot, group: NodeGroup) -> Reason | None:
    paused = (PausedObject(each.key) for each in group.sets if each.paused)
    if blocker := next(paused, None) or foreign_mark(group):
        return blocker
    if group.spec.kind != "MachinePool":
        return None
    # A new Node that is in no group may be the pool's, if its provider is slow to say so.
    since = min((promise.made for promise in group.record.promises), default=snapshot.now)
    new = (node for node in snapshot.view.nodes.values() if node.created >= since)
    unreported = any(node.key not in snapshot.membership for node in new)
    return limits.ProviderWouldChoose() if unreported else None
