"""Keeps a group's promises in step with its Machines.

Afterwards every Machine that is starting and every slot without a Machine belongs to exactly one
promise, whether we asked for it or not. That is why a lost log costs no safety: the same capacity
is adopted from the live objects, with a deadline.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import groupby

from controller.model.event import Decision
from controller.model.events.promises import (
    CapacityAdopted,
    MachineAwaited,
    NodeArrived,
    PromiseBroken,
    PromiseHeld,
    PromiseReduced,
    PromiseResumed,
)
from controller.model.reason import Reason
from controller.model.reasons.promises import (
    DryRunLapsed,
    HeldByPreflight,
    MachineFailed,
    NodeLost,
    NoLongerRequested,
    NoMachineYet,
    ProviderRefused,
    SlotBlocked,
    TimedOut,
    UpdatingInPlace,
)
from controller.model.settings import Settings
from controller.planning.limits.group_blockers import pause_of
from controller.planning.snapshot import paused_rollout
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.snapshot.members import Member, MemberState
from controller.planning.snapshot.node_group import NodeGroup
from controller.state.growth import Promise

SHORTEST_TRIAL = timedelta(minutes=5)
"""A Machine's age comes from another clock than ours, so we see for ourselves that it is stuck."""
REFUSAL_PATIENCE = timedelta(seconds=15)
"""A provider that was throttled, or lost a race, has tried again by then."""


def shortest_trial(settings: Settings) -> timedelta:
    return min(settings.max_node_provision_time, SHORTEST_TRIAL)


def by_precedence(promises: list[Promise]) -> list[Promise]:
    """The order in which promises get new Machines: ours first, broken ones last."""
    return sorted(promises, key=lambda item: (bool(item.broken), not item.nodes, item.id))


def match(snapshot: ClusterSnapshot, group: NodeGroup) -> Iterator[Decision]:
    """Accounts for Machines and slots that have come or gone."""
    promises = by_precedence(group.record.promises)
    awaited = {key: promise for promise in promises for key in promise.machines}
    vacancies = {promise.id: promise.vacancies for promise in promises}
    unclaimed = []
    for member in group.members:
        if member.key in awaited:
            if member.state is MemberState.USABLE and member.node:
                yield NodeArrived(awaited[member.key].id, group.key, member.key, member.node.key)
        elif member.state in (MemberState.STARTING, MemberState.UNREADY):
            is_starting = member.state is MemberState.STARTING
            promise = _promise_for(member, promises, vacancies) if is_starting else None
            if promise := promise or _seen_to_fill(snapshot, group, member, vacancies):
                vacancies[promise.id] -= 1
                yield MachineAwaited(promise.id, group.key, member.key)
            elif is_starting:
                unclaimed.append(member)
    yield from _adopt(snapshot, group, unclaimed)

    # While a write is under way, replicas and Machines are known to disagree.
    if group.write_under_way:
        return
    real = [promise for promise in promises if not promise.dry_run]
    surplus = sum(vacancies[item.id] for item in real) - group.slots(group.replicas).total
    # A slot that an unreadable Machine may fill is no node on its way.
    if surplus < 0 and not group.may_have_unseen_members:
        deadline = snapshot.now + group.settings.max_node_provision_time
        yield CapacityAdopted(group.key, (), -surplus, deadline)
    elif surplus > 0:
        yield from _close_vacancies(group, real, vacancies, surplus)


def _promise_for(
    member: Member, promises: list[Promise], vacancies: dict[int, int]
) -> Promise | None:
    """A node that is restarting or updating is not the new node that a promise waits for."""
    return next((item for item in promises if vacancies[item.id] and _is_newer(member, item)), None)


def _seen_to_fill(
    snapshot: ClusterSnapshot, group: NodeGroup, member: Member, vacancies: dict[int, int]
) -> Promise | None:
    """With our clock ahead a new Machine looks old. But we saw its node come and a slot close."""
    if not (member.machine and member.node) or member.node.key in group.record.delivered:
        return None
    appeared = snapshot.ledger.growth.appeared.get(member.node.key)
    real = [item for item in group.record.promises if vacancies[item.id] and not item.dry_run]
    has_closed = sum(vacancies[item.id] for item in real) > group.slots(group.replicas).total
    earlier = (item for item in by_precedence(real) if appeared and appeared >= item.made)
    return next(earlier, None) if has_closed else None


def _is_newer(member: Member, promise: Promise) -> bool:
    updating = isinstance(member.waiting_for, UpdatingInPlace)
    # Creation times are whole seconds, and come from another clock than ours.
    return member.created >= promise.made - timedelta(seconds=5) or not (member.node or updating)


