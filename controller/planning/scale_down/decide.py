"""The scale-down half of a planning pass."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import islice

from controller.model.event import Decision
from controller.model.events.removal import RemovalDecided
from controller.model.events.scale_down import NodeKept, NodeUnneeded, RemovalDeferred
from controller.model.reason import Reason
from controller.planning.census import Census
from controller.planning.scale_down.selection import Selection
from controller.planning.scale_down.soft_taints import soft_taints
from controller.planning.scale_down.survey import NODES_PER_SLICE, Survey
from controller.planning.scale_down.take_back import take_back


@dataclass(frozen=True, slots=True)
class Slice:
    decisions: list[Decision]
    next_cursor: int
    """Where the next pass goes on among the candidates; 0 once all have been judged."""


def scale_down(census: Census, cursor: int, scanned: datetime | None) -> Slice:
    decisions: list[Decision] = [*take_back(census)]
    if any(isinstance(decision, RemovalDecided) for decision in decisions):
        return Slice(decisions, cursor)
    survey = Survey(census, scanned)
    next_cursor = survey.advance(cursor)
    selection = Selection(census, survey)
    news = [*_new_findings(census, survey), *_new_refusals(census, survey)]
    decisions += [*news, *_new_deferrals(census, selection), *selection.intents()]
    waiting = [name for name in survey.unneeded if name not in selection.chosen]
    if taints := soft_taints(census, waiting, survey.kept):
        decisions.append(taints)
    return Slice(decisions, next_cursor)


def kept(census: Census, node: str, reason: Reason) -> NodeKept:
    roster, _ = census.membership.get(node, (None, None))
    return NodeKept(node, roster.key if roster else "", reason)


def _new_findings(census: Census, survey: Survey) -> Iterator[NodeUnneeded]:
    timers = census.state.ledger.idleness.timers
    for name, finding in survey.unneeded.items():
        logged = timers[name].finding if name in timers else None
        if not logged or (logged.removable_at, logged.ready) != (
            finding.removable_at,
            finding.ready,
        ):
            yield finding


def _new_refusals(census: Census, survey: Survey) -> Iterator[NodeKept]:
    """Those that end a timer come first, because a pass logs only so many."""
    ledger = census.state.ledger
    timers, logged = ledger.idleness.timers, ledger.idleness.kept
    # The intent to remove a node says all there is to say about it.
    victims = {v.node for removal in ledger.removals.under_way.values() for v in removal.victims}
    changed = [
        name
        for name, reason in survey.kept.items()
        if name not in victims and not (name in logged and _alike(logged[name].reason, reason))
    ]
    changed.sort(key=lambda name: (name not in timers, name not in survey.candidates, name))
    return (kept(census, name, survey.kept[name]) for name in islice(changed, NODES_PER_SLICE))


def _new_deferrals(census: Census, selection: Selection) -> Iterator[RemovalDeferred]:
    for name, reason in selection.deferred.items():
        timer = census.state.ledger.idleness.timers[name]
        if not (timer.deferred and _alike(timer.deferred, reason)):
            yield RemovalDeferred(name, timer.finding.group, reason)


def _alike(one: Reason, other: Reason) -> bool:
    return one == other or one.gist() == other.gist()
