"""Removes what is left of broken promises and of lost nodes, even if scale-down is disabled."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace

from controller.model.events.removal import RemovalDecided, Victim
from controller.model.events.scale_down import TakeBackDeferred
from controller.model.facts.groups import Unreadable
from controller.model.facts.machines import Machine
from controller.model.reason import Reason
from controller.model.reasons.groups import AtMaximum
from controller.model.reasons.keeping import ObjectUnreadable, PausedObject, RecentlyFailed
from controller.model.reasons.motives import NeverBecameNode, NodeLongGone, NodeLongUnneeded
from controller.model.reasons.promises import SlotBlocked, SlotOvertaken
from controller.model.reasons.removal import (
    BelowFloor,
    ProviderWouldChoose,
    RolloutWouldSpendSlack,
    WouldUndercutMinimum,
)
from controller.planning.census import Census
from controller.planning.members import Member, Standing
from controller.planning.promises import REFUSAL_PATIENCE
from controller.planning.roster import Roster
from controller.planning.scale_down.blockers import Blockers, needs_room, pods_on
from controller.planning.scale_down.eligibility import (
    foreign_mark,
    machine_blocker,
    shrink_blocker,
)
from controller.planning.scale_down.selection import removal_of
from controller.state.growth import Promise
from controller.state.removals import Removal

_Doomed = tuple[Member, Machine, Reason]


def take_back(census: Census) -> Iterator[RemovalDecided | TakeBackDeferred]:
    for roster in census.node_groups:
        # One at a time, since until its decrement a removal's slots still look unfilled.
        if roster.write_under_way or any(each.step for each in roster.removals):
            continue
        broken = [
            (promise, NeverBecameNode(promise.id, promise.broken))
            for promise in roster.record.promises
            if promise.broken
            and not _is_rehearsed(census, roster, promise)
            and not _may_yet_serve(census, roster, promise)
        ]
        broken += _unwanted(census, roster)
        lost = [*_long_lost(census, roster)]
        decision = _Remains(census, roster, broken, lost).decision() if broken or lost else None
        if isinstance(decision, TakeBackDeferred):
            logged = census.state.ledger.idleness.remains.get(roster.key)
            if not logged or logged.gist() != decision.reason.gist():
                yield decision
        elif decision:
            yield decision


def take_back_overtaken(census: Census) -> Iterator[RemovalDecided]:
    """Such a slot is filled the moment that a deletion ends, so it cannot wait for a scan."""
    for roster in census.node_groups:
        running = (each for each in roster.removals if each.step)
        if roster.write_under_way or not all(map(_is_of_idle_nodes, running)):
            continue
        if unwanted := _unwanted(census, roster):
            decision = _Remains(census, roster, unwanted, []).decision()
            if isinstance(decision, RemovalDecided):
                yield decision


def withdraw(
    census: Census, roster: Roster, parts: list[tuple[Promise, NeverBecameNode]]
) -> RemovalDecided | None:
    """Takes back these parts of promises that still stand: all of them, or none."""
    if roster.write_under_way or any(each.step for each in roster.removals):
        return None
    decision = _Remains(census, roster, parts, []).decision()
    if not isinstance(decision, RemovalDecided) or decision.replace:
        return None
    wanted = sum(promise.outstanding for promise, _ in parts)
    return decision if len(decision.victims) + decision.vacancies == wanted else None


def _unwanted(census: Census, roster: Roster) -> list[tuple[Promise, NeverBecameNode]]:
    return [
        (promise, NeverBecameNode(promise.id, SlotOvertaken()))
        for promise in _overtaken(census, roster)
        if not _is_rehearsed(census, roster, promise)
    ]


def _is_rehearsed(census: Census, roster: Roster, promise: Promise) -> bool:
    last = census.state.ledger.idleness.rehearsed_remains.get(roster.key, 0)
    return census.settings.dry_run and promise.id <= last


def _is_of_idle_nodes(removal: Removal) -> bool:
    return any(isinstance(victim.motive, NodeLongUnneeded) for victim in removal.intent.victims)


def _may_yet_serve(census: Census, roster: Roster, promise: Promise) -> bool:
    """While it may yet get a node, a Machine stays for pods that have no other node coming.

    One that someone else asked for gets all of its time.
    """
    if not roster.may_come_until(promise):
        return False
    verdicts = census.state.ledger.growth.verdicts
    shapes = {load.shape for node in promise.nodes for load in node}
    return not promise.nodes or any(
        pod.shape in shapes and not (pod.key in verdicts and verdicts[pod.key].is_covered)
        for pod in census.view.unbound_pods.values()
    )


def _overtaken(census: Census, roster: Roster) -> list[Promise]:
    """The slots behind deleting Machines, once we have bought past those Machines.

    Each would become a second node for the same pods as soon as the deletion ends.
    """
    promises, grown = roster.record.promises, roster.record.grown
    blocked = [each for each in promises if isinstance(each.held, SlotBlocked) and not each.nodes]
    if not (blocked and grown) or roster.is_split or roster.group.kind == "MachinePool":
        return []
    if roster.slots(roster.replicas).open:
        return []
    # A victim of ours takes its slot with it. Any other that leaves later needs one.
    ours = {v.machine for each in roster.removals if not each.intent.replace for v in each.victims}
    for member in roster.having(Standing.LEAVING):
        began = member.machine and member.machine.deleting
        pods = pods_on(census.view, member.node.key) if member.node else []
        is_later = member.key not in ours and (not began or began > grown)
        if is_later or any(needs_room(*each, census.settings) for each in pods):
            return []
    counted_on = {verdict.gist[0] for verdict in census.state.ledger.growth.verdicts.values()}
    return [each for each in blocked if not each.broken and f"#{each.id}" not in counted_on]


def _long_lost(census: Census, roster: Roster) -> Iterator[_Doomed]:
    """A kubelet registers again when it restarts, so a Machine gets the time to do that."""
    growth, lost = census.state.ledger.growth, roster.having(Standing.LOST)
    is_full = bool(lost) and roster.size >= roster.group.maximum
    pods_wait = is_full and any(AtMaximum.__name__ in v.gist for v in growth.verdicts.values())
    for member, machine in ((each, each.machine) for each in lost if each.machine):
        # Pods outlast their Node by up to a minute, and would make the removal fail.
        in_the_way = pods_wait and not census.view.pods_by_node[machine.node]
        patience = REFUSAL_PATIENCE if in_the_way else roster.settings.max_node_provision_time
        since = growth.troubled[machine.key]
        if census.agenda.has_passed(since + patience):
            seconds = int((census.now - since).total_seconds())
            yield member, machine, NodeLongGone(seconds, in_the_way)


class _Remains:
    def __init__(
        self,
        census: Census,
        roster: Roster,
        broken: list[tuple[Promise, NeverBecameNode]],
        lost: list[_Doomed],
    ) -> None:
        self._census = census
        self._roster = roster
        self._failed = lost + [
            (member, member.machine, motive)
            for promise, motive in broken
            for member in (roster.by_key.get(key) for key in promise.machines)
            if member and member.machine and self._never_served(member, member.machine, promise)
        ]
        self._slots = sum(promise.vacancies for promise, _ in broken)
        self._slot_motive = next((motive for promise, motive in broken if promise.vacancies), None)

    def decision(self) -> RemovalDecided | TakeBackDeferred | None:
        """Takes as much as the floor allows."""
        census, roster = self._census, self._roster
        if not self._failed and not self._slots:
            return None
        if reason := shrink_blocker(census, roster) or self._after_failure() or self._in_doubt():
            return self._deferred(reason)
        machines: list[Machine] = []
        victims, replaced = [], []
        for member, machine, motive in self._failed:
            refusal = self._objection(member) or roster.floor_breach([*machines, machine])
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
            refusal = self._slot_blocker() or roster.floor_breach(machines, 1)
            reason = reason or refusal
            vacancies = 0 if refusal else self._most_vacancies(machines)
        if victims or vacancies:
            return removal_of(roster, victims, vacancies, self._slot_motive if vacancies else None)
        if replaced:
            return replace(removal_of(roster, replaced), replace=True)
        return self._deferred(reason) if reason else None

    def _is_replaceable(self, machine: Machine, refusal: Reason) -> bool:
        """Nothing will come of it, and it is time to try another."""
        backoff = self._roster.record.backoff
        # A rollout waits for a dead Machine for ever, and keeps the floor where it is.
        is_stuck = isinstance(refusal, WouldUndercutMinimum) or (
            self._roster.is_rolling and isinstance(refusal, BelowFloor | RolloutWouldSpendSlack)
        )
        if not (is_stuck and (machine.node_deleted or machine.failure)):
            return False
        return not backoff or self._census.agenda.has_passed(backoff.until)

    def _most_vacancies(self, machines: list[Machine]) -> int:
        """By bisection, since someone may have set replicas to billions."""
        counts, floor_breach = range(1, self._slots + 1), self._roster.floor_breach
        return bisect_left(counts, True, key=lambda count: bool(floor_breach(machines, count)))

    def _never_served(self, member: Member, machine: Machine, promise: Promise) -> bool:
        if member.standing is not Standing.STARTING or machine.updating:
            return False
        if member.node is None:
            # With a nodeRef it did register, and it may be our view of Nodes that is wrong.
            return not machine.node
        # A node that we did not ask for, or that runs pods, is judged as an unready node instead.
        census = self._census
        pods = pods_on(census.view, member.node.key)
        idle = not any(needs_room(pod, shape, census.settings) for pod, shape in pods)
        blockers = Blockers(census.view, census.settings, census.agenda)
        return bool(promise.nodes) and idle and not blockers.blocker(machine, pods)

    def _objection(self, member: Member) -> Reason | None:
        census = self._census
        if spared := census.state.ledger.removals.spared.get(member.key):
            until = spared.time + census.settings.unremovable_node_recheck_timeout
            if not census.agenda.has_passed(until):
                return RecentlyFailed(until, spared.reason)
        return machine_blocker(census, member)

    def _after_failure(self) -> Reason | None:
        """Longer than the pause that a failure imposes on other groups, so they get their turn."""
        census = self._census
        record, settings = census.state.ledger.removals.of(self._roster.key), census.settings
        if not (record.failed and record.failure):
            return None
        pause = settings.scale_down_delay_after_failure + settings.unremovable_node_recheck_timeout
        until = record.failed + pause
        return None if census.agenda.has_passed(until) else RecentlyFailed(until, record.failure)

    def _in_doubt(self) -> Reason | None:
        """A Node that cannot be read may be the very one that seems never to have come."""
        for key, found in self._census.view.all(Unreadable).items():
            if key.startswith("Node/"):
                return ObjectUnreadable(key, found.problem)
        return None

    def _slot_blocker(self) -> Reason | None:
        paused = (PausedObject(each.key) for each in self._roster.sets if each.paused)
        return next(paused, None) or foreign_mark(self._roster) or self._unreported_node()

    def _unreported_node(self) -> Reason | None:
        """A new Node that is in no group may be the pool's, if its provider is slow to say so."""
        census, roster = self._census, self._roster
        if roster.group.kind != "MachinePool":
            return None
        since = min(promise.made for promise in roster.record.promises)
        new = (node for node in census.view.nodes.values() if node.created >= since)
        unreported = any(node.key not in census.membership for node in new)
        return ProviderWouldChoose() if unreported else None

    def _deferred(self, reason: Reason) -> TakeBackDeferred:
        machines = tuple(member.key for member, _, _ in self._failed)
        return TakeBackDeferred(self._roster.key, machines, self._slots, reason)
