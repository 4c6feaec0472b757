"""The scale-down half of a planning pass: asks the methods, and logs what has changed."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime

from controller.model.change import CapacityChange
from controller.model.event import Decision
from controller.model.events import scale_down as events
from controller.model.events.removal import RemovalDecided
from controller.model.reason import Reason
from controller.model.reasons.disruption import AlreadyRehearsed
from controller.model.reasons.disruption_methods import NodeLongUnneeded
from controller.planning.disruption.budgets import Budgets
from controller.planning.disruption.method import Method
from controller.planning.disruption.methods import METHODS
from controller.planning.disruption.replacements import finish_replacement
from controller.planning.disruption.scan import NODES_PER_SLICE, Scan
from controller.planning.disruption.selection import Selection
from controller.planning.disruption.soft_taints import soft_taints
from controller.planning.disruption.take_back import is_busy, take_back
from controller.planning.scale_up.unmet import UnmetDemand
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.snapshot.node_group import NodeGroup
from controller.state.removals import Removal


@dataclass(frozen=True, slots=True)
class Slice:
    decisions: list[Decision]
    next_cursor: int
    """Where the next pass goes on; 0 once all is done."""


def make_way(unmet: UnmetDemand) -> CapacityChange | None:
    """For scale-up to call when pods wait and it can buy nothing for them."""
    changes = (method.make_way(unmet.snapshot, unmet) for method in METHODS)
    return next(filter(None, changes), None)


def take_back_urgently(snapshot: ClusterSnapshot) -> Iterator[RemovalDecided]:
    """What cannot wait for a scan, nor for a drain to end."""
    urgent = [method for method in METHODS if method.urgent]
    for group in snapshot.node_groups:
        running = (each for each in group.removals if each.step)
        if not group.write_under_way and all(map(_is_of_idle_nodes, running)):
            decision = _take_back(snapshot, group, urgent)
            if isinstance(decision, RemovalDecided):
                yield decision


def scale_down(snapshot: ClusterSnapshot, cursor: int, scanned: datetime | None) -> Slice:
    if not cursor and (finished := finish_replacement(snapshot)):
        return Slice(finished, cursor)
    decisions: list[Decision] = [*_take_back_all(snapshot)]
    if any(isinstance(decision, RemovalDecided) for decision in decisions):
        return Slice(decisions, cursor)
    scan = Scan(snapshot, METHODS, scanned)
    next_cursor = scan.advance(cursor)
    removals, deferred = _select(snapshot, scan)
    decisions += [*_newly_unneeded(snapshot, scan), *_newly_kept(snapshot, scan)]
    decisions += [*_newly_deferred(snapshot, deferred), *removals]
    chosen = {victim.node for removal in removals for victim in removal.victims}
    replaced = [v.node for change in snapshot.ledger.changes.replacements for v in change.waiting]
    waiting = [*replaced, *(name for name in scan.unneeded if name not in chosen)]
    if taints := soft_taints(snapshot, waiting, scan.kept.keys() - replaced):
        decisions.append(taints)
    return Slice(decisions, next_cursor)


def _is_of_idle_nodes(removal: Removal) -> bool:
    return any(isinstance(victim.motive, NodeLongUnneeded) for victim in removal.intent.victims)


def _take_back(
    snapshot: ClusterSnapshot, group: NodeGroup, methods: Iterable[Method]
) -> RemovalDecided | events.TakeBackDeferred | None:
    parts = [part for method in methods for part in method.take_back(snapshot, group)]
    return take_back(snapshot, group, parts) if parts else None


def _take_back_all(snapshot: ClusterSnapshot) -> Iterator[Decision]:
    logged = snapshot.ledger.idleness.remains
    for group in snapshot.node_groups:
        match decision := None if is_busy(group) else _take_back(snapshot, group, METHODS):
            case RemovalDecided():
                yield decision
            case events.TakeBackDeferred() if decision.reason.is_news(logged.get(group.key)):
                yield decision


def _select(
    snapshot: ClusterSnapshot, scan: Scan
) -> tuple[list[RemovalDecided], dict[str, Reason]]:
    """Of the unneeded nodes whose time has come: those that go now, and why each other waits."""
    ledger = snapshot.ledger
    timers = ledger.idleness.timers
    due = [
        candidate
        for name, candidate in scan.candidates.items()
        if name in scan.unneeded and snapshot.clock.has_passed(scan.unneeded[name].removable_at)
        # A finding is logged before it is acted on, even when the unneeded time is zero.
        if name in timers
    ]
    if not due:
        return [], {}
    selection, budgets = Selection(snapshot, scan.simulation), Budgets(snapshot)
    deferred: dict[str, Reason] = {}
    # A group whose removals fail must not take every turn from the others.
    for candidate in sorted(due, key=lambda each: ledger.shrinkage.of(each.group.key).is_failing):
        name = candidate.node.key
        motive, hints = scan.drains[name].motive, scan.unneeded[name].relocations
        if timers[name].rehearsed and snapshot.settings.dry_run:
            deferred[name] = AlreadyRehearsed()
            continue
        outcome = budgets.blocker(candidate) or selection.add(candidate, motive, hints)
        if isinstance(outcome, Reason):
            deferred[name] = outcome
        else:
            budgets.take(candidate)
    return selection.removals(), deferred


def _newly_unneeded(snapshot: ClusterSnapshot, scan: Scan) -> Iterator[events.NodeUnneeded]:
    timers = snapshot.ledger.idleness.timers
    for name, found in scan.unneeded.items():
        logged = timers[name].finding if name in timers else None
        if not logged or logged.removable_at != found.removable_at or logged.ready != found.ready:
            yield found


def _newly_kept(snapshot: ClusterSnapshot, scan: Scan) -> Iterator[events.NodeKept]:
    """Those that end a timer come first, because a pass logs only so many."""
    ledger = snapshot.ledger
    timers, logged = ledger.idleness.timers, ledger.idleness.kept
    # The intent to remove a node says all there is to say about it.
    victims = {v.node for removal in ledger.changes.removals.values() for v in removal.victims}
    changed = [
        name
        for name, reason in scan.kept.items()
        if name not in victims and (name not in logged or reason.is_news(logged[name].reason))
    ]
    changed.sort(key=lambda name: (name not in timers, name not in scan.candidates, name))
    for name in changed[:NODES_PER_SLICE]:
        group, _ = snapshot.membership.get(name, (None, None))
        yield events.NodeKept(name, group.key if group else "", scan.kept[name])


def _newly_deferred(
    snapshot: ClusterSnapshot, deferred: dict[str, Reason]
) -> Iterator[events.RemovalDeferred]:
    for name, reason in deferred.items():
        timer = snapshot.ledger.idleness.timers[name]
        if reason.is_news(timer.deferred):
            yield events.RemovalDeferred(name, timer.finding.group, reason)
