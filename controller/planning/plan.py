"""One planning pass.

A pass first brings the ledger up to date, and stops there if that took any decision: the loop
plans again at once, so scaling always starts from a ledger that agrees with the cluster.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime

from controller.model.event import Decision
from controller.model.events.lifecycle import Scope
from controller.model.events.removal import RemovalDecided
from controller.model.events.scale_up import ScaleUpDecided
from controller.model.settings import Settings
from controller.planning import gates, promises
from controller.planning.census import Census
from controller.planning.deletions import follow_deletions
from controller.planning.learning import lesson
from controller.planning.leftovers import leftovers
from controller.planning.scale_down.decide import scale_down
from controller.planning.scale_down.take_back import take_back_overtaken
from controller.planning.scale_up.decide import scale_up
from controller.planning.scale_up.futility import futile
from controller.state.set_aside import subject_of
from controller.state.state import State


@dataclass(frozen=True, slots=True)
class Plan:
    decisions: tuple[Decision, ...]
    next_deadline: datetime | None
    """When the same state would first give another answer."""
    next_cursor: int | None = None
    """Set if nodes were judged: where the next pass goes on, or 0 if none is left."""


def plan(
    state: State,
    settings: Settings,
    now: datetime,
    scope: Scope,
    cursor: int = 0,
    scanned: datetime | None = None,
) -> Plan:
    """The arguments after `settings` are those that a PassPlanned records."""
    if not state.ledger.synced:
        return Plan((), None)
    census = Census(state, settings, now)
    if census.set_aside("cluster"):
        return Plan((), census.agenda.next_deadline, 0 if scope is Scope.ALL else None)
    decisions = _foldable(census, _settle_ledger(census))
    if not decisions:
        decisions = _foldable(census, [*gates.assess(census), *scale_up(census)])
        decisions = decisions or _foldable(census, take_back_overtaken(census))
        resizes = any(isinstance(d, ScaleUpDecided | RemovalDecided) for d in decisions)
        if scope is Scope.ALL and not resizes:
            judged = scale_down(census, cursor, scanned)
            decisions += _foldable(census, judged.decisions)
            return Plan(tuple(decisions), census.agenda.next_deadline, judged.next_cursor)
    return Plan(tuple(decisions), census.agenda.next_deadline)


def _foldable(census: Census, decisions: Iterable[Decision]) -> list[Decision]:
    """One that the ledger has just failed to take would be made again in every pass."""

    def has_failed(decision: Decision) -> bool:
        aside = census.set_aside(*subject_of(decision, census.view))
        return aside is not None and aside.unfolded == type(decision).__name__

    return [decision for decision in decisions if not has_failed(decision)]


def _settle_ledger(census: Census) -> Iterator[Decision]:
    yield from follow_deletions(census)
    yield from leftovers(census)
    for roster in census.node_groups:
        if learned := lesson(roster, census.view, census.agenda):
            yield learned
        matched = [*promises.match(census, roster)]
        yield from matched
        if not matched:
            yield from futile(census, roster)
            yield from promises.time(census, roster)
