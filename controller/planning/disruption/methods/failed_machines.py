"""Removes what is left of broken promises and of lost nodes, even if scale-down is disabled."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace

from controller.model.events.removal import RemovalDecided, Victim
from controller.model.events.scale_down import TakeBackDeferred
from controller.model.facts.groups import Unreadable
from controller.model.facts.machines import Machine
from controller.model.reason import Reason
from controller.model.reasons.disruption import ObjectUnreadable, PausedObject, RecentlyFailed
from controller.model.reasons.disruption_methods import (
    NeverBecameNode,
    NodeLongGone,
    NodeLongUnneeded,
)
from controller.model.reasons.limits import (
    AtMaximum,
    BelowFloor,
    ProviderWouldChoose,
    RolloutWouldSpendSlack,
    WouldUndercutMinimum,
)
from controller.model.reasons.promises import SlotBlocked, SlotOvertaken
from controller.planning.disruption.blockers.groups import foreign_mark, shrink_blocker
from controller.planning.disruption.blockers.pods import PodBlockers
from controller.planning.disruption.candidates import (
    machine_blocker,
)
from controller.planning.disruption.selection import removal_of
from controller.planning.limits.floor import floor_blocker
from controller.planning.scale_up.promises import REFUSAL_PATIENCE
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.snapshot.members import Member, MemberState
from controller.planning.snapshot.node_group import NodeGroup
from controller.planning.snapshot.pods import needs_room, pods_on
from controller.state.growth import Promise
from controller.state.removals import Removal

_Doomed = tuple[Member, Machine, Reason]


def take_back(snapshot: ClusterSnapshot) -> Iterator[RemovalDecided | TakeBackDeferred]:
    for group in snapshot.node_groups:
        # One at a time, since until its decrement a removal's slots still look unfilled.
        if group.write_under_way or any(each.step for each in group.removals):
            continue
        broken = [
            (promise, NeverBecameNode(promise.id, promise.broken))
            for promise in group.record.promises
            if promise.broken
            and not _is_rehearsed(snapshot, group, promise)
            and not _may_yet_serve(snapshot, group, promise)
        ]
        broken += _unwanted(snapshot, group)
        lost = [*_long_lost(snapshot, group)]
        decision = _Remains(snapshot, group, broken, lost).decision() if broken or lost else None
        if isinstance(decision, TakeBackDeferred):
            logged = snapshot.state.ledger.idleness.remains.get(group.key)
            if not logged or logged.gist() != decision.reason.gist():
                yield decision
        elif decision:
            yield decision


def take_back_overtaken(snapshot: ClusterSnapshot) -> Iterator[RemovalDecided]:
    """Such a slot is filled the moment that a deletion ends, so it cannot wait for a scan."""
    for group in snapshot.node_groups:
        running = (each for each in group.removals if each.step)
        if group.write_under_way or not all(map(_is_of_idle_nodes, running)):
            continue
        if unwanted := _unwanted(snapshot, group):
            decision = _Remains(snapshot, group, unwanted, []).decision()
            if isinstance(decision, RemovalDecided):
                yield decision


def withdraw(
    snapshot: ClusterSnapshot, group: NodeGroup, parts: list[tuple[Promise, NeverBecameNode]]
) -> RemovalDecided | None:
    """Takes back these parts of promises that still stand: all of them, or none."""
    if group.write_under_way or any(each.step for each in group.removals):
        return None
    decision = _Remains(snapshot, group, parts, []).decision()
    if not isinstance(decision, RemovalDecided) or decision.replace:
        return None
    wanted = sum(promise.outstanding for promise, _ in parts)
    return decision if len(decision.victims) + decision.vacancies == wanted else None


def _unwanted(snapshot: ClusterSnapshot, group: NodeGroup) -> list[tuple[Promise, NeverBecameNode]]:
    return [
        (promise, NeverBecameNode(promise.id, SlotOvertaken()))
        for promise in _overtaken(snapshot, group)
        if not _is_rehearsed(snapshot, group, promise)
    ]


def _is_rehearsed(snapshot: ClusterSnapshot, group: NodeGroup, promise: Promise) -> bool:
    last = snapshot.state.ledger.idleness.rehearsed_remains.get(group.key, 0)
    return snapshot.settings.dry_run and promise.id <= last


def _is_of_idle_nodes(removal: Removal) -> bool:
    return any(isinstance(victim.motive, NodeLongUnneeded) for victim in removal.intent.victims)


def _may_yet_serve(snapshot: ClusterSnapshot, group: NodeGroup, promise: Promise) -> bool:
    """While it may yet get a node, a Machine stays for pods that have no other node coming.

    One that someone else asked for gets all of its time.
    """
    if not group.may_come_until(promise):
        return False
    verdicts = snapshot.state.ledger.growth.answers
    shapes = {load.shape for node in promise.nodes for load in node}
    return not promise.nodes or any(
        pod.shape in shapes and not (pod.key in verdicts and verdicts[pod.key].is_covered)
        for pod in snapshot.view.unbound_pods.values()
    )


def _overtaken(snapshot: ClusterSnapshot, group: NodeGroup) -> list[Promise]:
    """The slots behind deleting Machines, once we have bought past those Machines.

    Each would become a second node for the same pods as soon as the deletion ends.
    """
    promises, grown = group.record.promises, group.record.grown
    blocked = [each for each in promises if isinstance(each.held, SlotBlocked) and not each.nodes]
    if not (blocked and grown) or group.is_split or group.spec.kind == "MachinePool":
        return []
    if group.slots(group.replicas).open:
        return []
    # A victim of ours takes its slot with it. Any other that leaves later needs one.
    ours = {v.machine for each in group.removals if not each.intent.replace for v in each.victims}
    for member in group.having(MemberState.LEAVING):
        began = member.machine and member.machine.deleting
        pods = pods_on(snapshot.view, member.node.key) if member.node else []
        is_later = member.key not in ours and (not began or began > grown)
        if is_later or any(needs_room(*each, snapshot.settings) for each in pods):
            return []
    counted_on = {verdict.gist[0] for verdict in snapshot.state.ledger.growth.answers.values()}
    return [each for each in blocked if not each.broken and f"#{each.id}" not in counted_on]


def _long_lost(snapshot: ClusterSnapshot, group: NodeGroup) -> Iterator[_Doomed]:
    """A kubelet registers again when it restarts, so a Machine gets the time to do that."""
    growth, lost = snapshot.state.ledger.growth, group.having(MemberState.LOST)
    is_full = bool(lost) and group.size >= group.spec.maximum
    pods_wait = is_full and any(AtMaximum.__name__ in v.gist for v in growth.answers.values())
    for member, machine in ((each, each.machine) for each in lost if each.machine):
        # Pods outlast their Node by up to a minute, and would make the removal fail.
        in_the_way = pods_wait and not snapshot.view.pods_by_node[machine.node]
        patience = REFUSAL_PATIENCE if in_the_way else group.settings.max_node_provision_time
        since = growth.troubled[machine.key]
        if snapshot.clock.has_passed(since + patience):
            seconds = int((snapshot.now - since).total_seconds())
            yield member, machine, NodeLongGone(seconds, in_the_way)


class _Remains:
    def __init__(
        self,
        snapshot: ClusterSnapshot,
        group: NodeGroup,
        broken: list[tuple[Promise, NeverBecameNode]],
        lost: list[_Doomed],
    ) -> None:
        self._snapshot = snapshot
        self._group = group
        self._failed = lost + [
            (member, member.machine, motive)
            for promise, motive in broken
            for member in (group.by_key.get(key) for key in promise.machines)
            if member and member.machine and self._never_served(member, member.machine, promise)
        ]
        self._slots = sum(promise.vacancies for promise, _ in broken)
        self._slot_motive = next((motive for promise, motive in broken if promise.vacancies), None)

    def decision(self) -> RemovalDecided | TakeBackDeferred | None:
        """Takes as much as the floor allows."""
        snapshot, group = self._snapshot, self._group
        if not self._failed and not self._slots:
            return None
        if reason := shrink_blocker(snapshot, group) or self._after_failure() or self._in_doubt():
            return self._deferred(reason)
        machines: list[Machine] = []
        victims, replaced = [], []
        for member, machine, motive in self._failed:
            refusal = self._objection(member) or floor_blocker(group, [*machines, machine])
            reason = reason or refusal
            node = member.node.key if member.node else machine.node
            victim = Victim(machine.key, machine.uid, node, motive)
            if not refusal:
                machines.append(machine)
                victims.append(victim)
            elif self._is_replaceable(machine, refusal):
                replaced.append(victim)
        vacancies = 0
        if self._slots:
            refusal = self._slot_blocker() or floor_blocker(group, machines, 1)
            reason = reason or refusal
            vacancies = 0 if refusal else self._most_vacancies(machines)
        if victims or vacancies:
            return removal_of(group, victims, vacancies, self._slot_motive if vacancies else None)
        if replaced:
            return replace(removal_of(group, replaced), replace=True)
        return self._deferred(reason) if reason else None

    def _is_replaceable(self, machine: Machine, refusal: Reason) -> bool:
        """Nothing will come of it, and it is time to try another."""
        backoff = self._group.record.backoff
        # A rollout waits for a dead Machine for ever, and keeps the floor where it is.
        is_stuck = isinstance(refusal, WouldUndercutMinimum) or (
            self._group.is_rolling and isinstance(refusal, BelowFloor | RolloutWouldSpendSlack)
        )
        if not (is_stuck and (machine.node_deleted or machine.failure)):
            return False
        return not backoff or self._snapshot.clock.has_passed(backoff.until)

    def _most_vacancies(self, machines: list[Machine]) -> int:
        """By bisection, since someone may have set replicas to billions."""
        counts, group = range(1, self._slots + 1), self._group
        return bisect_left(
            counts, True, key=lambda count: bool(floor_blocker(group, machines, count))
        )

    def _never_served(self, member: Member, machine: Machine, promise: Promise) -> bool:
        if member.state is not MemberState.STARTING or machine.updating:
            return False
        if member.node is None:
            # With a nodeRef it did register, and it may be our view of Nodes that is wrong.
            return not machine.node
        # A node that we did not ask for, or that runs pods, is judged as an unready node instead.
        snapshot = self._snapshot
        pods = pods_on(snapshot.view, member.node.key)
        idle = not any(needs_room(pod, shape, snapshot.settings) for pod, shape in pods)
        blockers = PodBlockers(snapshot.view, snapshot.settings, snapshot.clock)
        return bool(promise.nodes) and idle and not blockers.blocker(machine, pods)

    def _objection(self, member: Member) -> Reason | None:
        snapshot = self._snapshot
        if spared := snapshot.state.ledger.shrinkage.spared.get(member.key):
            until = spared.time + snapshot.settings.unremovable_node_recheck_timeout
            if not snapshot.clock.has_passed(until):
                return RecentlyFailed(until, spared.reason)
        return machine_blocker(snapshot, member)

    def _after_failure(self) -> Reason | None:
        """Longer than the pause that a failure imposes on other groups, so they get their turn."""
        snapshot = self._snapshot
        record, settings = snapshot.state.ledger.shrinkage.of(self._group.key), snapshot.settings
        if not (record.failed and record.failure):
            return None
        pause = settings.scale_down_delay_after_failure + settings.unremovable_node_recheck_timeout
        until = record.failed + pause
        return None if snapshot.clock.has_passed(until) else RecentlyFailed(until, record.failure)

    def _in_doubt(self) -> Reason | None:
        """A Node that cannot be read may be the very one that seems never to have come."""
        for key, found in self._snapshot.view.all(Unreadable).items():
            if key.startswith("Node/"):
                return ObjectUnreadable(key, found.problem)
        return None

    def _slot_blocker(self) -> Reason | None:
        paused = (PausedObject(each.key) for each in self._group.sets if each.paused)
        return next(paused, None) or foreign_mark(self._group) or self._unreported_node()

    def _unreported_node(self) -> Reason | None:
        """A new Node that is in no group may be the pool's, if its provider is slow to say so."""
        snapshot, group = self._snapshot, self._group
        if group.spec.kind != "MachinePool":
            return None
        since = min(promise.made for promise in group.record.promises)
        new = (node for node in snapshot.view.nodes.values() if node.created >= since)
        unreported = any(node.key not in snapshot.membership for node in new)
        return ProviderWouldChoose() if unreported else None

    def _deferred(self, reason: Reason) -> TakeBackDeferred:
        machines = tuple(member.key for member, _, _ in self._failed)
        return TakeBackDeferred(self._group.key, machines, self._slots, reason)