def _adopt(
    snapshot: ClusterSnapshot, group: NodeGroup, unclaimed: list[Member]
) -> Iterator[CapacityAdopted]:
    def deadline(member: Member) -> datetime:
        patience = group.settings.max_node_provision_time
        if isinstance(member.waiting_for, UpdatingInPlace):
            return snapshot.now + patience
        age = max(snapshot.now - member.created, timedelta(0))
        return snapshot.now + max(patience - age, shortest_trial(group.settings))

    # Machines of one minute share a promise. An old one must not take a new one down with it.
    for _, batch in groupby(unclaimed, key=lambda member: deadline(member).timestamp() // 60):
        members = list(batch)
        keys = tuple(member.key for member in members)
        yield CapacityAdopted(group.key, keys, 0, max(map(deadline, members)))


def _close_vacancies(
    group: NodeGroup, promises: list[Promise], vacancies: dict[int, int], surplus: int
) -> Iterator[Decision]:
    """A slot that has closed either got a node while we were not looking, or was taken away."""
    awaited = {key for promise in promises for key in promise.machines}
    unseen = [
        member
        for member in group.having(MemberState.USABLE)
        if member.node
        and member.key not in awaited
        and member.node.key not in group.record.delivered
    ]
    for member in unseen:
        promise = _promise_for(member, promises, vacancies)
        if surplus and promise and member.node:
            vacancies[promise.id] -= 1
            surplus -= 1
            machine = member.key if member.machine else ""
            yield NodeArrived(promise.id, group.key, machine, member.node.key)
    reason = NoLongerRequested(group.replicas, group.spec.replicas_manager)
    for promise in reversed(promises):
        if closed := min(surplus, vacancies[promise.id]):
            surplus -= closed
            yield PromiseReduced(promise.id, group.key, closed, reason)


def time(snapshot: ClusterSnapshot, group: NodeGroup) -> Iterator[Decision]:
    """Stops and restarts each promise's clock, and breaks the promise when it runs out."""
    open_slots = group.slots(group.replicas).open
    for promise in by_precedence(group.record.promises):
        has_open_slot = open_slots > 0
        open_slots -= 0 if promise.dry_run else promise.vacancies
        if promise.broken or (group.write_under_way and not promise.machines):
            continue
        if promise.dry_run and not promise.machines:
            if snapshot.clock.has_passed(promise.deadline):
                yield PromiseReduced(promise.id, group.key, promise.vacancies, DryRunLapsed())
        elif blocker := _clock_blocker(snapshot, group, promise, has_open_slot):
            if blocker.is_news(promise.held):
                yield PromiseHeld(promise.id, group.key, blocker)
        elif promise.held_since:
            deadline = promise.deadline + (snapshot.now - promise.held_since)
            if promise.deadline < promise.held_since:
                # It ran out while we were away, and the Machine that comes now has had no time.
                deadline = snapshot.now + shortest_trial(group.settings)
            yield PromiseResumed(promise.id, group.key, deadline)
        elif broken := _breach(snapshot, group, promise):
            yield broken


def _clock_blocker(
    snapshot: ClusterSnapshot, group: NodeGroup, promise: Promise, has_open_slot: bool
) -> Reason | None:
    """Why the time that passes now says nothing about the group's provider."""
    if paused := pause_of(group.spec, snapshot.view.clusters.get(group.spec.cluster)):
        return paused
    if promise.machines:
        return None
    if paused := paused_rollout.creation_blocker(group):
        return paused
    if group.current_set and group.current_set.preflight_hold:
        return HeldByPreflight(group.current_set.preflight_hold)
    return SlotBlocked(group.leaving) if group.leaving and not has_open_slot else None


def _breach(snapshot: ClusterSnapshot, group: NodeGroup, promise: Promise) -> PromiseBroken | None:
    members = group.awaited_by(promise)
    waits = [member.waiting_for for member in members if member.waiting_for]
    failures = {member.key: cause for member in members if (cause := _failure(snapshot, member))}
    if failures:
        # Each kind of failure is followed up differently. The next pass takes the next kind.
        cause = next(iter(failures.values()))
        failed = tuple(key for key, each in failures.items() if each.code == cause.code)
        has_served = set(failed) <= set(promise.registered)
        return PromiseBroken(promise.id, group.key, cause, failed, backs_off=not has_served)

    deadline = promise.deadline
    registered = [snapshot.ledger.growth.birth(each.node) for each in members if each.node]
    if len(registered) == promise.outstanding:
        deadline = max(deadline, min(registered) + group.settings.max_node_startup_time)
    if not snapshot.clock.has_passed(deadline):
        return None
    error = group.current_set.creation_error if group.current_set else ""
    waiting_for = [*waits, NoMachineYet(error)][0]
    backs_off = not isinstance(waiting_for, UpdatingInPlace)
    machines = tuple(promise.machines)
    return PromiseBroken(promise.id, group.key, TimedOut(waiting_for), machines, backs_off)


def _failure(snapshot: ClusterSnapshot, member: Member) -> Reason | None:
    if isinstance(member.waiting_for, ProviderRefused):
        since = snapshot.ledger.growth.troubled[member.key]
        return member.waiting_for if snapshot.clock.has_passed(since + REFUSAL_PATIENCE) else None
    return member.waiting_for if isinstance(member.waiting_for, MachineFailed | NodeLost) else None
