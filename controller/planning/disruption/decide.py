"""The scale-down half of a planning pass."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import islice

from controller.model.event import Decision
from controller.model.events.removal import RemovalDecided
from controller.model.events.scale_down import NodeKept, NodeUnneeded, RemovalDeferred
from controller.model.reason import Reason
from controller.planning.disruption.methods.failed_machines import take_back
from controller.planning.disruption.scan import NODES_PER_SLICE, Survey
from controller.planning.disruption.selection import Selection
from controller.planning.disruption.soft_taints import soft_taints
from controller.planning.snapshot.cluster import ClusterSnapshot


@dataclass(frozen=True, slots=True)
class Slice:
    decisions: list[Decision]
    next_cursor: int
    """Where the next pass goes on among the candidates; 0 once all have been judged."""


def scale_down(snapshot: ClusterSnapshot, cursor: int, scanned: datetime | None) -> Slice:
    decisions: list[Decision] = [*take_back(snapshot)]
    if any(isinstance(decision, RemovalDecided) for decision in decisions):
        return Slice(decisions, cursor)
    survey = Survey(snapshot, scanned)
    next_cursor = survey.advance(cursor)
    selection = Selection(snapshot, survey)
    news = [*_new_findings(snapshot, survey), *_new_refusals(snapshot, survey)]
    decisions += [*news, *_new_deferrals(snapshot, selection), *selection.intents()]
    waiting = [name for name in survey.unneeded if name not in selection.chosen]
    if taints := soft_taints(snapshot, waiting, survey.kept):
        decisions.append(taints)
    return Slice(decisions, next_cursor)


def kept(snapshot: ClusterSnapshot, node: str, reason: Reason) -> NodeKept:
    group, _ = snapshot.membership.get(node, (None, None))
    return NodeKept(node, group.key if group else "", reason)


def _new_findings(snapshot: ClusterSnapshot, survey: Survey) -> Iterator[NodeUnneeded]:
    timers = snapshot.state.ledger.idleness.timers
    for name, finding in survey.unneeded.items():
        logged = timers[name].finding if name in timers else None
        if not logged or (logged.removable_at, logged.ready) != (
            finding.removable_at,
            finding.ready,
        ):
            yield finding


def _new_refusals(snapshot: ClusterSnapshot, survey: Survey) -> Iterator[NodeKept]:
    """Those that end a timer come first, because a pass logs only so many."""
    ledger = snapshot.state.ledger
    timers, logged = ledger.idleness.timers, ledger.idleness.kept
    # The intent to remove a node says all there is to say about it.
    victims = {v.node for removal in ledger.changes.removals.values() for v in removal.victims}
    changed = [
        name
        for name, reason in survey.kept.items()
        if name not in victims and not (name in logged and _alike(logged[name].reason, reason))
    ]
    changed.sort(key=lambda name: (name not in timers, name not in survey.candidates, name))
    return (kept(snapshot, name, survey.kept[name]) for name in islice(changed, NODES_PER_SLICE))


def _new_deferrals(snapshot: ClusterSnapshot, selection: Selection) -> Iterator[RemovalDeferred]:
    for name, reason in selection.deferred.items():
        timer = snapshot.state.ledger.idleness.timers[name]
        if not (timer.deferred and _alike(timer.deferred, reason)):
            yield RemovalDeferred(name, timer.finding.group, reason)


def _alike(one: Reason, other: Reason) -> bool:
    return one == other or one.gist() == other.gist()
